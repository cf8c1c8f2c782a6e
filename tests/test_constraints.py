"""Inequalities, equalities, state bounds and soft constraints in iLQR and GNMS."""

from functools import cache

import casadi as ca
import numpy as np
import pytest
import sympy as sp

import codegen
from benchmarks import problems, robustness
from benchmarks.contenders import stages
from benchmarks.peers.nlp import Referee
from codegen import Model, Parameter, Soft, SolveError
from tests.discretisations import ipopt
from tests.support import example

both = pytest.mark.parametrize("name", ["ilqr", "gnms"])


@cache
def referee():
    return Referee(stages("obstacles"))


def assert_ipopt_cannot_improve(plan):
    found = stages("obstacles").judge(plan.x, plan.u, plan.iterations, plan.converged)
    assert found.converged and plan.violation < 1e-6
    assert referee().improvement(found) < 1e-6


@both
def test_the_car_passes_the_obstacles(name):
    plan = example("obstacles").solver(name).solve()
    assert_ipopt_cannot_improve(plan)
    assert plan.cost <= 1.07 * problems.OPTIMA["obstacles"]


@both
@pytest.mark.parametrize("seed", range(8))
def test_the_car_passes_them_from_elsewhere(name, seed):
    start = robustness.start("obstacles", seed)
    assert_ipopt_cannot_improve(example("obstacles").solver(name).solve(start))


@both
def test_a_guess_may_drive_through_the_obstacles_and_the_speed_limit(name):
    assert_ipopt_cannot_improve(example("obstacles").solver(name).solve(u_guess=[0.5, 0]))


@both
def test_constraints_hold_in_float32(name):
    plan = example("obstacles", "float32").solver(name).solve()
    assert plan.violation <= 1e-4
    assert 0.999 <= plan.cost / problems.OPTIMA["obstacles"] <= 1.07


@both
def test_bryson_denham(name):
    plan = example("bryson_denham").solver(name).solve()
    assert plan.cost == pytest.approx(4.000887, rel=2e-5)
    assert plan.violation < 1e-6
    assert plan.x[:, 0].max() == pytest.approx(1 / 9, abs=1e-6)
    np.testing.assert_allclose(plan.x[-1], [0, -1], atol=1e-6)


@cache
def limited():
    """One step of x + u toward r, with a soft limit, a hard range, and a scale on the cost."""
    x, u = sp.symbols("x u")
    names = {"r": 1, "limit": 0.2, "weight": 0, "price": 0, "floor": -10, "roof": 10, "scale": 1}
    r, limit, weight, price, floor, roof, scale = symbols = sp.symbols(list(names))
    return codegen.load(
        Model(
            states=x,
            controls=u,
            parameters=[Parameter(symbol, names[symbol.name]) for symbol in symbols],
            next_state=x + u,
            horizon=1,
            stage_cost=scale * u**2,
            terminal_cost=scale * (x - r) ** 2,
            x_max=roof,
            constraints=[Soft(x <= limit, weight, linear=price), u >= floor],
        )
    )


@both
@pytest.mark.parametrize(
    ("weight", "price", "best"),
    [(0, 0, 0.5), (4, 0, 0.3), (0, 0.4, 0.4), (4, 0.6, 0.25), (0, 5, 0.2), (4, 1e9, 0.2)],
)
def test_a_soft_constraint_is_a_cost(name, weight, price, best):
    plan = limited().solver(name, parameters={"weight": weight, "price": price}).solve()
    excess = plan.u[0, 0] - 0.2
    assert plan.u[0, 0] == pytest.approx(best, abs=1e-6)
    expected = best**2 + (best - 1) ** 2 + weight * excess**2 + price * max(best - 0.2, 0)
    assert plan.cost == pytest.approx(expected, abs=1e-5)
    assert plan.violation < 1e-7


@both
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("values", "best"), [({"roof": 0.1}, 0.1), ({"floor": 0.9}, 0.9)])
def test_a_hard_constraint_holds_at_any_scale_of_cost(name, scale, values, best):
    plan = limited().solver(name, parameters=values | {"scale": scale}).solve()
    assert plan.u[0, 0] == pytest.approx(best, abs=1e-6)


@both
def test_a_state_constraint_does_not_apply_to_the_start(name):
    plan = limited().solver(name, parameters={"roof": 2}).solve([5])
    assert plan.x[:, 0] == pytest.approx([5, 2], abs=1e-6)


@both
def test_a_contradiction_is_a_failure_that_names_a_constraint(name):
    solver = limited().solver(name, parameters={"floor": 1, "roof": 0})
    with pytest.raises(SolveError, match=r"'(u >= floor|x <= roof)'.*contradict") as failure:
        solver.solve()
    assert failure.value.solution.violation >= 0.5 - 1e-6
    solver.parameters["roof"] = 3
    assert solver.solve().u[0, 0] == pytest.approx(1, abs=1e-6)


def test_a_plan_that_still_breaks_a_constraint_has_not_converged():
    plan = example("bryson_denham").ilqr(max_iterations=2).solve(check=False)
    excesses = [plan.x[1:, 0].max() - 1 / 9, *np.abs(plan.x[-1] - [0, -1])]
    assert not plan.converged
    assert plan.violation == pytest.approx(max(excesses))


def _puck(x, u):
    """Dynamics, cost, an inequality of x and u together, and an equality of x alone."""
    step = ca.vertcat(x[:2] + 0.2 * x[2:], x[2:] + 0.2 * u)
    cost = ca.sumsqr(x[:2] - ca.DM([2, 1])) + 0.1 * ca.sumsqr(u)
    return step, cost, ca.sumsqr(u) + x[2] ** 2, x[3] - 0.5 * ca.sin(x[2])


@cache
def puck():
    x, u = ca.SX.sym("x", 4), ca.SX.sym("u", 2)
    step, cost, effort, slip = _puck(x, u)
    return codegen.load(
        Model(
            states=x,
            controls=u,
            next_state=step,
            horizon=20,
            stage_cost=cost,
            constraints=[effort <= 1, slip == 0],
            terminal_constraints=[x[2] == 0.1, x[0] <= 1.8],
        )
    )


@both
@pytest.mark.parametrize("hessian", ["auto", "gauss-newton"])
def test_mixed_and_equality_constraints_match_ipopt(name, hessian):
    opti, total = ca.Opti(), 0
    x, u = opti.variable(4, 21), opti.variable(2, 20)
    opti.subject_to([x[:, 0] == 0, x[2, -1] == 0.1, x[0, -1] <= 1.8])
    for k in range(20):
        step, cost, effort, _ = _puck(x[:, k], u[:, k])
        opti.subject_to([x[:, k + 1] == step, effort <= 1, _puck(x[:, k + 1], u[:, k])[3] == 0])
        total += cost
    opti.minimize(total)
    best = ipopt(opti)

    plan = puck().solver(name, hessian=hessian).solve()
    assert plan.cost == pytest.approx(best.value(total), rel=1e-6)
    np.testing.assert_allclose(plan.u, best.value(u).T, atol=1e-3)
