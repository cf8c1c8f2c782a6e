"""Policy iteration: evaluate, act greedily on Q, and stop when the policy stands."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from codegen.mdp import compiled
from codegen.mdp.linear import policy_value
from codegen.mdp.process import EPSILON, Estimate, Indices, Process, largest

Check = Callable[[Process], None]


def rounds(
    process: Process, policy: Indices, watcher: compiled.Watcher, check: Check | None = None
) -> Iterator[Estimate]:
    """Each policy in turn, with its value. `check` sees its chain before that is solved."""
    seen: set[int] = set()
    # Rounding could lead round in a circle.
    while (key := hash(policy.astype(np.int32).tobytes())) not in seen:
        seen.add(key)
        chain = process.following(policy)
        if check:
            check(chain)
        value = policy_value(chain)
        (least, _), (greedy,) = compiled.induct(process, 1, value)
        gain = chain.q(value) - least
        is_better = gain > 2 * (process.width + 4) * EPSILON * largest(value)
        watcher(1, largest(gain), int(is_better.sum()))
        yield Estimate(value, policy, math.inf, len(seen))
        policy = np.where(is_better, greedy, policy)


def iterate(
    process: Process,
    policy: Indices,
    most_rounds: int,
    watcher: compiled.Watcher,
    check: Check | None = None,
) -> Estimate:
    """The last round. Its `error_bound` is left to be found."""
    for found in rounds(process, policy, watcher, check):
        if found.iterations >= most_rounds:
            break
    return found
