"""The controls before a start, as users give them: a row for each stage, the latest last."""

from __future__ import annotations

from typing import Any

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.description import Description


def read_previous(about: Description, given: Any) -> Array:
    """As many rows as the model looks back. One stands for all, and of more, the last count."""
    if given is not None and not about.depth:
        raise ValueError(
            f"{about.name} has no du_min, du_max or codegen.previous, so previous= has no effect."
        )
    given = arrays.by_label(given, about.controls, "previous")
    table = arrays.numbers(about.u_guess[0] if given is None else given, "previous")
    if table.ndim == 1 and about.nu == 1:
        table = table[:, None]
    if table.ndim == 2 and table.shape[1] == about.nu and len(table) > about.depth:
        table = table[len(table) - about.depth :]
    return arrays.finite(arrays.rows(table, (about.depth,), about.nu, "previous"), "previous")


def as_states(about: Description, given: Any) -> Array:
    """What the C has after the user's states."""
    return read_previous(about, given).ravel()[about.memory_places]


def for_batch(about: Description, given: Any, count: int) -> Array:
    """The same for each item. `given` is for all, or has a leading axis of items."""
    given = arrays.by_label(given, about.controls, "previous")
    table = None if given is None else arrays.numbers(given, "previous")
    shapes = [(count, about.nu), (count,) * (about.nu == 1) or None]
    if table is None or not (table.ndim == 3 or table.shape in shapes):
        return np.tile(as_states(about, table), (count, 1))
    if table.ndim < 3 and count == about.depth > 1:
        raise ValueError(
            f"previous has {count} rows, which could be the stages or the items. Give it the shape "
            f"{(1, count, about.nu)} for a row per stage, or {(count, 1, about.nu)} for one per "
            "item."
        )
    if len(table) not in (1, count):
        raise ValueError(f"previous has {len(table)} items, but x0s has {count}.")
    found = np.array([as_states(about, item) for item in table])
    return np.broadcast_to(found.reshape(len(table), len(about.memory)), (count, len(about.memory)))


def last_rows(applied: Array, about: Description) -> Array | None:
    """The `previous` that follows these controls. The first stands for all before it."""
    rows = np.maximum(np.arange(len(applied) - about.depth, len(applied)), 0)
    return applied[rows] if about.depth else None
