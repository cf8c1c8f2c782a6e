"""A solver's parameters, by the user's names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.description import Description, ParameterInfo
from codegen.errors import unknown_name


class Parameters(MutableMapping[str, Any]):
    """Assign to change one. A per-stage parameter reads back as a row for each of N + 1 knots."""

    def __init__(
        self,
        description: Description,
        horizon: int,
        on_change: Callable[[str, Array], None] | None = None,
    ) -> None:
        self._horizon, self._on_change = horizon, on_change
        self._slots: dict[str, tuple[ParameterInfo, slice]] = {}
        widths = {False: 0, True: 0}
        for info in description.parameters:
            start = widths[info.per_stage]
            widths[info.per_stage] += info.size
            self._slots[info.name] = info, slice(start, start + info.size)
        self.shared = np.zeros(widths[False])
        self.per_stage = np.zeros((horizon + 1, widths[True]))
        for info in description.parameters:
            default = np.array(info.default)
            self[info.name] = for_horizon(default, horizon + 1) if info.per_stage else default

    def __getitem__(self, name: str) -> Any:
        if name not in self._slots:
            raise UnknownParameter(unknown_name("parameter", name, self._slots))
        info, columns = self._slots[name]
        if not info.per_stage and info.size == 1:
            return float(self.shared[columns.start])
        # Read-only, so that an edit in place fails and is not silently lost.
        value = (self.per_stage[:, columns] if info.per_stage else self.shared[columns]).copy()
        value.flags.writeable = False
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._slots:
            raise UnknownParameter(unknown_name("parameter", name, self._slots))
        info, columns = self._slots[name]
        what = f"The parameter '{name}'"
        if info.per_stage:
            checked = arrays.rows(value, (self._horizon + 1, self._horizon), info.size, what)
        else:
            checked = arrays.vector(value, info.size, what, broadcast=True)
        if np.isnan(checked).any():
            raise ValueError(f"{what} must not be NaN.")
        if info.bounds and not ((info.bounds[0] <= checked) & (checked <= info.bounds[1])).all():
            raise ValueError(f"{what} must lie between {info.bounds[0]} and {info.bounds[1]}.")
        values = self.per_stage if info.per_stage else self.shared
        values[..., columns] = checked
        if self._on_change:
            self._on_change("stage_parameters" if info.per_stage else "parameters", values)

    def __delitem__(self, name: str) -> None:
        raise TypeError("A parameter can be changed, but not removed.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def __repr__(self) -> str:
        return repr(dict(self))


class UnknownParameter(KeyError, ValueError):
    """A bad argument, which a mapping must also report as a KeyError."""

    def __str__(self) -> str:
        return str(self.args[0])


def for_horizon(table: Array, count: int) -> Array:
    """A model's default rows for another horizon: cut short, or with the last one repeated."""
    return table[np.minimum(np.arange(count), len(table) - 1)]


def at_one_stage(description: Description, given: Mapping[str, Any] | None) -> Array:
    """The shared and then the per-stage values; of the latter, the first row."""
    values = Parameters(description, horizon=1)
    widths = {info.name: info.size for info in description.parameters if info.per_stage}
    for name, value in (given or {}).items():
        if name in widths:
            table = arrays.numbers(value, f"The parameter '{name}'")
            has_rows = table.shape[1:] == (widths[name],) or (table.ndim, widths[name]) == (1, 1)
            value = table[0] if has_rows and len(table) else table
        values[name] = value
    return np.concatenate([values.shared, values.per_stage[0]])
