"""Dynamic programming on a grid, against Riccati, SciPy's interpolation and closed forms."""

import math
import pickle
from functools import cache
from itertools import product

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator
from scipy.linalg import solve_discrete_are

import codegen
from codegen import Model, Parameter, Soft, SolveError, Status, progress
from tests import loops
from tests.loops import cart, ctrl_c_after
from tests.support import example

COARSE = {"grid": [(-math.pi, math.pi, 31), (-8, 8, 31)], "actions": 5}
CART = {"grid": [(-2, 2, 41), (-1, 1, 41)], "discount": 0.95}


@cache
def swing_up():
    return example("pendulum").dp()


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


@cache
def line():
    """x' = x + drift + u at the cost x + u² + √(x - least), with a wall and a soft limit on u."""
    x, u, drift, least, wall, soft, low = sp.symbols("x u drift least wall soft low")
    defaults = {drift: 0, least: -1e-9, wall: 100, soft: 100, low: -1}
    model = Model(
        states=x,
        controls=u,
        parameters=[Parameter(symbol, value) for symbol, value in defaults.items()],
        next_state=x + drift + u,
        horizon=5,
        stage_cost=x + u**2 + 1e-30 * sp.sqrt(x - least),
        u_min=low,
        u_max=1,
        constraints=[x <= wall, Soft(-u <= soft, 2, linear=3)],
        name="line",
    )
    return codegen.load(model)


def on_line(parameters=None, **options):
    chosen = {"grid": (0, 4, 5), "actions": 3, "discount": 0.5, "tolerance": 1e-10} | options
    return line().dp(parameters={"least": -100, **(parameters or {})}, **chosen)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_the_pendulum_is_upright_from_every_start(precision):
    x0s = np.random.default_rng(0).uniform(-1, 1, (100, 2)) * [np.pi, 4]
    plans = example("pendulum", precision).dp(horizon=120).solve_batch(x0s)
    assert plans.converged.all()
    assert np.abs(plans.x[:, 60:, 0]).max() < 0.2
    assert np.abs(plans.x[:, 100:]).max() < 0.05
    assert np.abs(plans.u).max() == 5


def test_the_swing_up_is_a_true_rollout_and_near_the_optimum():
    lib, plan = example("pendulum"), swing_up().solve()
    x, cost = lib.x0, 0
    for k, (torque,) in enumerate(plan.u):
        assert_allclose([wrapped(x[0] - plan.x[k, 0]), x[1]], [0, plan.x[k, 1]], atol=1e-9)
        cost += (wrapped(x[0]) ** 2 + 0.1 * x[1] ** 2 + 0.1 * torque**2) / 2
        x = lib.next_state(x, torque)
    assert plan.cost == pytest.approx(cost + 50 * wrapped(x[0]) ** 2 + 5 * x[1] ** 2)
    assert plan.cost <= 1.1 * 242.9707732
    assert plan.converged and plan.violation == 0 and not plan.K.any()

    loop = codegen.simulate(swing_up(), 60)
    assert_array_equal(loop.u, plan.u)
    assert loop.cost == pytest.approx(cost)


