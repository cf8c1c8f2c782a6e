"""Declared parameters, checked and described."""

from __future__ import annotations

import os
from typing import Any

import casadi as ca
import numpy as np

from codegen import arrays
from codegen.description import ParameterInfo
from codegen.errors import ModelError
from codegen.limits import MAX_FREE_PARAMETERS, MAX_PARAMETERS
from codegen.model.declarations import Parameter
from codegen.model.front_end import FrontEnd, check_count, entries


def declare_parameters(
    front_end: FrontEnd, declared: Any, horizon: int
) -> tuple[list[ParameterInfo], list[ca.SX]]:
    infos: list[ParameterInfo] = []
    symbols = []
    for parameter in entries(declared):
        if not isinstance(parameter, Parameter):
            raise ModelError(
                f"parameters holds {parameter!s:.80}. Write each as Parameter(symbol, default)."
            )
        symbols.append(front_end.declare(parameter.symbol, "a Parameter", MAX_PARAMETERS))
        info = _describe(parameter, symbols[-1], horizon)
        if any(info.name == other.name for other in infos):
            raise ModelError(f"two parameters are called '{info.name}'. Give one a name=.")
        infos.append(info)
        check_count(sum(info.size for info in infos), "parameters", MAX_PARAMETERS)
    if free := sum(info.size for info in infos if info.bounds):
        check_count(free, "free parameters", MAX_FREE_PARAMETERS)
    return infos, symbols


def default_values(infos: list[ParameterInfo]) -> ca.DM:
    """`Problem.p` at the first stage, with every default."""
    shared = [info.default for info in infos if not info.per_stage]
    per_stage = [info.default[0] for info in infos if info.per_stage]
    return ca.DM(np.concatenate([*shared, *per_stage, [0, 0]]))


def _describe(parameter: Parameter, symbols: ca.SX, horizon: int) -> ParameterInfo:
    size = symbols.numel()
    name = str(parameter.name or _common_name([str(symbol) for symbol in ca.vertsplit(symbols)]))
    what = f"the default of '{name}'"
    if parameter.per_stage:
        default = arrays.rows(parameter.default, (horizon + 1, horizon), size, what)
        default = default[:1] if (default == default[0]).all() else default
    else:
        default = arrays.vector(parameter.default, size, what, broadcast=True)
    if np.isnan(default).any():
        raise ModelError(f"{what} is NaN.")
    bounds = _bounds(parameter, name, default)
    return ParameterInfo(name, size, default.tolist(), bool(parameter.per_stage), bounds)


def _common_name(names: list[str]) -> str:
    """`goal` for goal_0, goal_1 or goal_x, goal_y or goal[0, 0], goal[1, 0]."""
    if len(names) == 1:
        return names[0]
    stem = os.path.commonprefix(names).split("[")[0].rstrip("_{")  # noqa: RUF071
    if not stem:
        raise ModelError(f"the parameter vector ({', '.join(names)}) needs a name=.")
    return stem


def _bounds(parameter: Parameter, name: str, default: arrays.Array) -> list[list[float]] | None:
    if not parameter.free:
        if parameter.bounds is not None:
            raise ModelError(f"'{name}' has bounds but is not optimised. Add free=True.")
        return None
    if parameter.per_stage:
        raise ModelError(f"'{name}' is both free and per stage: that is a control.")
    given = (None, None) if parameter.bounds is None else parameter.bounds
    what = f"the bounds of '{name}'"
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
        raise ModelError(f"{what} must be a pair (low, high).")
    low, high = (
        arrays.vector(absent if side is None else side, len(default), what, broadcast=True)
        for side, absent in zip(given, (-np.inf, np.inf), strict=True)
    )
    if not ((low <= default) & (default <= high) & np.isfinite(default)).all():
        raise ModelError(
            f"the default of '{name}' is where the solver starts, so it must be finite and lie "
            f"between the bounds {low} and {high}, but is {default}."
        )
    return [low.tolist(), high.tolist()]
