"""Time the steps of each loop that a line of the input names, under whichever codegen is found."""

from __future__ import annotations

import gc
import json
import sys
from functools import cache
from time import perf_counter
from typing import Any

from problems import LOOPS, SEEDS, Loop  # type: ignore[import-not-found]

import codegen


@cache
def _prepared(name: str) -> tuple[Loop, Any]:
    loop = LOOPS[name]()
    return loop, codegen.load(loop.model()).ilqr()


def step_times(name: str, iterations: int) -> list[float]:
    """The plant runs first, so that it does not take the solver's place in the caches."""
    (loop, solver), times = _prepared(name), []

    def control(x: Any) -> Any:
        states.append(x)
        return solver.control(x, iterations)

    for seed in SEEDS:
        states: list[Any] = []
        loop.drive(solver, control, seed)
        for step, x in enumerate(states):
            loop.prepare(solver, step)
            start = perf_counter()
            solver.control(x, iterations)
            times.append(perf_counter() - start)
    return times


if __name__ == "__main__":
    gc.disable()
    for line in sys.stdin:
        print(json.dumps(step_times(*json.loads(line))), flush=True)
