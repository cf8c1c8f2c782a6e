"""The value of one policy, as the solution of (I - γ P) v = c."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from codegen.arrays import Array
from codegen.errors import SolveError
from codegen.mdp import compiled
from codegen.mdp.process import EPSILON, Matrix, Process, largest
from codegen.solution import Status

_REFINEMENTS = 8
# A chain that mixes well takes a few rounds of sweeps.
_TRIAL_ROUNDS = 30


class TooLong(SolveError):
    """The system is singular to working precision."""

    def __init__(self) -> None:
        super().__init__(
            "a policy looks so many steps ahead that float64 cannot tell its value. Use a lower "
            "discount."
        )


def policy_value(chain: Process) -> Array:
    """To about the last digit. The chain has a row per state, and at γ = 1 it is sure to end."""
    square = chain.transitions[:, :-1]
    if _would_fill_in(square):
        try:
            return _refined(chain, lambda cost: _by_sweeps(replace(chain, cost=cost)))
        except TooLong:
            pass
    try:
        factors = splu(sp.csc_array(sp.identity(chain.states) - chain.discount * square))
    except RuntimeError:
        raise TooLong from None
    return _refined(chain, factors.solve)


def _refined(chain: Process, solve: Callable[[Array], Array]) -> Array:
    value = solve(chain.cost)
    if not np.isfinite(value).all():
        raise SolveError(compiled.OVERFLOW)
    last_change = math.inf
    for _ in range(_REFINEMENTS):
        correction = solve(chain.shaped(value)[0].cost)
        value, change = value + correction, largest(correction)
        if not 4 * EPSILON * largest(value) < change < last_change / 2:
            break
        last_change = change
    if not change <= 1e-6 * largest(value):
        raise TooLong
    return value


def _by_sweeps(chain: Process) -> Array:
    tolerance = 1e-10 * largest(chain.cost)
    found, status = compiled.sweep(chain, tolerance, _TRIAL_ROUNDS, True, compiled.unwatched())
    if status is Status.RUNNING:
        raise TooLong
    return found.value


def _would_fill_in(square: Matrix) -> bool:
    """Factors of a large, tangled graph are dense, and would take hours. It mixes well, though."""
    states = square.shape[0]
    if states <= 1000:
        return False
    place = np.argsort(reverse_cuthill_mckee(square))
    entries = square.tocoo()
    bandwidth = np.abs(place[entries.row] - place[entries.col]).max(initial=0)
    return bool(bandwidth > 8 * math.sqrt(states))
