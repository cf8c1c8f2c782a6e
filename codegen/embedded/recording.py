"""A closed loop in float64, and how far from it a correct export may stray.

A solver branches: a line search may take a step that a rounding error would have it refuse, and
later plans then differ too. So the loop is replayed with states that are off by a few roundings,
and with tolerances that stop it sooner and later. What those replays disagree on is a property of
the problem, and no evidence about the export.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.embedded.parts import Core, Request
from codegen.embedded.rounding import NOISE, Rounding, scale_of
from codegen.errors import SolveError
from codegen.solvers.base import Solver
from codegen.solvers.evaluation import Evaluator, Values

_REPLAYS = 8
_COLD_STARTS = 5
# Relative to each quantity's scale.
_TOLERANCE = {"float32": 1e-3, "float64": 1e-6}
_MODEL_TOLERANCE = {"float32": 1e-6, "float64": 1e-11}
# The tolerance grows by this many times the replays' spread. Past the widest, a step says nothing.
_SPREADS = 4
_WIDEST = 0.05


@dataclass(frozen=True)
class Step:
    is_cold: bool  # the solver starts afresh
    iterations: int  # in place of the exported number, unless 0
    t: float
    x: Array
    u: Array
    cost: float
    next_x: Array
    may_fork: bool  # it improves an earlier plan and does not converge
    # These are relative to each quantity's scale, and 0 if it is not compared.
    tolerance: float  # of u
    cost_tolerance: float
    model_tolerance: float  # of next_x


@dataclass(frozen=True)
class Recording:
    steps: list[Step]
    x_scale: Array
    u_scale: Array
    cost_scale: float
    first_stage: Values
    noise: float


def record(core: Core, request: Request) -> Recording:
    solver, rounding = core.reference(), Rounding(request.precision)
    calls = _closed_loop(core, request, rounding)
    again = calls[1 :: len(calls) // _COLD_STARTS + 1]
    calls += [_Call(True, core.cold_iterations or 0, call.t, call.x) for call in again]
    states = np.array([call.x for call in calls])
    outputs, next_states, may_fork = _replay(core, core.reference, calls, states)
    x_scale, scale = scale_of(np.vstack([states, next_states])), scale_of(outputs[:, :-1])
    scale = np.append(scale, scale_of(outputs[:, -1:]))

    makers = [*[core.reference] * _REPLAYS, *core.variants]
    spread = np.zeros_like(outputs)
    for make, noisy in zip(makers, rounding.disturbed(states, len(makers)), strict=True):
        spread = np.maximum(spread, np.abs(_replay(core, make, calls, noisy)[0] - outputs) / scale)

    least = _TOLERANCE[request.precision]
    tolerance = max(least, min(core.control_slack, _WIDEST / 2)) + _SPREADS * spread.max(axis=1)
    cost_tolerance = least + _SPREADS * spread[:, -1]
    is_unsettled = ~(tolerance <= _WIDEST)
    is_unsettled |= list(map(core.is_close_call, states, outputs[:, :-1]))
    tolerance[is_unsettled] = cost_tolerance[is_unsettled] = 0

    steps = []
    for k, (call, output) in enumerate(zip(calls, outputs, strict=True)):
        if not (np.isfinite(output).all() and np.isfinite(next_states[k]).all()):
            continue
        u, cost = output[:-1], output[-1]
        if _has_free_parameters(solver):  # the next state then follows the plan
            model_tolerance = tolerance[k]
        else:
            model_tolerance = _model_tolerance(solver, call, u, x_scale, rounding)
        tolerances = tolerance[k], cost_tolerance[k], model_tolerance
        steps.append(Step(*call, u, cost, next_states[k], may_fork[k], *tolerances))
    first_stage = Evaluator(solver.source).values(states[0], steps[0].u, solver.parameters)
    return Recording(steps, x_scale, scale[:-1], scale[-1], first_stage, NOISE[request.precision])


def _model_tolerance(
    solver: Solver, call: _Call, u: Array, x_scale: Array, rounding: Rounding
) -> float:
    model, nx = Evaluator(solver.source), len(call.x)

    def next_state(point: Array) -> Array:
        return model.next_state(point[:nx], point[nx:-1], solver.parameters, point[-1])

    point = np.hstack([call.x, u, call.t])
    exact = next_state(point)
    # The model's constants are rounded too, which does about as much as noise on its arguments.
    spread = np.abs([next_state(noisy) - exact for noisy in rounding.disturbed(point)]).max(axis=0)
    error = ((spread / 2 + rounding.error(next_state, point, exact)) / x_scale).max()
    return float(_MODEL_TOLERANCE[rounding.precision] + error) if error <= _WIDEST else 0


class _Call(NamedTuple):
    is_cold: bool
    iterations: int
    t: float
    x: Array


def _has_free_parameters(solver: Solver) -> bool:
    return solver.optimises_parameters and any(p.bounds for p in solver.description.parameters)


def _closed_loop(core: Core, request: Request, rounding: Rounding) -> list[_Call]:
    """It ends early if the solver fails, or the state runs away."""
    solver = core.reference()
    about, model = solver.description, Evaluator(solver.source)
    start = about.x0 if request.x0 is None else request.x0
    x, t = arrays.finite(arrays.vector(start, about.nx, "x0"), "x0"), 0.0
    limit = 1e3 * (1 + np.abs(x).max())
    calls: list[_Call] = []
    while len(calls) < request.steps and (len(calls) < 2 or np.abs(x).max() <= limit):
        x, t = rounding.rounded(x), float(rounding.rounded(t))
        try:
            u = solver.control(x, None, t)
        except SolveError as error:
            if calls:
                break
            raise SolveError(f"{error} The self-test needs a start that works: see --x0.") from None
        calls.append(_Call(not calls, 0, t, x))
        stage = model.values(x, u, solver.planned_parameters, t)
        x, t = stage.f, t + float(stage.dt)
    return calls


def _replay(
    core: Core, make: Callable[[], Solver], calls: list[_Call], states: Array
) -> tuple[Array, Array, list[bool]]:
    """For each call the control and the cost, the next state, and whether it may fork.

    A failure leaves NaN.
    """
    outputs: list[Array] = []
    next_states, may_fork = [], []
    for (is_cold, iterations, t, _), x in zip(calls, states, strict=True):
        if is_cold:
            solver = make()
        outputs.append(np.full(solver.description.nu + 1, np.nan))
        next_states.append(x)
        may_fork.append(False)
        with suppress(SolveError):
            u = solver.control(x, iterations or None, t)
            plan = solver.solution if core.compares_cost else None
            outputs[-1] = np.append(u, plan.cost if plan else 0)
            may_fork[-1] = not (is_cold or plan is None or plan.converged)
            next_states[-1] = Evaluator(solver.source).next_state(
                x, u, solver.planned_parameters, t
            )
    return np.array(outputs), np.array(next_states), may_fork
