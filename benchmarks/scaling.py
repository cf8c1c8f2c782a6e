"""Time per iteration and memory, as the horizon grows."""

from __future__ import annotations

import argparse
import tracemalloc
from collections.abc import Mapping
from functools import partial

import codegen
from benchmarks import measure, problems
from benchmarks.contenders import LABELS

_HORIZONS = (50, 200, 1000, 5000)
_CASES = (("unicycle", "ilqr"), ("quadrotor", "ilqr"), ("quadrotor", "gnms"), ("chain21", "ilqr"))
# Every horizon does the same few iterations. Later ones would differ in kind from one to the next.
_ITERATIONS = 4
# How much more a stage may cost at the longest horizon, whose data outgrows the CPU's caches.
_TIME_GROWTH, _MEMORY_GROWTH = 2, 1.1


def main() -> None:
    argparse.ArgumentParser("python -m benchmarks scaling", description=__doc__).parse_args()
    rows, time_growth, memory_growth = [], [], []
    for problem, name in _CASES:
        make = partial(
            codegen.load(problems.model(problem)).solver, name, max_iterations=_ITERATIONS
        )
        make()  # compiled before any memory is counted
        solves, memory, iterations = {}, {}, {}
        for N in _HORIZONS:
            tracemalloc.start()
            solves[N] = partial(make(horizon=N).solve, check=False)
            iterations[N] = solves[N]().iterations
            memory[N] = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        times = {N: t / iterations[N] for N, t in measure.fastest(solves, is_serial=True).items()}
        for N in _HORIZONS:
            durations = map(measure.duration, (times[N], times[N] / N))
            sizes = (f"{measure.figure(size / 1e3)} kB" for size in (memory[N], memory[N] / N))
            rows.append([problem, LABELS[name], f"{N:,}", *durations, *sizes])
        time_growth.append(_growth(times))
        memory_growth.append(_growth(memory))

    header = ["Problem", "Solver", "N", "An iteration", "Per stage", "Memory", "Per stage"]
    measure.table("Growth with the horizon", header, rows)
    measure.at_most("The worst growth in time per stage", max(time_growth), _TIME_GROWTH)
    measure.at_most("The worst growth in memory per stage", max(memory_growth), _MEMORY_GROWTH)


def _growth(totals: Mapping[int, float]) -> float:
    per_stage = [totals[N] / N for N in _HORIZONS]
    return max(per_stage[1:]) / per_stage[0]
