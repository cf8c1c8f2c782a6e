"""Checks on a solved table, before it is written out as C constants."""

from __future__ import annotations

import numpy as np

from codegen.arrays import Array
from codegen.limits import MAX_EXPORTED_VALUES


def check_count(count: int, what: str, advice: str) -> None:
    if count > MAX_EXPORTED_VALUES:
        raise ValueError(
            f"An export holds the values of {MAX_EXPORTED_VALUES:,} {what} at most, which is "
            f"4 MB of flash, and this one has {count:,}. {advice}"
        )


def check_range(values: Array, precision: str) -> None:
    # With room for the difference of two.
    if (largest := np.abs(values).max()) > float(np.finfo(precision).max) / 4:
        raise ValueError(
            f"The values reach {largest:.2g}, too much for {precision}. Scale the costs down, or "
            "use --precision float64."
        )
