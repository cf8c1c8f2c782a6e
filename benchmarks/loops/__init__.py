"""The real-time step under active constraints: its cost, violation and time in closed loops.

No registry has acados 0.6. So the first release is timed in the same run, from the git history, and
multiplied by the ratio that tuned acados had to it on a Zen 4.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import codegen
from benchmarks import measure
from benchmarks.loops.problems import LOOPS
from codegen.arrays import Array

_ROOT = Path(__file__).parents[2]
_RELEASE = "3e31579"
_ACADOS_OVER_RELEASE = {"masses": 5.85, "car": 5.86, "cart_track": 8.93, "obstacles": 9.08}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks loops", description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="each step counts at its fastest")
    rounds = parser.parse_args().rounds
    _report_quality()
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", _RELEASE], cwd=_ROOT, capture_output=True)
        if archive.returncode:
            sys.exit(f"The times need the commit {_RELEASE}, from a full clone.")
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        with _timer(_ROOT) as ours, _timer(Path(folder)) as release:
            _report_times(ours, release, rounds)


def _report_quality() -> None:
    rows, are_good = [], []
    for name, make in LOOPS.items():
        loop, cells = make(), []
        for precision in ("float64", "float32"):
            found = loop.outcome(codegen.load(loop.model(), precision).ilqr())
            cells += [f"{found.cost / loop.converged.cost - 1:+.2%}", f"{found.violation:.0e}"]
            are_good.append(loop.is_good(found))
        rows.append([name, f"{loop.converged.cost:g}", f"{loop.converged.violation:.0e}", *cells])
    header = ["Loop", "Converged cost", "Violation", "float64", "Violation", "float32", "Violation"]
    measure.table("Real-time loops beside converged MPC, over five seeds", header, rows)
    measure.verdict("Each is within its limits of cost and violation", all(are_good))


Timer = Callable[[str, int], Array]


@contextmanager
def _timer(tree: Path) -> Iterator[Timer]:
    with subprocess.Popen(
        [sys.executable, str(Path(__file__).with_name("timer.py"))],
        env={**os.environ, "PYTHONPATH": str(tree)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def step_times(name: str, iterations: int) -> Array:
            assert process.stdout is not None
            print(json.dumps([name, iterations]), file=process.stdin, flush=True)
            return np.array(json.loads(process.stdout.readline()))

        yield step_times


def _report_times(ours: Timer, release: Timer, rounds: int) -> None:
    rows, leads = [], []
    for name, make in LOOPS.items():
        iterations, factor = make().iterations, _ACADOS_OVER_RELEASE.get(name)
        pairs = [(ours(name, iterations), release(name, 1) if factor else 0) for _ in range(rounds)]
        own, old = (np.min(times, axis=0) for times in zip(*pairs, strict=True))
        rows.append([name, measure.duration(own.mean()), measure.duration(own.max()), "", "", ""])
        if factor:
            acados = factor * old.mean()
            leads.append(acados / own.mean())
            rows[-1][3:] = *map(measure.duration, (old.mean(), acados)), measure.ratio(leads[-1])
    header = ["Loop", "Mean step", "Slowest", "The release", "acados, from that", "Over ours"]
    measure.table("The time of a step, in float64", header, rows)
    measure.at_least("acados over ours, in geometric mean,", geometric_mean(leads), 2.5)
    measure.at_least("The least", min(leads), 1.5)
