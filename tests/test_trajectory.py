"""iLQR, GNMS and DDP with no constraints but control bounds."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import lsq_linear

import codegen
from benchmarks import problems
from benchmarks.contenders import stages
from benchmarks.peers.nlp import Referee
from codegen import Model, Parameter, SolveError
from tests.support import example, one_step

both = pytest.mark.parametrize("name", ["ilqr", "gnms"])


def judged(problem, plan):
    """The plan's cost and feasibility, as CasADi finds them."""
    return stages(problem).judge(plan.x, plan.u, plan.iterations, plan.converged)


@both
@pytest.mark.parametrize("problem", [p for p in problems.SEVEN if p != "parking"])
def test_the_defaults_reach_ipopts_optimum(name, problem):
    plan = example(problem).solver(name).solve()
    found = judged(problem, plan)
    assert found.converged
    assert found.cost == pytest.approx(problems.OPTIMA[problem], rel=1e-6)
    assert plan.cost == pytest.approx(found.cost, rel=1e-12)
    assert np.all((stages(problem).u_min <= plan.u) & (plan.u <= stages(problem).u_max))


def test_ipopt_cannot_improve_the_parking_manoeuvre():
    referee = Referee(stages("parking"))
    for name in ("ilqr", "gnms"):
        found = judged("parking", example("parking").solver(name).solve())
        assert found.converged and found.cost <= 1.07 * problems.OPTIMA["parking"]
        assert referee.improvement(found) < 1e-6


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ilqr", {"hessian": "exact"}),
        ("gnms", {"hessian": "exact"}),
        ("ilqr", {"hessian": "gauss-newton"}),
        ("gnms", {"hessian": "gauss-newton"}),
        ("ilqr", {"line_search_steps": 4}),
        ("gnms", {"intervals": 1}),
        ("gnms", {"intervals": 7}),
    ],
)
def test_every_variant_swings_the_pendulum_up(name, options):
    found = judged("pendulum", example("pendulum").solver(name, **options).solve())
    assert found.converged
    assert found.cost == pytest.approx(problems.OPTIMA["pendulum"], rel=1e-6)


@both
@pytest.mark.parametrize("problem", ["pendulum", "quadrotor"])
def test_float32_reaches_the_optimum(name, problem):
    plan = example(problem, "float32").solver(name).solve()
    assert plan.cost == pytest.approx(problems.OPTIMA[problem], rel=1e-4)


@pytest.mark.parametrize("problem", ["quadrotor", "chain57"])
def test_reused_gains_lead_to_the_same_plan_with_fresh_gains(problem):
    lib, guess = example(problem), stages(problem).u_guess
    reused, fresh = (lib.ilqr(as_exported=flag).solve(u_guess=guess) for flag in (False, True))
    assert reused.cost == pytest.approx(fresh.cost, rel=1e-9)
    assert not np.array_equal(reused.u, fresh.u)
    np.testing.assert_allclose(reused.K, fresh.K, atol=1e-3 * np.abs(fresh.K).max())


def test_ddp_converges_quadratically():
    lib, figures = example("pendulum"), []
    optimum = lib.ilqr(tolerance=1e-14).solve()
    near = optimum.u + 0.02 * (np.abs(optimum.u) < 4)
    lib.ilqr(hessian="exact", tolerance=1e-14).solve(u_guess=near, callback=figures.append)
    first, second, third = (each["decrement"] for each in figures[:3])
    assert second / first < 0.1
    assert third / second < (second / first) ** 1.5


@both
def test_the_gains_of_ddp_are_the_optimums_sensitivity(name):
    solver = example("pendulum").solver(name, hessian="exact", tolerance=1e-14)
    x0, h = np.array([0.3, -0.2]), 1e-5
    slopes = [solver.solve(x0 + d).u[0] - solver.solve(x0 - d).u[0] for d in h * np.eye(2)]
    np.testing.assert_allclose(solver.solve(x0).K[0], np.transpose(slopes) / (2 * h), rtol=1e-5)


@both
def test_a_guess_of_the_states_need_not_be_feasible(name):
    lib = example("pendulum")
    solver = lib.solver(name)
    optimum = solver.solve()
    rough = optimum.x + np.random.default_rng(0).normal(0, 0.05, optimum.x.shape)
    plan = solver.solve(x_guess=rough)
    assert plan.cost == pytest.approx(optimum.cost, rel=1e-7)
    assert judged("pendulum", plan).converged
    np.testing.assert_array_equal(plan.x[0], lib.x0)


