"""iLQR, which needs no defects and so keeps one stage's expansion at a time."""

from __future__ import annotations

import math

from codegen.derive.code import ModelCode
from codegen.derive.recipes import RECIPES
from codegen.embedded.parts import Core, Request
from codegen.embedded.solvers import default_tolerance, reference
from codegen.emit.literals import literal
from codegen.library import Library
from codegen.model.problem import Problem

_TOLERANCES = ("tolerance", "constraint_tolerance")
# A real-time iteration has a deadline, and the next call goes on where a short search gave up.
_REAL_TIME_TRIALS = 2


def core(library: Library, problem: Problem, request: Request, name: str = "ilqr") -> Core:
    asked = reference(library, name, request)().options
    is_real_time = asked["max_iterations"] == 1
    fixed = {"hessian": asked["hessian"], "reuse_gains": False}
    # "auto" turns to exact Hessians only after some iterations, and their code is the largest.
    if asked["hessian"] == "auto" and (is_real_time or request.optimize == "size"):
        fixed["hessian"] = "gauss-newton"
    if is_real_time:
        fixed["line_search_steps"] = asked["line_search_steps"] or _REAL_TIME_TRIALS
    for option in _TOLERANCES:
        fixed[option] = asked[option] or default_tolerance(option, request.precision)
    make = reference(library, name, request, **fixed)
    solver = make()
    variants = [
        reference(library, name, request, **fixed | {key: fixed[key] * by for key in _TOLERANCES})
        for by in (0.1, 3)
    ]

    recipes = {"auto": "trajectory", "gauss-newton": "expansion", "exact": "expansion_exact"}
    has_own_states = fixed["hessian"] == "auto"
    code = RECIPES[recipes[fixed["hessian"]]](
        problem if has_own_states else problem.with_free_states(), request.precision
    )
    values = {"hessian": "HESSIAN_" + fixed["hessian"].upper().replace("-", "_")}
    for option, value in solver.settings().items():
        if option.endswith("tolerance"):
            values[option] = literal(value, request.precision)
        elif option in ("intervals", "line_search_steps"):
            values[option] = str(value)
    chosen = {key: value for key, value in solver.options.items() if value not in (None, math.inf)}
    return Core(
        title="iLQR" if name == "ilqr" else "GNMS",
        reference=make,
        code=code | ModelCode({"HORIZON": solver.horizon, "MULTIPLE_SHOOTING": name != "ilqr"}),
        includes=["trajectory/solver.h"],
        setup=[f"s->options.{option} = {value}" for option, value in values.items()],
        variants=variants,
        desktop_call=f"lib.{name}({', '.join(f'{k}={v!r}' for k, v in chosen.items())})",
        # An error in u shows in the cost only as its square, and where rounding hides a step's
        # gain, the runtime stops at up to 100 times its tolerance.
        control_slack=0 if is_real_time else math.sqrt(100 * fixed["tolerance"]),
        template="planner" if name == "ilqr" else "gnms",
    )
