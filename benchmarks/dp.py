"""Decision processes beside QuantEcon, and the cost of a sweep at ten times their sizes."""

from __future__ import annotations

import argparse
import math
import sys
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np
import scipy.sparse as sp

import codegen
from benchmarks import measure
from benchmarks.problems import read_model
from codegen.arrays import Array
from codegen.solvers.dp import DP

DISCOUNT, ERROR = 0.99, 1e-6
RANDOM_STATES, RANDOM_ACTIONS, SUCCESSORS = 100_000, 8, 8
GRID_POINTS, GRID_ACTIONS = 201, 21
TARGETS = {"random": 2, "grid": 3}
# QuantEcon's sweeps of evaluation in each round. The search stops once they are far off the best.
EVALUATIONS = (2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 60, 80, 120, 160)
SWEEPS = 4


@dataclass(frozen=True)
class Tables:
    """A row for each state and action, the action running fastest."""

    transitions: Any
    rewards: Array  # (S, A)

    def ours(self) -> codegen.MDP:
        A = self.rewards.shape[1]
        return codegen.MDP([self.transitions[a::A] for a in range(A)], self.rewards, DISCOUNT)

    def quantecon(self) -> Any:
        from quantecon.markov import DiscreteDP

        pairs = np.divmod(np.arange(self.rewards.size), self.rewards.shape[1])
        return DiscreteDP(self.rewards.ravel(), self.transitions, DISCOUNT, *pairs)


def _matrix(weights: Array, successors: Any, states: int) -> Any:
    starts = np.arange(0, weights.size + 1, weights.shape[1], dtype=np.int32)
    entries = weights.ravel(), successors.astype(np.int32).ravel(), starts
    matrix: Any = sp.csr_matrix(entries, shape=(len(weights), states))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def random_process(states: int = RANDOM_STATES) -> Tables:
    random, rows = np.random.default_rng(0), states * RANDOM_ACTIONS
    weights = random.dirichlet(np.ones(SUCCESSORS), rows)
    successors = random.integers(states, size=weights.shape, dtype=np.int32)
    return Tables(_matrix(weights, successors, states), random.random((states, RANDOM_ACTIONS)))


def grid_process(points: int = GRID_POINTS) -> Tables:
    """The gridded pendulum of models/pendulum.py, written out in NumPy."""
    axes = np.linspace(-math.pi, math.pi, points), np.linspace(-10, 10, points)
    *state, torque = np.meshgrid(*axes, np.linspace(-5, 5, GRID_ACTIONS), indexing="ij")
    x, u, dt = np.reshape(state, (2, -1)), torque.ravel(), 0.05

    def ode(x: Array) -> Array:
        return np.array([x[1], 9.81 * np.sin(x[0]) - 0.1 * x[1] + u])

    k1 = ode(x)
    k2 = ode(x + dt / 2 * k1)
    k3 = ode(x + dt / 2 * k2)
    angle, rate = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + ode(x + dt * k3))
    place = np.array([(angle / math.tau + 0.5) % 1, np.clip(rate / 20 + 0.5, 0, 1)]) * (points - 1)
    cell = np.minimum(place.astype(int), points - 2)
    sides = np.array([1 - (place - cell), place - cell])
    corners = list(product((0, 1), repeat=2))
    weights = np.column_stack([sides[i, 0] * sides[j, 1] for i, j in corners])
    successors = np.column_stack([(cell[0] + i) * points + cell[1] + j for i, j in corners])
    cost = (x[0] ** 2 + 0.1 * x[1] ** 2 + 0.1 * u**2) / 2
    return Tables(_matrix(weights, successors, points**2), -cost.reshape(-1, GRID_ACTIONS))


def grid_solver(points: int = GRID_POINTS) -> DP:
    grid = [(-math.pi, math.pi, points), (-10, 10, points)]
    solver: DP = codegen.load(read_model("pendulum")).dp(grid, GRID_ACTIONS, tolerance=ERROR)
    return solver


def table_anew(solver: DP) -> Callable[[], Array]:
    """A parameter that moves by a rounding error has each call start from nothing."""
    calls = count()

    def solve() -> Array:
        solver.parameters["damping"] = 0.1 + next(calls) % 2 * 1e-16
        return -solver.table().value.ravel()

    return solve


