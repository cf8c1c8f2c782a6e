"""A quick part of the public problems, and a sample of the random convex ones."""

from collections import Counter
from functools import cache

import numpy as np
import pytest

import codegen
from benchmarks import convex
from benchmarks.collection import solve
from benchmarks.collection.program import Program
from benchmarks.collection.statement import COLLECTION

QUICK = [
    "goddard_rocket", "catalyst_mixing", "hanging_chain", "planar_lander", "fuller",
    "two_obstacles", "luus_singular", "orbit_raising", "mountain_car", "parallel_park",
]  # fmt: skip


@cache
def prepared(name):
    problem = COLLECTION[name].make()
    return problem, codegen.load(problem.model()), Program(problem)


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("solver", ["ilqr", "gnms"])
def test_it_is_solved_from_its_sources_guess(name, solver):
    problem, lib, program = prepared(name)
    run = solve(lib, solver, problem)
    assert program.verdict(run, COLLECTION[name].best) in ("solved", "other optimum")
    assert run.iterations < 150


@pytest.mark.parametrize("name", QUICK)
def test_a_solve_from_its_own_optimum_ends_at_once(name):
    problem, lib, _ = prepared(name)
    solver = lib.gnms()
    plan = solver.solve(x_guess=problem.guess.x)
    again = solver.solve(guess=plan)
    assert again.iterations <= 2
    assert again.cost == pytest.approx(plan.cost, rel=1e-7)


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("solver", ["ilqr", "gnms"])
def test_a_start_at_ipopts_optimum_stays_there(name, solver):
    problem, lib, program = prepared(name)
    best = program.solve("referee", solve(lib, "gnms", problem).plan).plan
    chosen = {"T": best.duration} if "T" in lib.solver(solver).parameters else {}
    plan = lib.solver(solver, parameters=chosen).solve(u_guess=best.u, x_guess=best.x)
    assert plan.cost == pytest.approx(program.measure(best)[0], rel=1e-6)


def test_the_verdict_sees_through_a_false_claim():
    problem, lib, program = prepared("hanging_chain")
    run, best = solve(lib, "ilqr", problem), COLLECTION["hanging_chain"].best
    broken = run.plan._replace(x=run.plan.x + np.linspace(0, 1e-3, 101)[:, None])
    assert program.verdict(run._replace(plan=broken), best) == "wrongly converged"
    problem, lib, program = prepared("catalyst_mixing")
    idle = program.problem.guess._replace(x=np.tile([1.0, 0], (101, 1)))
    best = COLLECTION["catalyst_mixing"].best
    assert program.verdict(run._replace(plan=idle), best) == "wrongly converged"


# The later ones have plans that only rounding makes feasible, or rows far from the origin.
SEEDS = [*range(900), 1115, 3317, 6479, 9316, 12473, 15749, 53675, 70127]


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_random_convex_problems_have_daqps_optimum_or_are_refused(precision):
    found = convex.check(SEEDS, precision)
    counts = Counter(verdict for verdict, _, _ in found)
    assert not counts["wrongly converged"]
    assert counts["failed"] <= convex.FAILURES[precision] * counts["solved"]
    refused = [
        (status, iterations) for verdict, status, iterations in found if verdict == "refused"
    ]
    named = [iterations for status, iterations in refused if status == "infeasible"]
    assert len(named) > 0.9 * len(refused) > 100 and np.median(named) <= 50


def test_a_cost_that_rounding_leaves_open_is_not_called_converged():
    """These are all but infeasible, so their multipliers magnify float32's last digit."""
    found = convex.check([522455, 523894, 797051, 799043, 899939], "float32")
    assert {verdict for verdict, _, _ in found} <= {"solved", "failed"}
