"""`simulate`: the closed loop against the model, another model, or a function."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_discrete_are

import codegen
from codegen import Model
from tests.loops import DT, MOST_FORCE, MOST_SPEED, A, B, cart
from tests.support import MODELS, example, one_step


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("name", ["ilqr", "gnms", "lqr"])
def test_it_is_the_loop_that_one_would_write(name, precision):
    lib = cart(precision)
    run, solver = codegen.simulate(lib.solver(name), 30, [2, 0]), lib.solver(name)
    assert (run.x.shape, run.u.shape, run.step_times.shape) == ((31, 2), (30, 1), (30,))
    assert_array_equal(run.x[0], [2, 0])
    assert_array_equal(run.u, [solver.control(x) for x in run.x[:-1]])
    assert_allclose(run.x[1:], run.x[:-1] @ A.T + run.u @ B.T, atol=1e-6)
    assert_allclose(run.t, DT * np.arange(31), rtol=1e-6)
    costs = (run.x[:-1] ** 2 @ [10, 1] + run.u[:, 0] ** 2) / 2
    assert run.cost == pytest.approx(costs.sum(), rel=1e-6)
    assert (run.step_times > 0).all() and not run.failures


def test_the_cost_of_a_long_lqr_loop_is_the_riccati_value():
    x0, P = np.array([0.3, -0.1]), solve_discrete_are(A, B, np.diag([10, 1]), np.eye(1))
    run = codegen.simulate(cart().lqr(horizon=math.inf), 300, x0)
    assert run.cost == pytest.approx(x0 @ P @ x0 / 2, rel=1e-9)


def test_it_starts_at_the_models_start_and_uses_the_solvers_parameters():
    lib = example("pendulum")
    solver = lib.ilqr()
    solver.parameters["damping"] = 0.3
    run = codegen.simulate(solver, 100)
    assert_array_equal(run.x[0], lib.x0)
    assert_array_equal(run.x[9], lib.next_state(run.x[8], run.u[8], {"damping": 0.3}))
    assert_allclose(run.x[-1], 0, atol=0.01)


@pytest.mark.parametrize("plant", [MODELS / "pendulum.py", "library"])
def test_a_plant_keeps_its_own_parameters(plant):
    lib = example("pendulum")
    solver = lib.ilqr()
    solver.parameters["damping"] = 0.3
    run = codegen.simulate(solver, 10, plant=lib if plant == "library" else plant)
    assert_array_equal(run.x[9], lib.next_state(run.x[8], run.u[8]))


def test_a_plant_with_a_shorter_dt_sets_the_clock():
    fine_A, fine_B = np.eye(2) + (A - np.eye(2)) / 5, B / 5
    plant = Model.linear(fine_A, fine_B, np.eye(2), np.eye(1), dt=DT / 5, horizon=1)
    run = codegen.simulate(cart().ilqr(shift=False), 300, [1, 0], plant, iterations=1)
    assert_allclose(run.x[1:], run.x[:-1] @ fine_A.T + run.u @ fine_B.T, atol=1e-12)
    assert run.t[-1] == pytest.approx(6)
    assert_allclose(run.x[-1], 0, atol=0.01)


def test_a_function_as_the_plant_may_change_its_arguments():
    def windy(x, u):
        x[:], u[:] = A @ x + B @ u + [0, 0.01], 0
        return x.tolist()

    run = codegen.simulate(cart().ilqr(), 100, [1, 0], windy)
    assert_allclose(run.x[1:], run.x[:-1] @ A.T + run.u @ B.T + [0, 0.01])
    assert run.u[-1] == pytest.approx(-0.1, abs=1e-4)


def test_time_reaches_the_controller_and_the_cost():
    run = codegen.simulate(cart(is_timed=True).ilqr(), 150, t0=2)
    miss = run.x[:, 0] - np.sin(run.t)
    assert run.t[0] == 2 and abs(miss[60:]).max() < 0.25
    costs = (10 * miss[:-1] ** 2 + run.x[:-1, 1] ** 2 + run.u[:, 0] ** 2) / 2
    assert run.cost == pytest.approx(costs.sum())


def test_before_step_can_move_the_reference():
    def move(step, t, x):
        solver.parameters["goal"] = np.sin(t + DT * np.arange(21))

    solver = cart().ilqr()
    moved = codegen.simulate(solver, 50, before_step=move)
    timed = codegen.simulate(cart(is_timed=True).ilqr(), 50)
    assert_allclose(moved.x, timed.x, atol=1e-6)
    assert moved.cost == pytest.approx(timed.cost)


@pytest.mark.parametrize("name", ["ilqr", "gnms", "lqr"])
def test_a_failed_step_applies_the_fallback_and_is_noted(name):
    def sabotage(step, t, x):
        solver.parameters["most"] = -1 if step == 5 else MOST_FORCE
        plans.append(solver.solution)

    solver, plans = cart().solver(name), []
    run = codegen.simulate(solver, 60, [0.3, 0], before_step=sabotage)
    assert list(run.failures) == [5] and "no value" in run.failures[5]
    assert_array_equal(run.u[5], plans[5].u[1])
    assert np.flatnonzero(~run.converged).tolist() == [5]
    assert_allclose(run.x[-1], 0, atol=0.01)


def test_it_tells_by_how_much_each_plan_breaks_a_constraint():
    run = codegen.simulate(cart(has_limit=True).ilqr(), 10, [-5, 1.6])
    assert_allclose(run.violation, np.maximum(run.x[1:, 1] - MOST_SPEED, 0), atol=1e-4)
    assert run.violation[0] > 0.8 and not run.failures
    assert_array_equal(run.converged, run.violation < 1e-6)


def test_it_tells_which_steps_ran_out_of_iterations():
    run = codegen.simulate(example("pendulum").ilqr(), 100, iterations=3)
    assert not run.converged[0] and run.converged[-1] and not run.failures


def test_a_plant_that_blows_up_still_gets_bounded_controls():
    run = codegen.simulate(cart().ilqr(), 6, [1, 0], lambda x, u: [math.nan, 0])
    assert list(run.failures) == [1, 2, 3, 4, 5] and abs(run.u).max() <= MOST_FORCE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "steps must be a whole number"),
        ({"steps": 10**12}, "steps must be a whole number"),
        ({"x0": [1, 2, 3]}, "x0 must have 2"),
        ({"x0": [math.nan, 0]}, "x0 must be finite"),
        ({"t0": math.inf}, "t0 must be finite"),
        ({"plant": lambda x, u: None}, "plant's next state at step 0"),
        ({"plant": lambda x, u: u}, "plant's next state at step 0 must have 2"),
        ({"solver": "ilqr"}, "takes a solver"),
    ],
)
def test_a_bad_argument_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        codegen.simulate(**{"solver": cart().ilqr(), "steps": 3, **arguments})


def test_a_plant_of_another_size_is_refused():
    with pytest.raises(ValueError, match="plant has 1 states and 1 controls"):
        codegen.simulate(cart().ilqr(), 3, plant=one_step())
