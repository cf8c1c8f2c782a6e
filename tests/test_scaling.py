"""Constrained solves do not depend on units, nor jam on the corners of convex problems."""

from functools import cache

import casadi as ca
import numpy as np
import pytest

import codegen
from codegen import Model, Parameter
from tests.discretisations import ipopt

both = pytest.mark.parametrize("name", ["ilqr", "gnms"])
SHAPES = {"A": (3, 3), "B": (3, 2), "w": 3, "goal": 3, "R": 2, "limit": 3, "offset": 1}


@cache
def linear_mpc():
    x, u = ca.SX.sym("x", 3), ca.SX.sym("u", 2)
    p = {name: ca.SX.sym(name, *np.atleast_1d(shape).tolist()) for name, shape in SHAPES.items()}
    model = Model(
        states=x,
        controls=u,
        parameters=[Parameter(p[name], np.ones(shape), name) for name, shape in SHAPES.items()],
        next_state=p["A"] @ x + p["B"] @ u,
        horizon=30,
        stage_cost=ca.dot(p["w"], (x - p["goal"]) ** 2) + ca.dot(p["R"], u**2) + p["offset"],
        u_min=-1,
        u_max=1,
        x_min=-p["limit"],
        x_max=p["limit"],
    )
    return codegen.load(model)


@cache
def random_problem(seed):
    """Its data, its start and IPOPT's optimum. Some controls cost nothing."""
    random = np.random.default_rng(seed)
    A, B = np.eye(3) + 0.12 * random.normal(size=(3, 3)), 0.2 * random.normal(size=(3, 2))
    units = 10 ** random.uniform(0, 5, 3)
    w, goal = 10 ** random.uniform(-2, 2, 3), 2 * random.normal(size=3)
    R = 10 ** random.uniform(-3, 0, 2) * (random.random(2) > 0.3)
    x0 = random.uniform(-0.5, 0.5, 3)

    opti = ca.Opti()
    x, u = opti.variable(3, 31), opti.variable(2, 30)
    opti.subject_to([x[:, 0] == x0, x[:, 1:] == A @ x[:, :-1] + B @ u])
    opti.subject_to(opti.bounded(-1, ca.veccat(x[:, 1:], u), 1))
    opti.minimize(ca.sum2(ca.DM(w).T @ (x[:, :-1] - goal) ** 2 + ca.DM(R).T @ u**2))
    return (A, B, w, goal, R), units, x0, ipopt(opti).value(opti.f)


@both
@pytest.mark.parametrize("seed", [0, 7, 9, 10, 18, 41, 50, 108, 110, 111])
@pytest.mark.parametrize("change", ["none", "units", "cost scale", "offset"])
def test_a_convex_problem_has_ipopts_optimum(name, seed, change):
    (A, B, w, goal, R), units, x0, best = random_problem(seed)
    D = units if change == "units" else np.ones(3)
    scale, offset = 1e-12 if change == "cost scale" else 1, 1e7 if change == "offset" else 0
    parameters = {"A": D[:, None] * A / D, "B": D[:, None] * B, "goal": goal * D, "limit": D}
    parameters |= {"w": scale * w / D**2, "R": scale * R, "offset": offset}
    plan = linear_mpc().solver(name, parameters=parameters).solve(x0 * D)
    assert (plan.cost - 30 * offset) / scale == pytest.approx(best, rel=2e-6)
    assert plan.violation < 1e-6 and plan.iterations < 150


@cache
def truck():
    x, force, mass = ca.SX.sym("x", 2), ca.SX.sym("force"), ca.SX.sym("mass")
    model = Model(
        states=x,
        controls=force,
        parameters=[Parameter(mass, 1)],
        ode=[x[1], force / mass],
        dt=0.1,
        horizon=50,
        running_cost=force**2,
        terminal_constraints=[x[0] == 10, x[1] == 0],
    )
    return codegen.load(model, "float32")


@both
@pytest.mark.parametrize("mass", [1e-4, 1, 1e4, 1e7])
def test_a_least_effort_move_is_found_at_any_mass(name, mass):
    plan = truck().solver(name, parameters={"mass": mass}).solve()
    assert plan.cost == pytest.approx(12 * (10 * mass) ** 2 / 5**3, rel=2e-3)


def _lander(x, thrust):
    """A stage in free fall under thrust, the fuel that it burns, and rows that must be <= 0."""
    size, push = ca.norm_2(thrust), thrust / 1900 - ca.DM([0, 3.71])
    step = ca.vertcat(x[:2] + 1.2 * x[2:] + 0.72 * push, x[2:] + 1.2 * push)
    return step, size / 1e4, ca.vertcat(size - 13000, 4000 - size, 0.8 * size - thrust[1])


@cache
def lander():
    x, thrust = ca.SX.sym("x", 4), ca.SX.sym("thrust", 2)
    step, fuel, rows = _lander(x, thrust)
    model = Model(
        states=x,
        controls=thrust,
        next_state=step,
        horizon=40,
        stage_cost=fuel,
        constraints=[rows <= 0],
        terminal_constraints=[x == 0],
        x0=[400, 1500, -20, -70],
        u_guess=[0, 7000],
    )
    return codegen.load(model)


@both
def test_ipopt_cannot_improve_a_least_fuel_landing(name):
    plan = lander().solver(name).solve()
    opti = ca.Opti()
    x, thrust = opti.variable(4, 41), 1e4 * (scaled := opti.variable(2, 40))
    steps, fuel, rows = zip(*(_lander(x[:, k], thrust[:, k]) for k in range(40)), strict=True)
    opti.subject_to([x[:, 0] == plan.x[0], x[:, 1:] == ca.horzcat(*steps), x[:, -1] == 0])
    opti.subject_to(ca.vertcat(*rows) <= 0)
    opti.minimize(sum(fuel))
    opti.set_initial(x, plan.x.T)
    opti.set_initial(scaled, plan.u.T / 1e4)
    assert plan.cost == pytest.approx(ipopt(opti, mu_init=1e-8).value(opti.f), rel=1e-6)
    assert plan.iterations < 200
