"""Tables of measured values, as functions that a model can use."""

from __future__ import annotations

import sys
from typing import Any

import casadi as ca
import numpy as np

from codegen import arrays
from codegen.errors import ModelError
from codegen.model.curve import Curve, fit


def lookup(x: Any, knots: Any, values: Any, kind: str = "linear", periodic: bool = False) -> Any:
    """The table's value at `x`: a sympy or CasADi expression, a number, or a vector of them.

    `kind` is "linear" or "cubic", a not-a-knot spline. Outside the knots the end value holds. With
    `periodic`, the table repeats instead, and its last value must equal its first.
    """
    try:
        return _apply(fit(knots, values, kind, periodic), x)
    except ValueError as error:
        raise ModelError(f"lookup: {error}") from None


def _apply(curve: Curve, x: Any) -> Any:
    if isinstance(x, ca.SX | ca.MX):
        entries = [curve(entry) for entry in ca.vertsplit(ca.vec(x))]
        return ca.vertcat(type(x)(0, 1), *entries).reshape(x.shape)
    if isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object):
        return [_apply(curve, entry) for entry in x]
    # sympy is slow to import, and x can only come from it if someone has done so.
    if (sympy := sys.modules.get("sympy")) and isinstance(x, sympy.Expr | sympy.MatrixBase):
        from codegen.model.sympy_lookup import function_of

        function = function_of(curve)
        return x.applyfunc(function) if x.is_Matrix else function(x)
    found = curve(arrays.numbers(x, "x"))
    return found if np.ndim(found) else float(found)
