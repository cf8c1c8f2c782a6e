"""solve_batch on one thread and on two, beside a Python loop; and what Python adds to a call."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

import codegen
from benchmarks import measure
from benchmarks.problems import read_model

ITEMS = {"unicycle": 20_000, "pendulum": 2_000, "quadrotor": 200}
CALLS_PER_CLOCK = 100


def race(name: str) -> dict[str, float]:
    """Seconds per item."""
    lib = codegen.load(read_model(name))
    solver = lib.ilqr()
    x0s = lib.x0 + np.random.default_rng(0).normal(0, 0.1, (ITEMS[name], lib.nx))

    def loop() -> list[codegen.Solution]:
        return [solver.solve(x0, check=False) for x0 in x0s]

    batches = {f"{n}": partial(solver.solve_batch, x0s, threads=n) for n in (1, 2)}
    controls = [plan.u for plan in loop()]
    if not all(np.array_equal(batch().u, controls) for batch in batches.values()):
        sys.exit(f"{name}: a batch differs from single solves.")
    times = measure.fastest({"loop": loop, **batches}, seconds=5)
    return {way: seconds / len(x0s) for way, seconds in times.items()}


def call_costs() -> list[list[str]]:
    lib = codegen.load(read_model("unicycle"))
    solver, x = lib.ilqr(shift=False), lib.x0
    calls: dict[str, Callable[[], object]] = {
        "solve(x)": partial(solver.solve, x),
        "control(x, 1)": partial(solver.control, x, 1),
    }

    def repeat(call: Callable[[], object]) -> None:
        for _ in range(CALLS_PER_CLOCK):
            call()

    def time_in_c(call: Callable[[], object]) -> float:
        call()
        return solver.solution.solve_time if solver.solution else np.nan

    rows = []
    for label, call in calls.items():
        whole = measure.fastest({label: partial(repeat, call)})[label] / CALLS_PER_CLOCK
        in_c = min(time_in_c(call) for _ in range(20_000))
        rows.append([f"`{label}`", *map(measure.duration, (whole, in_c, whole - in_c))])
    return rows


def main() -> None:
    times = {name: race(name) for name in ITEMS}
    gains = {name: found["1"] / found["2"] for name, found in times.items()}
    measure.table(
        "Batches, per item",
        ["Problem", "Python loop", "1 thread", "2 threads", "2 threads over 1"],
        [
            [name, *map(measure.duration, found.values()), measure.ratio(gains[name])]
            for name, found in times.items()
        ],
    )
    measure.at_least("The least gain from a second thread", min(gains.values()), 1.8)
    measure.table("One call", ["Call", "From Python", "In C", "Added"], call_costs())
