"""Starts on roots, on kinks and in front of obstacles. IPOPT is given the help that it needs."""

from functools import cache

import casadi as ca
import numpy as np
import pytest

import codegen
from codegen import Model
from tests.discretisations import ipopt, rk4_step

both_precisions = pytest.mark.parametrize(
    ("precision", "error"), [("float64", 1e-5), ("float32", 1e-3)]
)


def model_of(ode, cost, x0, nu, dt, horizon, rows=None, last_rows=None, **bounds):
    x, u = ca.SX.sym("x", len(x0)), ca.SX.sym("u", nu)
    return Model(
        states=x, controls=u, ode=ode(x, u), dt=dt, horizon=horizon, stage_cost=cost(x, u), x0=x0,
        constraints=rows(x) if rows else [], terminal_constraints=last_rows(x) if last_rows else [],
        **bounds,
    )  # fmt: skip


def polished(plan, ode, cost, x0, nu, dt, horizon, rows=None, last_rows=None, **bounds):
    """IPOPT's optimum by single shooting, from near the plan."""
    opti, step = ca.Opti(), rk4_step(lambda x, u, t: (ode(x, u), 0), len(x0), nu)
    controls, x, total = opti.variable(nu, horizon), ca.DM(x0) + 1e-14, 0
    for u in ca.horzsplit(controls):
        total += cost(x, u)
        x = step(ca.vertcat(x, u), 0, dt)[0]
        opti.subject_to(
            [opti.bounded(bounds["u_min"], u, bounds["u_max"]), *(rows(x) if rows else [])]
        )
    for row in last_rows(x) if last_rows else []:
        opti.subject_to(row)
    opti.minimize(total)
    opti.set_initial(controls, plan.u.T)
    return ipopt(opti, tol=1e-8, mu_init=1e-4).value(total)


PROBLEMS = {
    "two empty tanks": {
        "ode": lambda x, u: ca.vertcat(u - ca.sqrt(x[0]), ca.sqrt(x[0]) - ca.sqrt(x[1])),
        "cost": lambda x, u: (x[1] - 1) ** 2 + 0.01 * u**2,
        "rows": lambda x: [x[0] <= 2],
        "x0": [0, 0], "nu": 1, "dt": 0.1, "horizon": 25, "u_min": 0, "u_max": 3,
    },
    "a goal behind a disc": {
        "ode": lambda x, u: ca.vertcat(u[0] * ca.cos(x[2]), u[0] * ca.sin(x[2]), u[1]),
        "cost": lambda x, u: ca.sumsqr(u),
        "rows": lambda x: [(x[0] - 2) ** 2 + x[1] ** 2 >= 1],
        "last_rows": lambda x: [x[0] == 4, x[1] == 0],
        "x0": [0, 0, 0], "nu": 2, "dt": 0.2, "horizon": 30, "u_min": -2, "u_max": 2,
    },
    "an epidemic under a limit": {
        "ode": lambda x, u: ca.vertcat(-u * x[0] * x[1], u * x[0] * x[1] - 0.1 * x[1]),
        "cost": lambda x, u: (0.35 - u) ** 2,
        "rows": lambda x: [x[1] <= 0.05],
        "x0": [0.999, 0.001], "nu": 1, "dt": 3, "horizon": 60, "u_min": 0.07, "u_max": 0.35,
    },
}  # fmt: skip


@cache
def library(name, precision):
    guess = {"u_guess": 0.35} if "epidemic" in name else {}
    return codegen.load(model_of(**PROBLEMS[name], **guess), precision)


@cache
def optimum(name):
    return polished(library(name, "float64").ilqr().solve(), **PROBLEMS[name])


@both_precisions
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_naive_guess_leads_to_an_optimum(name, precision, error):
    solver = library(name, precision).ilqr()
    plan = solver.solve()
    assert plan.cost == pytest.approx(optimum(name), rel=error)
    assert precision == "float32" or solver.solve(guess=plan).iterations <= 2


@both_precisions
@pytest.mark.parametrize(("origin", "slope"), [(21, 1), (0, 1), (0, 1000)])
def test_a_start_at_rest_on_a_kink_stays_there(origin, slope, precision, error):
    """Far from zero the kink's argument is coarse, and at zero a steep slope could overflow."""
    x, u = ca.SX.sym("x"), ca.SX.sym("u")
    cost = ca.fabs(slope * (x - origin)) + 0.1 * u**2
    model = Model(states=x, controls=u, next_state=x + u, horizon=10, stage_cost=cost)
    solver = codegen.load(model, precision).ilqr()
    assert np.abs(solver.solve(origin).u).max() < 1e-3
    assert solver.solve(origin + 1).cost == pytest.approx(slope + 0.1, rel=error)