def best_peer(tables: Tables) -> tuple[int, Callable[[], Array]]:
    """QuantEcon at its fastest k. Its result is within half its epsilon."""
    process = tables.quantecon()

    def solve(k: int) -> Array:
        value: Array = process.solve("mpi", epsilon=2 * ERROR, max_iter=100_000, k=k).v
        return value

    solve(20)  # Numba compiles
    times: dict[int, float] = {}
    for ks in (EVALUATIONS[7:], EVALUATIONS[6::-1]):
        for k in ks:
            times |= measure.fastest({k: partial(solve, k)}, 0, 1, is_serial=True)
            if times[k] > 1.5 * min(times.values()):
                break
    close = {k: partial(solve, k) for k in sorted(times, key=times.__getitem__)[:3]}
    times = measure.fastest(close, 0, 2, is_serial=True)
    best = min(times, key=times.__getitem__)
    return best, close[best]


def race() -> None:
    rows, gains = [], {}
    for name, tables in {"random": random_process(), "grid": grid_process()}.items():
        mdp, (k, peer) = tables.ours(), best_peer(tables)
        calls = {"QuantEcon": peer}
        calls["`MDP`"] = partial(_values, mdp)
        if name == "grid":
            calls["`lib.dp`"] = table_anew(grid_solver())
        exact = tables.quantecon().solve("mpi", epsilon=1e-9, max_iter=100_000).v
        errors = {way: float(np.abs(call() - exact).max()) for way, call in calls.items()}
        if max(errors.values()) > ERROR:
            sys.exit(f"{name}: the values are off by {errors}.")
        times = measure.fastest(calls, seconds=3, is_serial=True)
        for way, seconds in times.items():
            gain = times["QuantEcon"] / seconds
            label = f"{way}, k = {k}" if way == "QuantEcon" else way
            figures = measure.duration(seconds), f"{errors[way]:.0e}", measure.ratio(gain)
            rows.append([name, label, *figures])
            gains[name, way] = gain
    measure.table("To an error of 1e-6", ["Problem", "Solver", "Time", "Error", "Speed"], rows)
    for (name, way), gain in gains.items():
        if way != "QuantEcon":
            measure.at_least(f"{name}: the speed of {way} over QuantEcon's", gain, TARGETS[name])


def _values(mdp: codegen.MDP) -> Array:
    return mdp.solve(ERROR).value


def _peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _sweep_costs(tables: Tables) -> tuple[int, float, float, float]:
    """The nonzeros; the seconds of a sweep over all of them, and of a solve; and the bytes."""
    size = _peak_bytes(lambda: tables.ours().solve(ERROR))
    mdp = tables.ours()
    calls = {"sweeps": partial(mdp.backward_induction, SWEEPS), "solve": partial(_values, mdp)}
    times = measure.fastest(calls, 1, 2, is_serial=True)  # type: ignore[arg-type]
    return tables.transitions.nnz, times["sweeps"] / SWEEPS, times["solve"], size


def scaling() -> None:
    rows, growths = [], []
    makers = {"random": random_process, "grid": grid_process}
    sizes = {
        "random": (RANDOM_STATES, 10 * RANDOM_STATES),
        "grid": (GRID_POINTS, round(GRID_POINTS * 10**0.5)),
    }
    for name, make in makers.items():
        shares = []
        for nonzeros, sweep, solve, size in map(_sweep_costs, map(make, sizes[name])):
            shares.append(np.array([sweep, size]) / nonzeros)
            times = map(measure.duration, (solve, sweep, sweep / nonzeros))
            rows.append([name, f"{nonzeros:,}", *times, measure.figure(size / nonzeros)])
        growths.append((name, shares[1] / shares[0]))
    header = ["Problem", "Nonzeros", "Solve", "Sweep", "Sweep per nonzero", "Bytes per nonzero"]
    measure.table("Ten times the size", header, rows)
    for name, (time, memory) in growths:
        measure.at_most(f"{name}: the growth of a sweep's time per nonzero", time, 2)
        measure.at_most(f"{name}: the growth of memory per nonzero", memory, 1.1)


PARTS = {"race": race, "scaling": scaling}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks dp", description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    print(measure.versions("quantecon", "numba", "scipy"))
    for part in [only] if only else PARTS:
        PARTS[part]()
