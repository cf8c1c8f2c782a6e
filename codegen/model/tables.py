"""Reading an array of constants, as an operation on the graph.

SX has no such operation, so each read is a call to a small CasADi function that holds its array.
However long the array, that is a few nodes, and CasADi can still evaluate the expression.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from codegen.arrays import Array

_PICKS: dict[str, Callable[[ca.MX, ca.MX], ca.MX]] = {
    "segment": ca.low,
    "entry": lambda array, index: array[index],
    "corners": lambda array, x: ca.low(array, x) < 0,
}
OPERATIONS = set(_PICKS)
_PREFIX = "lookup"
# CasADi leaves garbage as the forward derivative of a call that has none. A floor makes it zero,
# and rounds nothing between this scale and its inverse. `graph.trace` drops all three again.
SCALE = 2.0**600
LARGEST = 1e120


def segment(knots: Array, x: Any) -> Any:
    """The i with knots[i] <= x < knots[i + 1], or the nearest."""
    return read(reader("segment", knots), x)


def entry(values: Array, index: Any) -> Any:
    """`values[index]`, for an index from `segment`."""
    if (values == values[0]).all():
        return float(values[0])
    return read(reader("entry", values), index)


def corners(knots: Array, jumps: Array, x: Any) -> Any:
    """Zero. Added to a table's value, it tells the solver where the slope jumps, and how far."""
    return read(reader("corners", np.append(knots, jumps)), x)


def read(function: ca.Function, argument: Any) -> Any:
    return ca.floor(function(argument)) * (1 / SCALE)


def operation(function: ca.Function) -> str:
    """What a call to `function` does: one of OPERATIONS, or just "call" if it is not ours."""
    name = function.name()
    return next((op for op in OPERATIONS if name.startswith(f"{_PREFIX}_{op}_")), "call")


def contents(function: ca.Function) -> list[float]:
    nodes = map(function.instruction_MX, range(function.n_instructions()))
    return list(
        next(node for node in nodes if node.is_constant() and node.numel() > 1).to_DM().nonzeros()
    )


def reader(op: str, array: Array) -> ca.Function:
    name = f"{_PREFIX}_{op}_{hashlib.sha256(array.tobytes()).hexdigest()[:16]}"
    argument, options = ca.MX.sym("argument"), {"never_inline": True, "is_diff_in": [False]}
    picked = _PICKS[op](ca.MX(ca.DM(array)), argument)
    return ca.Function(name, [argument], [SCALE * picked], options)
