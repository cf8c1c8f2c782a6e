"""The value of one policy, as the solution of (I - γ P) v = c."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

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
_KRYLOV_STEPS = 3000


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
    fills_in = _would_fill_in(square)
    if fills_in:
        with suppress(TooLong):
            return _refined(chain, lambda cost: _by_sweeps(replace(chain, cost=cost)))
    system = sp.identity(chain.states) - chain.discount * square
    if fills_in:
        with suppress(TooLong):
            return _refined(chain, partial(_by_krylov, system))
    try:
        factors = splu(sp.csc_array(system))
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


def _by_krylov(system: Matrix, cost: Array) -> Array:
    """BiCGSTAB, for a chain that mixes well but for a few slow modes, as between clusters.

    SciPy's breaks down on sparse costs, and its threaded products crawl on busy cores.
    """
    scale, dot = largest(cost) or 1, partial(np.einsum, "i,i")
    value, residual = np.zeros_like(cost), cost / scale
    direction, shadow = residual, np.random.default_rng(0).normal(size=len(cost))
    with np.errstate(all="ignore"):
        for _ in range(_KRYLOV_STEPS):
            if largest(residual) <= 1e-8:
                return scale * value
            image = system @ direction
            along = dot(shadow, image)
            step = dot(shadow, residual) / along
            rest = residual - step * image
            rest_image = system @ rest
            damping = dot(rest_image, rest) / (dot(rest_image, rest_image) or 1)
            value += step * direction + damping * rest
            residual = rest - damping * rest_image
            kept = dot(shadow, residual) / along / damping
            direction = residual + kept * (direction - damping * image)
    raise TooLong


def _would_fill_in(square: Matrix) -> bool:
    """Factors of a large, tangled graph are dense, and would take hours."""
    states = square.shape[0]
    return bool(states > 1000 and bandwidth(square) > 8 * math.sqrt(states))


def bandwidth(square: Matrix) -> int:
    """How far a transition leads, once the states are in a good order."""
    place = np.argsort(reverse_cuthill_mckee(square))
    entries = square.tocoo()
    return int(np.abs(place[entries.row] - place[entries.col]).max(initial=0))
