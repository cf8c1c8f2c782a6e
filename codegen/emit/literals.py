"""Numbers and users' text, as they may stand in C."""

from __future__ import annotations

import math
import re

import numpy as np


def literal(value: float, precision: str) -> str:
    """The shortest constant that reads back as `value`, rounded to the precision."""
    with np.errstate(over="ignore"):
        rounded = np.dtype(precision).type(value)
    if math.isnan(rounded):
        return "NOT_A_NUMBER"
    if math.isinf(rounded):
        return "INFINITE" if rounded > 0 else "-INFINITE"
    return str(rounded) + ("f" if precision == "float32" else "")


def comment_text(text: object) -> str:
    """Text that cannot end a comment, continue it on the next line, or form a trigraph."""
    printable = "".join(c if c.isprintable() else " " for c in str(text))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable).replace("\\", "")
