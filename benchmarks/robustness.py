"""How often iLQR, GNMS and IPOPT converge from random starts, and whether ours end at optima."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from statistics import median

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from benchmarks import measure
from benchmarks.contenders import LABELS, Ours, stages
from benchmarks.peers.nlp import Nlp, Referee
from benchmarks.peers.stages import Outcome
from benchmarks.race import COST_TOLERANCE
from codegen.arrays import Array

_OURS = ("ilqr", "gnms")


def _within(random: Generator, *limits: float) -> Array:
    return random.uniform(-1, 1, len(limits)) * limits


def _quadrotor(random: Generator) -> Array:
    axis = random.normal(size=3)
    turn = Rotation.from_rotvec(random.uniform(0, np.pi / 2) * axis / np.linalg.norm(axis))
    motion = _within(random, *[2] * 6)
    return np.concatenate([_within(random, 3, 3, 3), np.roll(turn.as_quat(), 1), motion])


def _obstacles(random: Generator) -> Array:
    """Far enough from the discs to stop before them, so that every start has a solution."""
    return np.append(_within(random, 0.5, 1.5, 0.8), random.uniform(0, 1))


STARTS: dict[str, Callable[[Generator], Array]] = {
    "pendulum": lambda random: _within(random, np.pi, 4),
    "cartpole": lambda random: _within(random, 2, np.pi, 2, 4),
    "quadrotor": _quadrotor,
    "obstacles": _obstacles,
}


def start(problem: str, seed: int) -> Array:
    return STARTS[problem](np.random.default_rng(seed))


class Trial:
    """One problem from many starts."""

    def __init__(self, problem: str, count: int) -> None:
        self.problem = problem
        self.starts = [start(problem, seed) for seed in range(count)]
        self.outcomes = {"ipopt": self._ipopt()}
        self.improvements: dict[str, Array] = {}
        referee = Referee(stages(problem))
        for solver in _OURS:
            ours = Ours(problem, solver)
            plans = self.outcomes[solver] = [ours.outcome(x0) for x0 in self.starts]
            gains = [referee.improvement(plan) if plan.converged else 0 for plan in plans]
            self.improvements[solver] = np.array(gains)

    def _ipopt(self) -> list[Outcome]:
        problem = stages(self.problem)
        ipopt, outcomes = Nlp(problem, "ipopt"), []
        for x0 in self.starts:
            ipopt.start_from(problem.roll_out(x0), problem.u_guess)
            outcomes.append(ipopt.outcome())
        return outcomes

    def converged(self, solver: str) -> int:
        return sum(outcome.converged for outcome in self.outcomes[solver])

    def improved(self, solver: str) -> int:
        return int(np.sum(self.improvements[solver] > COST_TOLERANCE))

    def row(self, solver: str) -> list[object]:
        iterations = [outcome.iterations for outcome in self.outcomes[solver]]
        counts = [self.problem, LABELS[solver], self.converged(solver)]
        effort = [f"{median(iterations):g}", max(iterations)]
        if solver not in _OURS:
            return [*counts, "", "", *effort]
        pairs = zip(self.outcomes[solver], self.outcomes["ipopt"], strict=True)
        gaps = np.array([a.cost / b.cost - 1 for a, b in pairs if a.converged and b.converged])
        ranking = f"{np.sum(gaps < -COST_TOLERANCE)} / {np.sum(gaps > COST_TOLERANCE)}"
        return [*counts, self.improved(solver), ranking, *effort]

    def faults(self, solver: str) -> list[list[object]]:
        found: list[list[object]] = []
        for seed, (plan, gain) in enumerate(
            zip(self.outcomes[solver], self.improvements[solver], strict=True)
        ):
            if not plan.converged:
                what = f"not converged after {plan.iterations} iterations"
            elif np.isnan(gain):
                what = "IPOPT does not converge from the plan"
            elif gain > COST_TOLERANCE:
                what = f"IPOPT lowers the cost of {plan.cost:.6g} by a share of {gain:.1e}"
            else:
                continue
            found.append([self.problem, LABELS[solver], seed, what, self.starts[seed].tolist()])
        return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks robustness", description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=STARTS, default=list(STARTS))
    parser.add_argument("--starts", type=int, default=100)
    arguments = parser.parse_args()
    trials = [Trial(problem, arguments.starts) for problem in arguments.problems]

    header = ["Problem", "Solver", "Converged", "Improved by IPOPT", "Cheaper / dearer than IPOPT"]
    measure.table(
        f"{arguments.starts} random starts",
        [*header, "Median iterations", "Most"],
        [trial.row(solver) for trial in trials for solver in (*_OURS, "ipopt")],
    )
    for solver in _OURS:
        is_as_robust = all(t.converged(solver) >= t.converged("ipopt") for t in trials)
        measure.verdict(f"{LABELS[solver]} converges as often as IPOPT on each", is_as_robust)
        is_optimal = all(np.all(t.improvements[solver] <= COST_TOLERANCE) for t in trials)
        measure.verdict(f"IPOPT confirms every optimum that {LABELS[solver]} reports", is_optimal)
    if faults := [row for trial in trials for solver in _OURS for row in trial.faults(solver)]:
        measure.table("Starts that failed", ["Problem", "Solver", "Seed", "Fault", "x0"], faults)
