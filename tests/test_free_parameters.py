"""Parameters that the solver chooses, and with them free final time."""

import json

import casadi as ca
import numpy as np
import pytest

import codegen
from codegen import Model, Parameter
from tests.commands import run_command
from tests.discretisations import ipopt, radau_step
from tests.support import MODELS, example

both = pytest.mark.parametrize("name", ["ilqr", "gnms"])


@both
@pytest.mark.parametrize("guess", [0.1, 3, 10])
def test_the_double_integrator_takes_time_two(name, guess):
    solver = example("minimum_time").solver(name)
    solver.parameters["duration"] = guess
    plan = solver.solve()
    assert plan.parameters["duration"] == pytest.approx(2, rel=1e-6)
    np.testing.assert_allclose(plan.u[:, 0], np.repeat([-1, 1], 20), atol=1e-3)
    assert plan.x.shape == (41, 2) and plan.K.shape == (40, 1, 2)
    assert solver.parameters["duration"] == guess


def test_a_batch_has_a_duration_for_each_start():
    distances = np.array([0.25, 1, -1, 2])
    batch = example("minimum_time").ilqr().solve_batch(np.outer(distances, [1, 0]))
    np.testing.assert_allclose(batch.parameters["duration"], 2 * abs(distances) ** 0.5, rtol=1e-6)


@both
def test_it_is_found_from_nearly_any_start(name):
    """Many starts first move away from the goal, so that a short duration misses it least."""
    x, v = np.random.default_rng(0).uniform(-2, 2, (2, 100))
    side = np.sign(x + v * abs(v) / 2)
    least = side * v + 2 * np.sqrt(side * x + v**2 / 2)
    batch = example("minimum_time").solver(name).solve_batch(np.column_stack([x, v]))
    found = batch.converged
    assert found.sum() >= 95
    # The force can only switch between stages.
    np.testing.assert_allclose(batch.parameters["duration"][found], least[found], rtol=5e-3)


def test_control_counts_the_duration_down():
    solver, x, dt = example("minimum_time").ilqr(), np.array([1.0, 0]), 0.05
    for k in range(38):
        force = solver.control(x)[0]
        # The force switches only between stages, so a duration may be a stage too long.
        assert solver.solution.parameters["duration"] == pytest.approx(2 - k * dt, rel=1 / 38)
        x += dt * np.array([x[1] + dt * force / 2, force])
    np.testing.assert_allclose(x, [0.005, -0.1], atol=0.01)


def test_the_command_prints_it():
    status, out, _ = run_command(["solve", MODELS / "minimum_time.py", "--x0", "4,0", "--json"])
    assert status == 0
    assert json.loads(out)["parameters"] == {"duration": pytest.approx(4, rel=1e-6)}


def test_with_other_parameters_time_a_mass_matrix_and_radau():
    """A pendulum's length and spring, and the duration of its swing, between fixed parameters."""
    N, goals = 8, np.linspace(0, 1, 9)

    def parts(x, u, t, design, weight):
        forcing = ca.vertcat(x[1], u - design[0] * ca.sin(x[0]) - design[1] * x[0] + ca.sin(t))
        return ca.diag(ca.vertcat(1, design[0] ** 2)), forcing, weight * u**2 + design[0] ** -2

    x, design = ca.SX.sym("x", 2), ca.SX.sym("design", 2)
    u, t, goal, weight, duration = map(ca.SX.sym, ["u", "t", "goal", "weight", "duration"])
    matrix, forcing, cost = parts(x, u, t, design, weight)
    model = Model(
        states=x,
        controls=u,
        time=t,
        parameters=[
            Parameter(goal, goals, per_stage=True),
            Parameter(design, 1, free=True, bounds=(0.5, None)),
            Parameter(weight, 1),
            Parameter(duration, 1, free=True, bounds=(0.1, 5)),
        ],
        mass_matrix=matrix,
        ode=forcing,
        integrator="radau",
        dt=duration / N,
        horizon=N,
        running_cost=cost,
        stage_cost=(x[0] - goal) ** 2,
        terminal_cost=10 * (x[0] - goal) ** 2 + t,
    )

    def ode(y, u, t):
        matrix, forcing, cost = parts(y, u, t, y[2:], 0.3)
        return ca.vertcat(forcing / ca.diag(matrix), 0, 0), cost

    opti, step = ca.Opti(), radau_step(ode, 4, 1)
    controls, chosen = opti.variable(N), opti.variable(3)
    y, total, dt = ca.vertcat(0, 0, chosen[:2]), chosen[2], chosen[2] / N
    for k in range(N):
        total += (y[0] - goals[k]) ** 2
        y, more = step(ca.vertcat(y, controls[k]), k * dt, dt)
        total += more
    opti.minimize(total + 10 * (y[0] - 1) ** 2)
    opti.subject_to(opti.bounded([0.5, 0.5, 0.1], chosen, [np.inf, np.inf, 5]))
    opti.set_initial(chosen, 1)
    best = ipopt(opti, hessian_approximation="limited-memory", tol=1e-8)

    for name in ("ilqr", "gnms"):
        solver = codegen.load(model).solver(name, tolerance=1e-12)
        solver.parameters["weight"] = 0.3
        plan = solver.solve()
        assert plan.cost == pytest.approx(best.value(opti.f), rel=1e-6)
        found = [*plan.parameters["design"], plan.parameters["duration"]]
        np.testing.assert_allclose(found, best.value(chosen), rtol=1e-4)
        assert found[1] == 0.5
