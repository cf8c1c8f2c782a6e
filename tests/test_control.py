"""`control`: the receding horizon, its budgets, its references and its failures."""

import math

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

import codegen
from codegen import Model, SolveError, Status
from tests.loops import DT, MOST_FORCE, MOST_SPEED, A, B, assert_same, cart
from tests.support import example, one_step

N = 20
every_solver = pytest.mark.parametrize("name", ["ilqr", "gnms", "lqr"])
iterative_solvers = pytest.mark.parametrize("name", ["ilqr", "gnms"])
both_precisions = pytest.mark.parametrize("precision", ["float64", "float32"])
ACCURACY = {"float64": 1e-5, "float32": 5e-3}


def optimum(x0, goal=0, most=MOST_FORCE):
    """The cart's best controls, as a bounded least-squares problem."""
    from_start, from_controls = np.array(x0, float), np.zeros((2, N))
    rows, targets = [np.eye(N)], [np.zeros(N)]
    for k in range(1, N + 1):
        from_start, from_controls = A @ from_start, A @ from_controls
        from_controls[:, k - 1] = B[:, 0]
        root = np.sqrt([10, 1] if k < N else [100, 10])
        rows.append(root[:, None] * from_controls)
        targets.append(root * ([np.broadcast_to(goal, N + 1)[k], 0] - from_start))
    return lsq_linear(np.vstack(rows), np.hstack(targets), (-most, most), method="bvls").x


def failure(solver, x, *arguments):
    with pytest.raises(SolveError) as caught:
        solver.control(x, *arguments)
    return caught.value


@both_precisions
@every_solver
def test_each_control_is_the_first_of_the_optimal_plan(name, precision):
    solver, rng = cart(precision).solver(name), np.random.default_rng(0)
    x = np.array([0.3 if name == "lqr" else 2, 0])  # LQR only clamps, so it stays off the bounds
    for _ in range(40):
        u = solver.control(x)
        assert u.shape == (1,) and u.dtype == np.float64
        assert_allclose(u, optimum(x)[0], atol=ACCURACY[precision])
        assert solver.solution.converged
        assert_array_equal(solver.solution.u[0], u)
        x = A @ x + B @ u + rng.normal(0, 0.01, 2)


@both_precisions
@every_solver
def test_one_iteration_is_exact_on_a_linear_quadratic_problem(name, precision):
    solver = cart(precision).solver(name)
    for x in np.random.default_rng(0).uniform(-0.2, 0.2, (20, 2)):
        assert_allclose(solver.control(x, iterations=1), optimum(x)[0], atol=ACCURACY[precision])
        assert solver.solution.iterations == 1


@both_precisions
@iterative_solvers
def test_the_real_time_iteration_swings_the_pendulum_up(name, precision):
    lib = example("pendulum", precision)
    solver = lib.solver(name)
    solver.solve()
    run = codegen.simulate(solver, 100, iterations=1)
    assert not run.failures and abs(run.u).max() <= 5
    assert_allclose(run.x[-1], 0, atol=1e-2)
    assert run.cost == pytest.approx(242.97, rel=0.02)


@iterative_solvers
@pytest.mark.parametrize("model", ["pendulum", "obstacles"])
def test_a_warm_start_takes_far_fewer_iterations(name, model):
    lib = example(model)
    solver, x, warm = lib.solver(name), lib.x0, []
    cold = solver.solve(x)
    for _ in range(10):
        x = lib.next_state(x, solver.solution.u[0])
        solver.control(x)
        assert solver.solution.converged
        warm.append(solver.solution.iterations)
    assert np.mean(warm) <= cold.iterations / 2


@every_solver
@pytest.mark.parametrize("shift", [True, False])
def test_the_plan_moves_on_by_a_stage_unless_shift_is_off(name, shift):
    solver = cart().solver(name, shift=shift)
    plan = solver.solve([0.3, 0])
    for k in range(1, N + 3):
        expected = plan.u[min(k, N - 1) if shift else 0]
        assert_array_equal(failure(solver, [math.nan, 0]).control, expected)


@iterative_solvers
def test_without_shifts_real_time_iterations_converge_on_one_plan(name):
    solver = example("pendulum").solver(name, shift=False)
    for _ in range(100):
        solver.control([math.pi, 0], iterations=1)
    assert solver.solution.cost == pytest.approx(242.9707732, rel=1e-6)