def test_an_unfinished_gnms_plan_reports_its_defects():
    lib = example("pendulum")
    with pytest.raises(SolveError, match="max_iterations=2") as failure:
        lib.gnms(max_iterations=2).solve()
    plan = failure.value.solution
    ends = np.array([lib.next_state(x, u) for x, u in zip(plan.x, plan.u, strict=False)])
    assert not plan.converged and plan.violation > 1e-3
    assert plan.violation == pytest.approx(np.abs(ends - plan.x[1:]).max())


@both
def test_a_solve_does_not_depend_on_the_one_before(name):
    solver = example("cartpole").solver(name)
    first = solver.solve()
    solver.solve([1, 0.5, -2, 3])
    solver.control([0, 1, 0, 0])
    np.testing.assert_array_equal(solver.solve().u, first.u)


@cache
def integrator():
    """The spare control appears nowhere."""
    x, u, spare, dt = sp.symbols("x u spare dt")
    return codegen.load(
        Model(
            states=x,
            controls=[u, spare],
            parameters=[Parameter(dt, 1)],
            ode=u,
            dt=dt,
            horizon=1,
            running_cost=u**2,
            terminal_cost=(x - 1) ** 2,
        )
    )


@both
@pytest.mark.parametrize("horizon", [1, 10, 100])
def test_a_running_cost_is_an_integral(name, horizon):
    plan = integrator().solver(name, horizon=horizon, parameters={"dt": 1 / horizon}).solve()
    np.testing.assert_allclose(plan.u, np.tile([0.5, 0], (horizon, 1)), atol=1e-9)
    assert plan.cost == pytest.approx(0.5)
    assert np.isfinite(plan.K).all()


@both
def test_a_start_that_is_already_optimal_stays_so(name):
    plan = example("pendulum").solver(name).solve([0, 0])
    assert plan.cost == 0 and not plan.u.any()
    assert np.isfinite(plan.K).all() and plan.K.any()


@both
@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_parameters_and_bounds_change_without_a_rebuild(name, precision):
    solver = one_step(precision).solver(name)
    for values, best in [
        ({"w": 1, "r": 1}, 0.5),
        ({"w": 3, "r": 1}, 0.75),
        ({"w": 1, "r": 2}, 1),
        ({"r": 1, "high": 0.25}, 0.25),
        ({"high": np.inf}, 0.5),
    ]:
        solver.parameters.update(values)
        assert solver.control([0]) == pytest.approx([best])
        assert solver.solve([0]).u[0] == pytest.approx([best])


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="'high'"):
        one_step().ilqr().parameters["hihg"] = 1
    with pytest.raises(ValueError, match="'tolerance'"):
        one_step().ilqr(tolerence=1e-3)


@both
def test_a_failure_leaves_no_trace(name):
    solver = one_step().solver(name)
    for x0, cause in [(np.nan, "'x' is not finite"), (1e300, "NaN or infinity")]:
        with pytest.raises(SolveError, match=cause):
            solver.solve([x0])
    assert solver.solve([0]).u[0] == pytest.approx([0.5])


@both
def test_a_cost_with_no_minimum_is_a_failure(name):
    plan = one_step().solver(name, parameters={"w": -3}).solve(check=False)
    assert not plan.converged


@both
def test_the_unicycle_leaves_its_saddle(name):
    assert example("unicycle").solver(name).solve([0, 1, 0]).cost == pytest.approx(309, abs=1)


@cache
def periodic_pendulum():
    angle, rate, torque = sp.symbols("angle rate torque")
    return codegen.load(
        Model(
            states=[angle, rate],
            controls=torque,
            ode=[rate, 9.81 * sp.sin(angle) - 0.1 * rate + torque],
            dt=0.05,
            horizon=60,
            stage_cost=1 - sp.cos(angle) + 0.05 * (rate**2 + torque**2),
            terminal_cost=100 * (1 - sp.cos(angle)) + 5 * rate**2,
            u_min=-5,
            u_max=5,
            x0=[sp.pi, 0],
        )
    )


