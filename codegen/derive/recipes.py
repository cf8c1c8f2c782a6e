"""The generated code that each compiled program needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import casadi as ca

from codegen.derive import squares
from codegen.derive.calculus import differentiable
from codegen.derive.code import ModelCode, Routine
from codegen.derive.derivatives import first_order, second_order
from codegen.derive.trajectory import trajectory
from codegen.derive.values import is_looped, values
from codegen.model.problem import Problem


def _expansion(problem: Problem, precision: str, has_curvature: bool) -> ModelCode:
    parts = differentiable(problem, precision), is_looped(problem), squares.exact
    code = values(problem, precision) | first_order(*parts).code
    return code | second_order(*parts).code if has_curvature else code


def _values(problem: Problem, precision: str) -> ModelCode:
    limits = ca.vertcat(problem.x_min, problem.x_max)
    outputs = {"x_bounds": problem.at_time(limits), "dt": problem.dt}
    comment = "The lower and upper state bounds, and the duration of a stage."
    routine = Routine("model_limits", comment, outputs, {"p": problem.p})
    return values(problem, precision) | ModelCode(routines=[routine])


RECIPES: dict[str, Callable[[Problem, str], ModelCode]] = {
    "values": _values,
    "expansion": partial(_expansion, has_curvature=False),
    "expansion_exact": partial(_expansion, has_curvature=True),
    "trajectory": partial(trajectory, hessian="auto"),
    "trajectory_exact": partial(trajectory, hessian="exact"),
    "lqr": partial(_expansion, has_curvature=False),
    "mppi": values,
    "dp": values,
}
