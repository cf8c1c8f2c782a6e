"""Time solvers on problems, check where each one ends, and print the tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks import measure, problems
from benchmarks.contenders import CONTENDERS, LABELS, OURS, stages
from benchmarks.peers.nlp import Referee
from benchmarks.peers.stages import Outcome

COST_TOLERANCE = 1e-6
# A problem with several optima may end in another that costs this much more.
_OTHER_OPTIMUM = 0.07


@dataclass(frozen=True)
class Result:
    seconds: float
    outcome: Outcome


class Race:
    def __init__(self, names: Sequence[str], solvers: Sequence[str], seconds: float) -> None:
        self.solvers = solvers
        self.results = {name: _run(name, solvers, seconds) for name in names}

    def speedups(self, ours: str, peer: str) -> list[float]:
        return [each[peer].seconds / each[ours].seconds for each in self.results.values()]

    def report(self, title: str) -> None:
        labels = [LABELS[solver] for solver in self.solvers]
        times = [
            [
                name,
                *(f"{measure.duration(r.seconds)} ({r.outcome.iterations})" for r in row.values()),
            ]
            for name, row in self.results.items()
        ]
        measure.table(f"{title}: time to the optimum (iterations)", ["Problem", *labels], times)
        self._report_ratios(title)
        costs = [
            [name, problems.OPTIMA[name], *(_excess(name, r.outcome) for r in row.values())]
            for name, row in self.results.items()
        ]
        measure.table(f"{title}: relative excess cost", ["Problem", "Optimum", *labels], costs)
        wrong = [
            f"{LABELS[solver]} on {name}"
            for name, row in self.results.items()
            for solver, result in row.items()
            if solver in OURS and not _is_right(name, result.outcome)
        ]
        exceptions = f" (not {'; '.join(wrong)})" if wrong else ""
        if set(self.solvers) & set(OURS):
            measure.verdict(f"Our solvers reach the optima{exceptions}", not wrong)

    def _report_ratios(self, title: str) -> None:
        peers = [solver for solver in self.solvers if solver not in OURS]
        pairs = [(ours, peer) for ours in self.solvers if ours in OURS for peer in peers[:1]]
        pairs += [(ours, peer) for ours, _ in pairs[:1] for peer in peers[1:]]
        if not pairs:
            return
        columns = [self.speedups(*pair) for pair in pairs]
        rows = dict(zip(self.results, zip(*columns, strict=True), strict=True))
        if len(rows) > 1:
            rows["**geometric mean**"] = tuple(map(geometric_mean, columns))
        measure.table(
            f"{title}: the peer's time over ours",
            ["Problem", *(f"{LABELS[peer]} / {LABELS[ours]}" for ours, peer in pairs)],
            [[name, *map(measure.ratio, row)] for name, row in rows.items()],
        )


def _run(name: str, solvers: Sequence[str], seconds: float) -> dict[str, Result]:
    entered = {solver: CONTENDERS[solver](name) for solver in solvers}
    calls = {solver: each.solve for solver, each in entered.items()}
    times = measure.fastest(calls, seconds, is_serial=True)
    return {solver: Result(times[solver], each.outcome()) for solver, each in entered.items()}


def _excess(name: str, outcome: Outcome) -> str:
    excess = f"{outcome.cost / problems.OPTIMA[name] - 1:+.1e}"
    return excess if outcome.converged else f"{excess}, **not converged**"


def _is_right(name: str, outcome: Outcome) -> bool:
    excess = outcome.cost / problems.OPTIMA[name] - 1
    if not outcome.converged or abs(excess) <= COST_TOLERANCE:
        return outcome.converged
    is_allowed = name in problems.SEVERAL_OPTIMA and excess <= _OTHER_OPTIMUM
    return is_allowed and Referee(stages(name)).improvement(outcome) <= COST_TOLERANCE
