"""iLQR, which needs no defects and so keeps one stage's expansion at a time."""

from __future__ import annotations

import math
from functools import partial

import casadi as ca
import numpy as np

from codegen.arrays import Array
from codegen.derive.code import ModelCode
from codegen.derive.recipes import RECIPES
from codegen.embedded.parts import Core, Request
from codegen.embedded.solvers import default_tolerance, reference
from codegen.emit.literals import literal
from codegen.library import Library
from codegen.model.problem import Problem
from codegen.solvers.base import Solver
from codegen.solvers.evaluation import Evaluator
from codegen.solvers.parameters import for_horizon

_TOLERANCES = ("tolerance", "constraint_tolerance")
# A real-time iteration has a deadline, and the next call goes on where a short search gave up.
_REAL_TIME_TRIALS = 2
# Mostly more than one, since the first expands about the guess, which is often 0.
_PROBE_ITERATIONS = (1, 2, 2, 4)
# Somewhat less than the growth at which runtime/trajectory/start.h gives up a guess's rollout.
_RUNAWAY = {"float32": 5e3, "float64": 5e5}


def core(library: Library, problem: Problem, request: Request, name: str = "ilqr") -> Core:
    asked = reference(library, name, request)().options
    is_real_time = asked["max_iterations"] == 1
    fixed = {"hessian": asked["hessian"], "as_exported": True}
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
    sizes = {
        "HORIZON": solver.horizon,
        "MULTIPLE_SHOOTING": name != "ilqr",
        "MAX_ITERATIONS": asked["max_iterations"],
    }
    return Core(
        title="iLQR" if name == "ilqr" else "GNMS",
        reference=make,
        code=code | ModelCode(sizes),
        includes=["trajectory/solver.h"],
        setup=[f"s->options.{option} = {value}" for option, value in values.items()],
        variants=variants,
        probe_iterations=_PROBE_ITERATIONS if _every_control_costs(problem) else (),
        starts_otherwise=partial(_runs_away, name, request.precision),
        desktop_call=f"lib.{name}({', '.join(f'{k}={v!r}' for k, v in chosen.items())})",
        # An error in u shows in the cost only as its square, and where rounding hides a step's
        # gain, the runtime stops at up to 100 times its tolerance.
        control_slack=0 if is_real_time else math.sqrt(100 * fixed["tolerance"]),
        template="planner" if name == "ilqr" else "gnms",
    )


def _every_control_costs(problem: Problem) -> bool:
    """Or else Quu is all but singular, and only a converged plan has one right value."""
    return all(ca.which_depends(problem.stage_cost + problem.running_cost, problem.u, 2, False))


def _runs_away(name: str, precision: str, solver: Solver, x: Array, t: float) -> bool:
    """Whether the guess's rollout does. The solver then starts otherwise, in float32 sooner."""
    if (name, precision) == ("gnms", "float64"):
        return False
    model, limit = Evaluator(solver.source), _RUNAWAY[precision] * max(1, np.abs(x).max())
    for u in for_horizon(np.array(solver.description.u_guess), solver.horizon):
        stage = model.values(x, u, solver.parameters, t)
        if ((inside := np.clip(u, stage.u_min, stage.u_max)) != u).any():
            stage = model.values(x, inside, solver.parameters, t)
        x, t = stage.f, t + float(stage.dt)
        if not np.isfinite(stage.l):
            return True
    return not np.abs(x).max() <= limit
