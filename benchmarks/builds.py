"""From a model's equations to its first solve, beside CasADi's generator and gcc -O3."""

from __future__ import annotations

import argparse
import compileall
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple
from unittest import mock

import codegen
from benchmarks import measure, problems
from benchmarks.contenders import stages
from benchmarks.peers import build
from benchmarks.peers.crocoddyl import StageCode
from benchmarks.race import Race

# The least that the peer's time over ours should be.
_TARGETS = {"quadrotor": 0.5, "chain57": 1, "arm": 5}
# The peer builds a model again only while its builds have taken less than this, in seconds.
_PEER_BUDGET = 10


class Clocked(NamedTuple):
    wall: float
    cpu: float  # of all threads and compilers


class Stopwatch:
    def __init__(self) -> None:
        self._start = self._now()

    def read(self) -> Clocked:
        return Clocked(*(now - then for now, then in zip(self._now(), self._start, strict=True)))

    @staticmethod
    def _now() -> Clocked:
        return Clocked(perf_counter(), sum(os.times()[:4]))


def _first_solve(problem: str, cache: str) -> tuple[Clocked, int]:
    """How long it takes, and how many processes it starts."""
    os.environ["CODEGEN_CACHE"] = cache
    # Deriving the equations is the user's work, so the file runs only as far as the keywords.
    with mock.patch("codegen.Model", dict):
        keywords: Any = problems.read_model(problem)
    events: list[str] = []
    sys.addaudithook(lambda event, _: events.append(event))
    watch = Stopwatch()
    codegen.load(codegen.Model(**keywords)).ilqr().solve()
    return watch.read(), events.count("subprocess.Popen")


def _in_new_process(problem: str, cache: str) -> tuple[Clocked, int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_first_solve, problem, cache).result()


def _peer_build(problem: str) -> Clocked:
    given = stages(problem)
    watch = Stopwatch()
    source = StageCode(given).source
    library = build.compile_afresh(source, build.GCC)
    taken = watch.read()
    build.keep(source, build.GCC, library)
    return taken


class Builds:
    """The fastest of several, in turns."""

    def __init__(self, problem: str, rounds: int, has_peer: bool) -> None:
        cold, cached, peer = [], [], list[Clocked]()
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as cache:
                cold.append(_in_new_process(problem, cache))
                cached.append(_in_new_process(problem, cache))
            if has_peer and sum(taken.wall for taken in peer) < _PEER_BUDGET:
                peer.append(_peer_build(problem))
        self.cold, self.cached = min(cold)[0], min(cached)[0]
        self.peer = min(peer, default=None)
        self.compiles_once = min(n for _, n in cold) > 0 == max(n for _, n in cached)

    def cells(self) -> list[str]:
        times = [
            f"{measure.duration(each.wall)} ({measure.duration(each.cpu)})" if each else ""
            for each in (self.cached, self.cold, self.peer)
        ]
        return [*times, measure.ratio(self.peer.wall / self.cold.wall) if self.peer else ""]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks builds", description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=_TARGETS, default=list(_TARGETS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-peer", action="store_true", help="its arm takes minutes to compile")
    arguments = parser.parse_args()
    # As pip does when it installs the package; a checkout may have no bytecode.
    compileall.compile_dir(Path(codegen.__file__).parent, quiet=1)
    builds = {
        problem: Builds(problem, max(1, arguments.rounds), not arguments.no_peer)
        for problem in arguments.problems
    }
    measure.table(
        "From the equations to the first solve (CPU time)",
        ["Problem", "Ours, cached", "Ours, empty cache", "CasADi and gcc -O3", "Theirs over ours"],
        [[problem, *each.cells()] for problem, each in builds.items()],
    )
    measure.verdict("A cached load compiles nothing", all(b.compiles_once for b in builds.values()))
    for problem, each in builds.items():
        if each.peer:
            speedup = each.peer.wall / each.cold.wall
            measure.at_least(f"Their build over ours for {problem}", speedup, _TARGETS[problem])
    if "arm" in builds and not arguments.no_peer:
        race = Race(["arm"], ["ilqr", "gnms", "crocoddyl"], seconds=2)
        race.report("The arm")
        measure.at_least("Crocoddyl over iLQR", race.speedups("ilqr", "crocoddyl")[0], 4)