@every_solver
def test_reset_forgets_the_plan_and_solve_never_used_it(name):
    solver, fresh = (example("obstacles").solver(name) for _ in range(2))
    assert solver.solution is None
    x = [0, 0.1, 0, 1]
    for state in ([1, 1, 1, 1], [2, 0.2, 0, 3], [1e6, 0, 0, 0]):
        solver.control(state, 8)
    solver.reset()
    assert solver.solution is None
    assert_array_equal(solver.control(x, 3), fresh.control(x, 3))
    solver.control([2, 0.2, 0, 3], 30)
    assert_same(solver.solve(x, check=False), fresh.solve(x, check=False))


@iterative_solvers
def test_running_out_of_iterations_or_time_is_no_error(name):
    lib = example("pendulum")
    hurried = lib.solver(name, time_limit=1e-9)
    for solver, iterations, status, count in [
        (lib.solver(name), 3, Status.MAX_ITERATIONS, 3),
        (lib.solver(name, max_iterations=2), None, Status.MAX_ITERATIONS, 2),
        (lib.solver(name, max_iterations=2), 4, Status.MAX_ITERATIONS, 4),
        (hurried, None, Status.TIME_LIMIT, 1),
    ]:
        assert abs(solver.control(lib.x0, iterations)) <= 5
        assert (solver.solution.status, solver.solution.iterations) == (status, count)
        assert not solver.solution.converged
    with pytest.raises(SolveError, match=r"time_limit ran out after 1 iteration\."):
        hurried.solve()


def test_a_budget_holds_for_one_call():
    solver = example("pendulum").ilqr()
    solver.control([math.pi, 0], iterations=1)
    assert solver.solve().iterations > 1


@every_solver
def test_parameters_take_effect_at_the_next_step(name):
    solver = one_step().solver(name)
    for w, r, expected in [(1, 1, 0.5), (3, 1, 0.75), (1, 2, 1)]:
        solver.parameters.update(w=w, r=r)
        assert_allclose(solver.control(0), expected)
    solver.parameters["high"] = 0.25
    assert solver.control(0) == 0.25


@both_precisions
@every_solver
def test_a_reference_is_read_by_stage_and_never_shifts(name, precision):
    solver, x = cart(precision).solver(name), np.zeros(2)
    for step in range(20):
        if step % 3 == 0:
            solver.parameters["goal"] = goal = 0.3 * np.sin(DT * (step + np.arange(N + 1)))
        u = solver.control(x)
        assert_allclose(u, optimum(x, goal)[0], atol=ACCURACY[precision])
        x = A @ x + B @ u


@every_solver
def test_a_model_with_time_needs_it(name):
    solver = cart(is_timed=True).solver(name)
    solver.parameters["most"] = 100
    with pytest.raises(ValueError, match="depends on time"):
        solver.control([0, 0])
    for t in (0, 1.5, np.float32(4), 0):
        goal = np.sin(float(t) + DT * np.arange(N + 1))
        assert_allclose(solver.control([0, 0], t=t), optimum([0, 0], goal, 100)[0], atol=1e-5)


@both_precisions
@every_solver
@pytest.mark.parametrize("has_limit", [False, True])
@pytest.mark.parametrize("bad", [math.nan, -math.inf, 1e300])
def test_a_bad_state_raises_with_the_last_plans_next_control(name, precision, has_limit, bad):
    lib = cart(precision, has_limit)
    solver, cold = lib.solver(name), lib.solver(name)
    plan = solver.solve([0.2, 0])
    for k in (1, 2):
        error = failure(solver, [bad, 0])
        assert_array_equal(error.control, plan.u[k])
        assert not error.solution.converged and solver.solution is error.solution
        assert math.isfinite(bad) or "'position' is not finite" in str(error)
    assert_allclose(solver.control(plan.x[3]), optimum(plan.x[3])[0], atol=ACCURACY[precision])
    assert failure(cold, [bad, 0]).control == 0


@every_solver
def test_the_fallback_obeys_the_bounds_as_they_are_now(name):
    solver = one_step().solver(name)
    solver.parameters.update(low=1, high=2)
    assert failure(solver, math.nan).control == 1
    solver.control(0)
    solver.parameters.update(low=-3, high=-2)
    assert failure(solver, math.nan).control == -2


@every_solver
def test_crossing_bounds_fail_with_a_finite_control_and_recover(name):
    solver = cart().solver(name)
    plan = solver.solve([0.3, 0])
    solver.parameters["most"] = -1
    error = failure(solver, plan.x[1])
    assert "'force' no value" in str(error)
    assert_array_equal(error.control, plan.u[1])
    solver.parameters["most"] = MOST_FORCE
    assert_allclose(solver.control(plan.x[2]), optimum(plan.x[2])[0], atol=1e-5)


