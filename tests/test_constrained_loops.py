"""In a closed loop, a constraint's size changes: it comes into view, or its limit moves."""

from functools import cache

import numpy as np
import pytest
import sympy as sp

import codegen
from codegen import Model, Parameter, SolveError

budgets = pytest.mark.parametrize(
    ("precision", "iterations"), [("float32", None), ("float64", 1), ("float64", 5)]
)


@cache
def boat(precision):
    """It cruises along x at no cost, past a buoy at the origin and inside a moving y range."""
    x, y, vx, vy, ax, ay, goal, low, high = sp.symbols("x y vx vy ax ay goal low high")
    model = Model(
        states=[x, y, vx, vy],
        controls=[ax, ay],
        parameters=[Parameter(goal, 0), Parameter(low, -9), Parameter(high, 9, per_stage=True)],
        ode=[vx, vy, ax, ay],
        dt=0.1,
        horizon=30,
        stage_cost=(vx - 5) ** 2 + (y - goal) ** 2 + 0.1 * (ax**2 + ay**2),
        terminal_cost=(y - goal) ** 2,
        u_min=-4,
        u_max=4,
        constraints=[x**2 + y**2 >= 1, y >= low, y <= high],
    )
    return codegen.load(model, precision)


def sail(precision, iterations, x0, steps, settings):
    solver = boat(precision).ilqr()

    def before_step(step, t, x):
        solver.parameters.update(settings(step))

    return codegen.simulate(solver, steps, x0, iterations=iterations, before_step=before_step).x


@budgets
@pytest.mark.parametrize("distance", [20, 1000])
def test_an_obstacle_first_seen_from_afar_is_avoided(precision, iterations, distance):
    x = sail(
        precision, iterations, [-distance, 0.1, 5, 0], 2 * distance + 40, lambda step: {"goal": 0.1}
    )
    assert np.hypot(x[:, 0], x[:, 1]).min() > 0.95 and x[-1, 0] > 10


@budgets
def test_a_limit_that_stood_for_none_holds_once_it_is_set(precision, iterations):
    def settings(step):
        return {"high": 1 if step >= 10 else 1e9, "goal": 3 if step >= 20 else 0}

    y = sail(precision, iterations, [5, 0, 5, 0], 100, settings)[:, 1]
    assert y.max() < 1.05 and y[-1] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_a_limit_that_stands_for_none_at_some_stages_holds_at_the_others(precision):
    near, far = (
        boat(precision).ilqr(parameters={"goal": 3, "high": [1] * 15 + [none] * 16})
        for none in (9, 1e9)
    )
    assert far.solve([5, 0, 5, 0]).cost == pytest.approx(near.solve([5, 0, 5, 0]).cost, rel=1e-4)


@budgets
def test_a_start_at_rest_beside_a_limit_spoils_nothing(precision, iterations):
    def settings(step):
        return {"low": 0, "high": 1, "goal": 2e-4 if step < 20 else 2 if step < 120 else -1}

    y = sail(precision, iterations, [5, 2e-4, 5, 0], 220, settings)[:, 1]
    assert np.abs(y[160:]).max() < 0.02


@budgets
def test_a_first_measurement_of_nonsense_is_forgotten(precision, iterations):
    lib, x = boat(precision), np.array([5.0, 0, 5, 0])
    solver = lib.ilqr(parameters={"goal": 3, "high": 1})
    for step in range(150):
        u = solver.control(x + np.array([0, 1e6, 0, 0]) * (step == 0), iterations)
        x = lib.next_state(x, u)
    assert x[1] == pytest.approx(1, abs=0.01)


def test_a_limit_that_nothing_can_meet_is_no_success():
    with pytest.raises(SolveError):
        boat("float64").ilqr(parameters={"low": np.inf}).solve([5, 0, 5, 0])
