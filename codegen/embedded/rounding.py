"""How far rounding may take an export from float64's answer, judged from float64 alone."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from codegen.arrays import Array

# Relative: many roundings of a state, to find the branches that one of them could decide.
NOISE = {"float32": 2e-6, "float64": 1e-13}
# What float64 leaves of zero, as in a loop that starts at rest and stays there.
RESIDUE = 1e-12
_TINY = 1e-12
_SAMPLES = 4
_MARGIN = 8


class Rounding:
    def __init__(self, precision: str) -> None:
        self.precision, self._random = precision, np.random.default_rng(0)

    def rounded(self, values: Array | float) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(values, self.precision).astype(float)

    def disturbed(self, values: Array, count: int = _SAMPLES) -> list[Array]:
        return list(values * (1 + NOISE[self.precision] * self._noise(values, count)))

    def error(self, function: Callable[[Array], Array], at: Array, exact: Array) -> Array:
        """A generous bound on the rounding error in each result of a function.

        A tiny change in its argument makes every operation round anew, and a second difference
        leaves only that. Another type's error is larger than float64's as its epsilon is.
        """
        changes = _TINY * scale_of(np.atleast_2d(at)) * self._noise(at)
        bends = [function(at + change) + function(at - change) - 2 * exact for change in changes]
        ratio = float(np.finfo(self.precision).eps) / float(np.finfo(float).eps)
        return _MARGIN * ratio * np.abs(bends).max(axis=0)  # type: ignore[no-any-return]

    def _noise(self, like: Array, count: int = _SAMPLES) -> Array:
        return self._random.uniform(-1, 1, (count, *like.shape))


def scale_of(rows: Array) -> Array:
    """Each column's largest size. One that stays near zero is measured against the others."""
    sizes = np.abs(np.nan_to_num(rows, posinf=0, neginf=0)).max(axis=0)
    return np.maximum(sizes, 0.01 * sizes.max() if sizes.max() > RESIDUE else 1)  # type: ignore[no-any-return]
