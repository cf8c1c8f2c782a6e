"""One random walk through a process, under a policy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from codegen.arrays import Array
from codegen.mdp.process import Indices, Mask, Process


@dataclass(frozen=True, eq=False)
class Episode:
    """States and actions are indices. A transition that itself ends it leaves no last state."""

    states: Indices  # (steps + 1,) or (steps,)
    actions: Indices  # (steps,)
    rewards: Array  # (steps,) each action's mean reward, or its cost
    total: float  # their discounted sum, whose expectation over a whole episode is the value
    has_ended: bool


def walk(
    process: Process, policy: Indices, is_terminal: Mask, start: int, steps: int, seed: int
) -> tuple[Indices, Indices, bool]:
    """The states and the rows on the way, and whether the episode has ended."""
    matrix, random = process.transitions, np.random.default_rng(seed)
    states, rows = [start], list[int]()
    while len(rows) < steps and not is_terminal[states[-1]]:
        rows.append(policy[states[-1]])
        entries = slice(*matrix.indptr[rows[-1] : rows[-1] + 2])
        passed = np.searchsorted(matrix.data[entries].cumsum()[:-1], random.random(), "right")
        if (reached := matrix.indices[entries][passed]) == process.states:
            return np.array(states), np.array(rows), True
        states.append(reached)
    return np.array(states), np.array(rows, int), bool(is_terminal[states[-1]])
