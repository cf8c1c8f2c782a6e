"""Users' numbers, as float64 arrays of a known shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def numbers(value: Any, what: str) -> Array:
    """A C-ordered float64 copy of `value`. A masked entry is missing, so it is NaN."""
    try:
        given = np.asarray(_unmasked(value))
        if given.dtype.kind not in "biufO" or (given.dtype.kind == "O" and None in given):
            raise TypeError
        return np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{what} must be real numbers, not {value!r:.80}.") from None


def _unmasked(value: Any) -> Any:
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}:
        return [_unmasked(item) for item in value]
    # The plain array is ruled out first, since NumPy imports np.ma on demand.
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    if is_subclass and np.ma.is_masked(value):
        return np.where(value.mask, np.nan, value.data)
    return value


def by_label(value: Any, names: Sequence[str], what: str) -> Any:
    """A pandas Series or DataFrame in the order of `names`, if it is labelled with any of them."""
    if not hasattr(value, "iloc"):
        return value
    labels = [str(label) for label in value.axes[-1]]
    if labels == list(names) or not set(labels) & set(names):
        return value.to_numpy()
    for name in names:
        if labels.count(name) != 1:
            amount = "more than one" if name in labels else "no"
            raise ValueError(f"{what} is read by its labels, but has {amount} '{name}'.")
    return value.iloc(axis=value.ndim - 1)[[labels.index(name) for name in names]].to_numpy()


def named(value: Any, names: Sequence[str], what: str) -> Array:
    """A number for each name."""
    return vector(by_label(value, names, what), len(names), what)


def named_rows(value: Any, counts: tuple[int, ...], names: Sequence[str], what: str) -> Array:
    return rows(by_label(value, names, what), counts, len(names), what)


def finite(array: Array, what: str) -> Array:
    if not np.isfinite(array).all():
        raise ValueError(f"{what} must be finite, but holds {array[~np.isfinite(array)][0]}.")
    return array


def vector(value: Any, size: int, what: str, *, broadcast: bool = False) -> Array:
    """`size` numbers, from a flat array, a row or a column; with `broadcast`, from one too."""
    array = numbers(value, what)
    if broadcast and array.ndim == 0:
        return np.full(size, array)
    if array.shape not in ((size,), (size, 1), (1, size)) and (array.ndim, size) != (0, 1):
        raise ValueError(f"{what} must have {_entries(size)}, but has shape {array.shape}.")
    return array.reshape(size)


def rows(value: Any, counts: tuple[int, ...], size: int, what: str) -> Array:
    """A row of `size` numbers per stage, for one of `counts` stages.

    One row stands for all. The result has `counts[0]` rows: a shorter table repeats its last.
    """
    array = numbers(value, what)
    if size == 1 and array.ndim == 1:
        array = array[:, None]
    if array.ndim == 2 and array.shape[1] == size and len(array) in counts:
        return array[np.minimum(np.arange(counts[0]), len(array) - 1)]
    if array.shape in ((), (size,), (size, 1), (1, size)):
        return np.broadcast_to(array.ravel(), (counts[0], size)).copy()
    shapes = " or ".join(str((count, size)) for count in counts)
    raise ValueError(
        f"{what} must have {_entries(size)}, or a row per stage with shape {shapes}, "
        f"but has shape {np.shape(value)}."
    )


def _entries(size: int) -> str:
    return "1 entry" if size == 1 else f"{size} entries"


def split(flat: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    """Views of consecutive parts of `flat`, with these shapes."""
    parts, start = [], 0
    for shape in shapes:
        end = start + math.prod(shape)
        parts.append(flat[start:end].reshape(shape))
        start = end
    return parts