@both
def test_the_hanging_pendulum_leaves_its_saddle(name):
    assert periodic_pendulum().solver(name).solve().cost == pytest.approx(122, abs=1)


@cache
def coupled(nx=5, nu=3):
    """Linear and unstable, with controls that act alike, so clipping one misleads the others."""
    random = np.random.default_rng(0)
    A = np.eye(nx) + 0.15 * random.normal(size=(nx, nx))
    B = random.normal(size=(nx, 1)) + 0.3 * random.normal(size=(nx, nu))
    model = Model.linear(A, B, np.eye(nx), 0.01 * np.eye(nu), horizon=12, u_min=-0.3, u_max=0.5)
    return codegen.load(model), A, B


@both
@pytest.mark.parametrize("seed", range(10))
def test_bounded_controls_match_bounded_least_squares(name, seed):
    lib, A, B = coupled()
    N, x0 = lib.horizon, np.random.default_rng(seed).normal(size=lib.nx)
    powers = [np.linalg.matrix_power(A, k) for k in range(N + 1)]
    response = np.block([[powers[abs(k - j)] @ B * (j <= k) for j in range(N)] for k in range(N)])
    matrix = np.vstack([response, 0.1 * np.eye(N * lib.nu)])
    target = np.append(-np.vstack(powers[1:]) @ x0, np.zeros(N * lib.nu))
    best = lsq_linear(matrix, target, (-0.3, 0.5), method="bvls", tol=1e-14)

    plan = lib.solver(name).solve(x0)
    assert best.active_mask.any()
    assert plan.cost == pytest.approx(best.cost + x0 @ x0 / 2, rel=1e-8)
    assert plan.u.min() >= -0.3 and plan.u.max() <= 0.5


@both
def test_a_long_horizon_does_not_run_away_on_unstable_dynamics(name):
    lib = example("cartpole")
    short, long = (
        lib.solver(name, horizon=N).solve([0, 0.1, 0, 0], x_guess=0) for N in (200, 2000)
    )
    assert long.cost == pytest.approx(short.cost, rel=1e-6)


@both
@pytest.mark.parametrize(("problem", "x0"), [("pendulum", [0.3, 0]), ("cartpole", [0, 0.1, 0, 0])])
@pytest.mark.parametrize("as_exported", [False, True])
def test_a_start_near_the_top_is_caught_and_not_dropped(name, problem, x0, as_exported):
    lib = example(problem)
    plan = lib.solver(name, as_exported=as_exported).solve(x0)
    assert plan.cost <= lib.lqr().solve(x0).cost * (1 + 1e-9)


def test_gnms_gives_up_defects_that_the_bounds_cannot_close():
    plan = example("pendulum").gnms().solve([0.8, 0], x_guess=[0.8, 0])
    assert Referee(stages("pendulum")).improvement(judged("pendulum", plan)) < 1e-6


@both
def test_a_symmetric_start_leaves_its_ridge(name):
    assert example("cul_de_sac").solver(name).solve([0, 0, 0]).iterations < 300


@cache
def two_units(precision):
    """A concave control that needs regularising, beside an unrelated one in units of 1/k."""
    a, b, push, pull, k, tilt = sp.symbols("a b push pull k tilt")
    model = Model(
        states=[a, b],
        controls=[push, pull],
        parameters=[Parameter(k, 1), Parameter(tilt, 0)],
        next_state=[a + 0.1 * push, b + pull / k],
        horizon=20,
        stage_cost=(1 - tilt) * (a**2 - 3 * push**2 + b**2 + (pull / k) ** 2) + tilt * pull,
        u_min=[-1, -sp.oo],
        u_max=[1, sp.oo],
        x0=[1, 1],
    )
    return codegen.load(model, precision)


@both
@pytest.mark.parametrize("k", [1e-4, 1, 1e4])
def test_regularising_one_control_does_not_hide_another(name, k):
    plan = two_units("float32").solver(name, parameters={"k": k}).solve()
    assert plan.u[0, 1] / k == pytest.approx((1 - 5**0.5) / 2, abs=1e-2)
    assert np.all(np.abs(plan.u[:, 0]) > 0.999)


@both
def test_a_linear_cost_with_no_bound_has_no_minimum(name):
    with pytest.raises(SolveError, match="no minimum"):
        two_units("float32").solver(name, parameters={"tilt": 1}).solve()