@iterative_solvers
def test_an_infinite_derivative_fails_with_its_cause(name):
    x, u = sp.symbols("x u")
    model = Model(
        states=x, controls=u, next_state=x + u + sp.atan2(x, x + u * x) / 10, horizon=5, u_min=0,
        u_max=1, stage_cost=(x - 2) ** 2 + u**2,
    )  # fmt: skip
    solver = codegen.load(model).solver(name)
    plan = solver.solve(1)
    error = failure(solver, 0)
    assert "derivative of the dynamics is not finite at stage 0" in str(error)
    assert_array_equal(error.control, plan.u[1])
    assert_allclose(solver.control(1), plan.u[0], atol=1e-4)


@both_precisions
@iterative_solvers
@pytest.mark.parametrize("iterations", [None, 3])
def test_the_loop_rides_a_constraint(name, precision, iterations):
    solver = cart(precision, has_limit=True).solver(name)
    solver.solve([-2, 0])
    run = codegen.simulate(solver, 80, [-2, 0], iterations=iterations)
    slack = 1e-2 if iterations else {"float64": 1e-6, "float32": 1e-3}[precision]
    assert run.x[:, 1].max() <= MOST_SPEED + slack
    assert_allclose(run.x[10:25, 1], MOST_SPEED, atol=10 * slack)
    assert_allclose(run.x[-1], 0, atol=0.02)


@both_precisions
@iterative_solvers
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_constraint_out_of_reach_gets_the_least_violating_control(name, precision, is_warm):
    solver = cart(precision, has_limit=True).solver(name)
    if is_warm:
        solver.solve([-5, 0.4])
    x = np.array([-5, 1.6])  # too fast, and the goal pulls it on
    while (least := (A @ x)[1] - DT * MOST_FORCE) > MOST_SPEED:
        u = solver.control(x)
        assert u == -MOST_FORCE
        assert solver.solution.status in (Status.INFEASIBLE, Status.CONSTRAINT_VIOLATED)
        assert solver.solution.violation == pytest.approx(least - MOST_SPEED, abs=1e-4)
        x = A @ x + B @ u
    x = A @ x + B @ solver.control(x)
    assert solver.solution.converged and x[1] == pytest.approx(MOST_SPEED, abs=1e-3)


def test_lqr_reports_a_broken_constraint_and_still_controls():
    solver = cart(has_limit=True).lqr()
    assert solver.control([-5, 0.4]) == MOST_FORCE
    assert solver.solution.status is Status.CONSTRAINT_VIOLATED


@pytest.mark.parametrize(
    "form",
    [
        [1, 2],
        (1.0, 2.0),
        np.array([1, 2]),
        np.array([1, 2], np.float32),
        np.array([1, 2], ">f8"),
        np.array([1.0, 9, 2])[::2],
        np.array([2.0, 1])[::-1],
        np.array([[1.0], [2]]),
        sp.Matrix([1, 2]),
    ],
)
def test_a_state_may_come_in_any_form(form):
    plain, solver = np.array([1.0, 2]), cart().ilqr()
    solver.parameters["most"] = 100
    assert_allclose(solver.control(form), optimum(plain, most=100)[0])
    assert_array_equal(solver.solve(form).x[0], plain)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.zeros(3)}, "2 entries"),
        ({"x": 1.0}, "2 entries"),
        ({"x": None}, "real numbers"),
        ({"x": b"0123456789abcdef"}, "real numbers"),
        ({"x": np.zeros(2, complex)}, "real numbers"),
        ({"iterations": 0}, "whole number"),
        ({"iterations": 1.5}, "whole number"),
        ({"iterations": True}, "whole number"),
        ({"t": math.nan}, "t must be finite"),
    ],
)
def test_a_bad_argument_leaves_the_plan_alone(arguments, message):
    solver = cart().ilqr()
    plan = solver.solve([1, 0])
    with pytest.raises(ValueError, match=message):
        solver.control(**{"x": [0, 0], **arguments})
    assert solver.solution is plan
    assert_array_equal(failure(solver, [math.nan, 0]).control, plan.u[1])


def test_what_a_step_returned_is_not_changed_by_the_next():
    solver = cart().ilqr()
    u, plan = solver.control([0.3, 0]), solver.solution
    solver.control([-0.1, 0]), solver.solution
    assert_allclose(u, optimum([0.3, 0])[0])
    assert_allclose(plan.u.ravel(), optimum([0.3, 0]), atol=1e-9)
