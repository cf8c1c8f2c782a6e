"""The generated code that each compiled program needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import casadi as ca

from codegen.derive.calculus import differentiable
from codegen.derive.code import ModelCode, Routine
from codegen.derive.derivatives import first_order, second_order
from codegen.derive.values import is_looped, values
from codegen.model.problem import Problem

# Curvature takes about three times the operations of the first-order expansion. Past this many of
# those, hessian="auto" stays with Gauss-Newton, which compiles sooner and iterates faster.
_AUTO_CURVATURE_LIMIT = 1500


def _expansion(problem: Problem, precision: str, hessian: str) -> ModelCode:
    smooth = differentiable(problem, precision)
    code = first_order(smooth, is_looped(problem))
    size = sum(routine.operations for routine in code.routines)
    is_cheap = size <= _AUTO_CURVATURE_LIMIT and not is_looped(problem)
    if hessian == "exact" or (hessian == "auto" and is_cheap):
        code |= second_order(smooth, is_looped(problem))
    return values(problem, precision) | code


def _trajectory(problem: Problem, precision: str, hessian: str) -> ModelCode:
    return _expansion(problem.with_free_states(), precision, hessian)


def _values(problem: Problem, precision: str) -> ModelCode:
    limits = ca.vertcat(problem.x_min, problem.x_max)
    outputs = {"x_bounds": problem.at_time(limits), "dt": problem.dt}
    comment = "The lower and upper state bounds, and the duration of a stage."
    routine = Routine("model_limits", comment, outputs, {"p": problem.p})
    return values(problem, precision) | ModelCode(routines=[routine])


RECIPES: dict[str, Callable[[Problem, str], ModelCode]] = {
    "values": _values,
    "expansion": partial(_expansion, hessian="gauss-newton"),
    "expansion_exact": partial(_expansion, hessian="exact"),
    "trajectory": partial(_trajectory, hessian="auto"),
    "trajectory_exact": partial(_trajectory, hessian="exact"),
    "lqr": partial(_expansion, hessian="gauss-newton"),
    "mppi": values,
    "dp": values,
}
