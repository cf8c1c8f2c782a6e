"""One MPPI update against JAX and pytorch-mppi, and on two threads against one.

Each peer gets the same model and one Gaussian at a fixed temperature, in float32 on one thread.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import codegen
from benchmarks import measure
from benchmarks.mppi_peers import PLANTS, Plant, jax_updates, torch_update
from codegen.library import Library

MODELS = Path(__file__).parents[1] / "models"
SAMPLES, MANY_SAMPLES = 1024, 8192
TARGETS = {"JAX": 12, "pytorch-mppi": 60}
THREAD_TARGET = 1.7


def our_update(library: Library, **options: object) -> Callable[[], object]:
    solver = library.solver("mppi", iterations=1, shift=False, **options)
    return partial(solver.control, library.x0)


@contextmanager
def one_core() -> Iterator[None]:
    """XLA sizes its thread pool by the cores that the process may use."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextmanager
def busy_cores() -> Iterator[None]:
    """A spinning process for each core."""
    with ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
            spinner = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(spinner.kill)
            assert spinner.stdout
            spinner.stdout.readline()
        yield


def like_peers(plant: Plant) -> dict[str, float]:
    return {"sigma": plant.sigma, "temperature": plant.temperature}


def against_peers(library: Library, plant: Plant) -> dict[str, float]:
    layouts = dict(enumerate(jax_updates(plant, library, SAMPLES)))
    trials = measure.fastest(layouts, seconds=1)
    calls = {
        "codegen": our_update(library, samples=SAMPLES, **like_peers(plant)),
        "codegen, defaults": our_update(library, samples=SAMPLES),
        "JAX": layouts[min(trials, key=trials.__getitem__)],
        "pytorch-mppi": torch_update(plant, library, SAMPLES),
    }
    return measure.fastest(calls, seconds=2)


def on_threads(library: Library, plant: Plant) -> list[float]:
    """The shortest times on one thread and on two, and then their mean times on busy cores."""
    calls = {
        threads: our_update(library, samples=MANY_SAMPLES, threads=threads, **like_peers(plant))
        for threads in (1, 2)
    }
    quiet = measure.fastest(calls, seconds=3)
    with busy_cores():
        turns = [[timeit.timeit(call, number=20) / 20 for call in calls.values()] for _ in range(5)]
    return [*quiet.values(), *map(statistics.fmean, zip(*turns, strict=True))]


def main() -> None:
    print(f"Peers: {measure.versions('jax', 'pytorch-mppi', 'torch')}")
    libraries = {name: codegen.load(MODELS / f"{name}.py", "float32") for name in PLANTS}
    threaded = {name: on_threads(libraries[name], plant) for name, plant in PLANTS.items()}
    with one_core():
        timed = {name: against_peers(libraries[name], plant) for name, plant in PLANTS.items()}

    measure.table(
        f"One update of {SAMPLES} samples (per sample and stage), float32, one thread",
        ["model", *timed["cartpole"]],
        [
            [name, *(_cell(time, libraries[name].horizon) for time in times.values())]
            for name, times in timed.items()
        ],
    )
    for name, times in timed.items():
        for peer, target in TARGETS.items():
            measure.at_least(
                f"{name}: the lead over {peer}", times[peer] / times["codegen"], target
            )

    measure.table(
        f"One update of {MANY_SAMPLES} samples, float32",
        ["model", "one thread", "two threads", "one, busy cores", "two, busy cores"],
        [[name, *map(measure.duration, row)] for name, row in threaded.items()],
    )
    for name, (one, two, *_) in threaded.items():
        measure.at_least(f"{name}: the gain from a second thread", one / two, THREAD_TARGET)


def _cell(seconds: float, horizon: int) -> str:
    return f"{measure.duration(seconds)} ({measure.duration(seconds / SAMPLES / horizon)})"