def test_the_value_approaches_the_discounted_riccati_solution():
    discount, Q, R = 0.9, np.diag([10, 1]), np.eye(1)
    P = solve_discrete_are(discount**0.5 * loops.A, discount**0.5 * loops.B, Q, R)
    K = -np.linalg.solve(R / discount + loops.B.T @ P @ loops.B, loops.B.T @ P @ loops.A)
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (200, 2))
    exact, errors = np.einsum("ni,ij,nj->n", x, P, x) / 2, []
    for n in (21, 41, 81, 161):
        solver = cart().dp([(-1, 1, n), (-2, 2, n)], n // 2 + 1, discount, parameters={"most": 4})
        errors.append(np.abs(solver.value(x) - exact).max())
    assert np.all(np.divide(errors[:-1], errors[1:]) > 1.8)
    assert errors[-1] < 0.005 * exact.max()
    assert_allclose([solver.control(state) for state in x], x @ K.T, atol=0.15)


def test_three_states_and_two_controls_solve_bellmans_equation_in_scipy():
    def stage(x, u, cos):
        ahead = [x[0] + x[1] + u[1], 0.9 * x[1] + 0.3 * u[0], x[2] * cos(x[0]) + 0.4 * u[1]]
        return ahead, cos(x[0] - 1) + x[1] ** 2 + abs(x[2] - 0.3) + u[0] * u[1] + u[0] ** 2

    x, u = sp.symbols("a b c"), sp.symbols("p q")
    ahead, cost = stage(x, u, sp.cos)
    model = Model(states=x, controls=u, next_state=ahead, stage_cost=cost, horizon=1, u_max=[9, 1])
    grid, actions = [(0, math.tau, 9), (-1, 2, 6), (-1, 1, 4)], [(-1, 1, 3), (-1, 2, 7)]
    solver = codegen.load(model).dp(grid, actions, 0.8, periodic="a", tolerance=1e-10)
    table = solver.table()
    tried = np.minimum(list(product(*(np.linspace(*axis) for axis in actions))), [9, 1])
    assert_allclose(table.actions, tried, atol=1e-15)
    V = RegularGridInterpolator([np.linspace(*axis) for axis in grid], table.value)

    def q(states, action):
        (a, b, c), paid = stage(states.T, action, np.cos)
        a = np.where((a < 0) | (a > math.tau), a % math.tau, a)
        return paid + 0.8 * V(np.column_stack([a, b.clip(-1, 2), c.clip(-1, 1)]))

    points = np.array(list(product(*table.axes)))
    best = np.min([q(points, action) for action in tried], axis=0)
    assert_allclose(table.value.ravel(), best, atol=1e-9)
    assert_allclose(q(points, table.policy.reshape(-1, 2).T), best, atol=1e-9)
    assert 0 < table.error_bound <= 1e-10

    between = np.random.default_rng(0).uniform([0, -1, -1], [math.tau, 2, 1], (50, 3))
    assert_allclose(solver.value(between), V(between), atol=1e-12)
    chosen = np.array([solver.control(state) for state in between])
    assert_allclose(q(between, chosen.T), np.min([q(between, a) for a in tried], 0), atol=1e-6)


def test_a_periodic_state_counts_in_any_turn():
    solver, x = swing_up(), np.array([2.0, -1.3])
    for turns in (-3, 1, 1000):
        turned = np.add(x, [turns * math.tau, 0])
        assert solver.value(turned) == pytest.approx(solver.value(x))
        assert solver.control(turned) == solver.control(x)


def test_a_state_past_the_edge_counts_as_the_nearest_on_it():
    # With no choice it drifts to the edge, and then pays 4 for ever.
    solver = on_line({"drift": 1}, actions=(-1, 1, 1))
    assert_allclose(solver.table().value, [1.875, 3.75, 5.5, 7, 8])
    assert_allclose(solver.value([-7, 0, 2.5, 4, 1e300]), [1.875, 1.875, 6.25, 8, 8])
    # The plan itself is the model's, and leaves the grid.
    assert_allclose(solver.solve(3).x.ravel(), [3, 4, 5, 6, 7, 8])


def test_outside_the_grid_the_control_is_that_of_its_edge():
    solver = on_line(discount=0.9)
    assert solver.control(4) == solver.control(50) == -1


def test_constraints_rule_actions_out():
    free, limited = cart().dp(**CART), cart(has_limit=True).dp(**CART)
    assert np.abs(free.solve([1.5, 0]).x[:, 1]).max() > 0.9
    plans = limited.solve_batch(loops.starts(50) * [1.8, 1])
    assert plans.converged.all()
    assert 0.45 < np.abs(plans.x[..., 1]).max() <= loops.MOST_SPEED + 1e-7
    assert limited.value([1.5, 0]) > free.value([1.5, 0])


def test_out_of_reach_of_a_constraint_it_breaks_it_least_and_says_so():
    solver = cart(has_limit=True).dp(**CART)
    assert solver.control([-2, 0.9]) == -loops.MOST_FORCE
    assert solver.solution.status is Status.CONSTRAINT_VIOLATED
    with pytest.raises(SolveError, match="speed") as failure:
        solver.solve([-2, 0.9])
    assert failure.value.solution.violation == pytest.approx(0.9 * 0.99 - 0.2 - 0.5)


def test_it_pays_early_to_avoid_a_state_that_must_break_a_constraint():
    # It can at best hold its place, so each step toward the wall is for good.
    solver = on_line({"drift": 1, "wall": 2.5})
    assert solver.solve(2).x.max() == 2
    assert solver.value(2) == pytest.approx((2 + 1) / (1 - 0.5))
    assert solver.value(3) > 2 * solver.value(2)


def test_a_soft_constraint_is_a_cost():
    # Only u = -1 holds the wall. It exceeds its soft limit by 0.5, at 2 × 0.5² + 3 × 0.5.
    solver = on_line({"drift": 1, "wall": 2.5, "soft": 0.5})
    assert solver.value(2) == pytest.approx((2 + 1 + 0.5 + 1.5) / (1 - 0.5))


def test_where_the_model_is_not_finite_is_avoided():
    solver = on_line({"least": 1.5}, discount=0.9)
    assert solver.solve(4).x.ravel().tolist() == [4, 3, 2, 2, 2, 2]
    with pytest.raises(SolveError, match="cost"):
        solver.solve(1)
    solver.parameters["least"] = 5
    with pytest.raises(SolveError, match="all over the grid"):
        solver.value(4)


def test_the_table_follows_the_parameters():
    solver = on_line(discount=0.9)
    first = solver.value(4)
    solver.parameters["low"] = 0
    assert solver.table().actions.ravel().tolist() == [0, 0.5, 1]
    assert solver.value(4) == pytest.approx(4 / (1 - 0.9)) and solver.control(4) == 0
    solver.parameters["low"] = 2
    for call in (solver.value, solver.solve):
        with pytest.raises(ValueError, match="no value"):
            call(4)
    solver.parameters["low"] = -1
    assert solver.value(4) == first and solver.control(4) == -1


def test_a_bad_state_falls_back_on_the_plan():
    solver = example("pendulum").dp(**COARSE)
    plan = solver.solve([1, 0])
    with pytest.raises(SolveError) as failure:
        solver.control([np.nan, 0])
    assert failure.value.control == plan.u[1]
    with pytest.raises(ValueError, match="finite"):
        solver.value([np.nan, 0])
    assert_array_equal(solver.solve([1, 0]).u, plan.u)


def test_stopping_short_raises():
    solver = example("pendulum").dp(**COARSE, max_iterations=2)
    for call in (solver.solve, solver.table, lambda: solver.value([0, 0])):
        with pytest.raises(SolveError, match="max_iterations=2"):
            call()
    with pytest.raises(SolveError, match="Raise the tolerance"):
        example("pendulum").dp(**COARSE, tolerance=1e-30).solve()


def test_a_time_limit_spreads_the_table_over_calls():
    solver, whole = (example("pendulum").dp(**COARSE, time_limit=t) for t in (1e-9, math.inf))
    assert solver.solve(check=False).status is Status.TIME_LIMIT
    for _ in range(whole.table().iterations):
        assert abs(solver.control([1, 0])) <= 5
    assert_array_equal(solver.table().value, whole.table().value)


def test_ctrl_c_stops_it_and_the_next_call_goes_on():
    solver, whole = (example("pendulum").dp(**COARSE) for _ in range(2))
    seen = []

    def stop_at_the_third(figures):
        seen.append(figures["iteration"])
        if figures["iteration"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        solver.solve(callback=stop_at_the_third)
    assert_array_equal(solver.solve(callback=stop_at_the_third).u, whole.solve().u)
    assert seen == list(range(1, whole.table().iterations + 1))

    large = example("pendulum").dp([(-4, 4, 1500), (-8, 8, 1500)])
    with ctrl_c_after(0.05):
        large.solve()
    assert not large.has_table


def test_a_long_run_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_INTERVAL_SECONDS", 0)
    example("pendulum").dp(**COARSE).solve()
    out, err = capsys.readouterr()
    assert not out and "100% of 961 points" in err and "iteration 2, error" in err


def test_a_copy_and_a_built_folder_give_the_same_table(tmp_path):
    options = COARSE | {"parameters": {"damping": 0.5}}
    solver = example("pendulum").dp(**options)
    example("pendulum").build(tmp_path, "dp")
    for other in (pickle.loads(pickle.dumps(solver)), codegen.load(tmp_path).dp(**options)):
        assert_array_equal(other.table().value, solver.table().value)
        assert_array_equal(codegen.simulate(other, 20).x, codegen.simulate(solver, 20).x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": [(-1, 1, 10**5)] * 2}, r"10,000,000,000 points with 21 actions.*7,078.1 GiB"),
        ({"grid": [(-1, 1, 5)]}, "an entry for each of angle, rate"),
        ({"grid": [(-1, 1, 5), (1, -1, 5)]}, "'rate' must have finite ends"),
        ({"grid": [(-1, 1, 5), (0, math.inf, 5)]}, "'rate' must have finite ends"),
        ({"grid": [(-1, 1, 1), (-1, 1, 5)]}, "'angle': points"),
        ({"grid": [(-1, 1), (-1, 1, 5)]}, r"'angle' must be \(low, high, points\)"),
        ({"actions": [3, 3]}, "an entry for each of torque"),
        ({"actions": 0}, "actions of 'torque'"),
        ({"discount": 1}, "below 1"),
        ({"periodic": [2]}, "index in periodic"),
        ({"periodic": "angel"}, "Did you mean 'angle'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        example("pendulum").dp(**options)


def test_models_that_no_grid_covers(tmp_path):
    with pytest.raises(ValueError, match="depends on time"):
        cart(is_timed=True).dp(**CART)
    with pytest.raises(ValueError, match="13 states"):
        example("quadrotor").build(tmp_path, "dp")
    with pytest.raises(ValueError, match="GiB"):
        example("quadrotor").dp([(-1, 1, 11)] * 13)
    with pytest.raises(ValueError, match="same at each stage"):
        cart().dp(**CART, parameters={"goal": np.arange(21)}).solve()
    with pytest.raises(ValueError, match="'u' has no finite bounds"):
        on_line({"low": -math.inf}).solve()


def test_a_constant_in_the_cost_leaves_the_policy_alone():
    """Far along the line, each stage costs 10⁶ more, and going left still pays."""
    solver = on_line({"wall": 1e9}, grid=(1e6, 1e6 + 4, 5), discount=0.999, tolerance=None)
    assert solver.solve(1e6 + 2).u.ravel().tolist() == [-1, -1, 0, 0, 0]
    assert solver.value(1e6) == pytest.approx(1e9, abs=0.01) == solver.table().value[0]


def test_the_ends_of_the_discount():
    assert_allclose(on_line(discount=0).table().value, range(5), atol=1e-20)
    with pytest.raises(SolveError, match="lower the discount"):
        on_line(grid=(1, 5, 5), discount=1 - 1e-15, tolerance=None).table()
