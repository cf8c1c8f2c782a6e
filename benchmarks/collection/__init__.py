"""Public problems that we did not write: iLQR and GNMS beside IPOPT and Fatrop."""

from __future__ import annotations

import argparse
from functools import partial
from statistics import geometric_mean

import codegen
from benchmarks import measure
from benchmarks.collection import problems as problems
from benchmarks.collection.program import Program, Run
from benchmarks.collection.statement import COLLECTION, Plan, Problem

_LABELS = {"ilqr": "iLQR", "gnms": "GNMS", "ipopt": "IPOPT", "fatrop": "Fatrop"}
_OURS = ("ilqr", "gnms")
_GOOD = ("solved", "other optimum")
_PEER_RUNS = 3


def solve(library: codegen.Library, name: str, problem: Problem, seconds: float = 0) -> Run:
    """Every solver starts from the source's guess, with its states if it has any."""
    guess = problem.guess
    states = None if problem.x_guess is None else guess.x
    call = partial(library.solver(name).solve, x_guess=states, check=False)
    found = call()
    plan = Plan(found.x, found.u, float(found.parameters.get("T", guess.duration)))
    time = measure.fastest({name: call}, seconds, 1, is_serial=True)[name] if seconds else 0
    return Run(plan, found.converged, found.iterations, time)


def _compare(name: str, solvers: list[str], seconds: float) -> dict[str, tuple[Run, str]]:
    problem = COLLECTION[name].make()
    library, program, found = codegen.load(problem.model()), Program(problem), {}
    for solver in solvers:
        if solver in _OURS:
            run = solve(library, solver, problem, seconds)
        else:
            runs = [program.solve(solver, problem.guess)]
            while runs[0].converged and len(runs) < _PEER_RUNS:
                runs.append(program.solve(solver, problem.guess))
            run = min(runs, key=lambda each: each.seconds)
        found[solver] = run, program.verdict(run, COLLECTION[name].best)
    return found


def _cell(run: Run, verdict: str) -> str:
    remark = "" if verdict == "solved" else f", {verdict}"
    return f"{measure.duration(run.seconds)} ({run.iterations}){remark}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks collection", description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=COLLECTION, default=list(COLLECTION))
    parser.add_argument("--solvers", nargs="+", choices=_LABELS, default=list(_LABELS))
    parser.add_argument("--seconds", type=float, default=0.2, help="of timing for each of ours")
    arguments = parser.parse_args()
    solvers = arguments.solvers
    results = {name: _compare(name, solvers, arguments.seconds) for name in arguments.problems}
    good = {s: [name for name, row in results.items() if row[s][1] in _GOOD] for s in solvers}
    rows = [[name, *(_cell(*row[solver]) for solver in solvers)] for name, row in results.items()]
    measure.table(
        "Time (iterations), without the peers' function evaluations",
        ["Problem", *(_LABELS[solver] for solver in solvers)],
        [*rows, ["**at an optimum**", *(str(len(good[solver])) for solver in solvers)]],
    )
    for ours in (solver for solver in solvers if solver in _OURS):
        label, is_wrong = (
            _LABELS[ours],
            [row[ours][1] == "wrongly converged" for row in results.values()],
        )
        measure.verdict(f"{label} fails on one at most", len(good[ours]) >= len(results) - 1)
        measure.verdict(f"{label} is never wrongly converged", not any(is_wrong))
        for peer in (solver for solver in solvers if solver not in _OURS):
            both = [results[name] for name in good[ours] if name in good[peer]]
            lead = geometric_mean(row[peer][0].seconds / row[ours][0].seconds for row in both)
            what = f"{_LABELS[peer]} over {label} in geometric mean, where both solve,"
            if peer == "ipopt":
                measure.at_least(what, lead, 30)
            else:
                print(f"- {what} is {measure.ratio(lead)}")
