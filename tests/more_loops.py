"""Closed loops beside those of the benchmark, of other kinds and in other units."""

import casadi as ca
import numpy as np

from benchmarks.loops.problems import Loop, Outcome, _energy, _rk4, _within
from codegen import Parameter

UNKNOWN = Outcome(np.nan, np.nan)


def lander():
    """A point mass whose thrust stays in a cone and a ball."""
    x, u = ca.SX.sym("x", 6), ca.SX.sym("u", 3)
    rates = ca.vertcat(x[3:], u - ca.DM([0, 0, 9.81]))
    miss = _energy(x, [1, 1, 1, 2, 2, 2])
    keywords = {
        "states": x,
        "controls": u,
        "next_state": _rk4(rates, x, 0.1),
        "horizon": 25,
        "stage_cost": miss + _energy(u - ca.DM([0, 0, 9.81]), 0.1),
        "terminal_cost": 10 * miss,
        "u_min": [-20, -20, 1],
        "u_max": 20,
        "constraints": [ca.sumsqr(u[:2]) <= (0.25 * u[2]) ** 2, ca.sumsqr(u) <= 200, x[2] >= -0.1],
        "x0": [6, -4, 15, 2, 1, -4],
        "u_guess": [0, 0, 9.81],
    }
    return Loop(keywords, 80, UNKNOWN, noise=[0, 0, 0, 0.02, 0.02, 0.02])


def crane():
    """A trolley moves a load whose swing is limited."""
    x, u, goal = ca.SX.sym("x", 4), ca.SX.sym("u"), ca.SX.sym("goal")
    rates = ca.vertcat(x[1], u, x[3], -(9.81 * ca.sin(x[2]) + u * ca.cos(x[2])) / 2)
    miss = _energy(x - ca.vertcat(goal, 0, 0, 0), [10, 1, 1, 1])
    keywords = {
        "states": x,
        "controls": u,
        "parameters": [Parameter(goal, 3, "goal")],
        "next_state": _rk4(rates, x, 0.1),
        "horizon": 30,
        "stage_cost": miss + _energy(u, 0.1),
        "terminal_cost": 10 * miss,
        "u_min": -2,
        "u_max": 2,
        "constraints": [*_within(x[2], -0.08, 0.08), *_within(x[1], -1, 1)],
        "x0": [0] * 4,
    }
    return Loop(keywords, 140, UNKNOWN, noise=[0, 0.002, 0, 0.003], goals=[3, -1])


def stage_in_millimetres():
    """A positioning stage with limits on its travel and its speed."""
    x, u, goal = ca.SX.sym("x", 2), ca.SX.sym("u"), ca.SX.sym("goal")
    rates = ca.vertcat(x[1], 4000 * u - 3 * x[1])
    miss = _energy(x - ca.vertcat(goal, 0), [1e-2, 1e-6])
    keywords = {
        "states": x,
        "controls": u,
        "parameters": [Parameter(goal, 250, "goal")],
        "next_state": _rk4(rates, x, 0.01),
        "horizon": 25,
        "stage_cost": miss + _energy(u, 0.01),
        "terminal_cost": 10 * miss,
        "u_min": -3,
        "u_max": 3,
        "constraints": _within(x, [-5, -600], [240, 600]),
        "x0": [0, 0],
    }
    return Loop(keywords, 160, UNKNOWN, noise=[0, 1], goals=[250, 20])


def drive():
    """A motor whose current and voltage each stay in a circle, with a goal beyond the first."""
    current, voltage, goal = (ca.SX.sym(name, 2) for name in ("current", "voltage", "goal"))
    turning = 800 * ca.vertcat(current[1], -current[0] - 40)
    rates = (voltage - 0.1 * current) / 1e-3 + turning
    miss = ca.sumsqr((current - goal) / 50)
    keywords = {
        "states": current,
        "controls": voltage,
        "parameters": [Parameter(goal, [0, 0], "goal")],
        "next_state": _rk4(rates, current, 1e-4),
        "horizon": 6,
        "stage_cost": miss + 1e-7 * ca.sumsqr(voltage),
        "terminal_cost": 3 * miss,
        "u_min": -60,
        "u_max": 60,
        "constraints": [ca.sumsqr(voltage / 60) <= 1, ca.sumsqr(current / 45) <= 1],
        "x0": [0, 0],
    }
    return Loop(
        keywords, 160, UNKNOWN, noise=[0.05] * 2, goals=[[0, 30], [-40, -40], [-10, 60], [0, 0]]
    )


MORE_LOOPS = {make.__name__: make for make in (lander, crane, stage_in_millimetres, drive)}
