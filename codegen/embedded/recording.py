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

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.embedded.parts import Core, Request
from codegen.errors import SolveError
from codegen.solvers.base import Solver
from codegen.solvers.evaluation import Evaluator, Values

_REPLAYS = 8
_COLD_STARTS = 5
# Relative to each quantity's scale: the noise on the replays' states, and the least tolerance.
_NOISE = {"float32": 2e-6, "float64": 1e-13}
_TOLERANCE = {"float32": 1e-3, "float64": 1e-6}
_MODEL_TOLERANCE = {"float32": 2e-5, "float64": 1e-11}
# The tolerance grows by this many times the replays' spread. Past the widest, a step says nothing.
_SPREADS = 4
_WIDEST = 0.05


@dataclass(frozen=True)
class Step:
    is_cold: bool  # the solver starts afresh
    t: float
    x: Array
    u: Array
    cost: float
    next_x: Array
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


def record(core: Core, request: Request) -> Recording:
    solver = core.reference()
    calls = _closed_loop(solver, request)
    calls += [(True, t, x) for _, t, x in calls[1 :: len(calls) // _COLD_STARTS + 1]]
    states = np.array([x for _, _, x in calls])
    outputs, next_states = _replay(core, core.reference, calls, states)
    x_scale, scale = _scale(np.vstack([states, next_states])), _scale(outputs[:, :-1])
    scale = np.append(scale, _scale(outputs[:, -1:]))

    spread, model_spread = np.zeros_like(outputs), np.zeros(len(calls))
    random, model = np.random.default_rng(0), Evaluator(solver.source)

    def disturbed(values: Array) -> Array:
        return values * (1 + _NOISE[request.precision] * random.uniform(-1, 1, values.shape))

    for make in [*[core.reference] * _REPLAYS, *core.variants]:
        noisy = disturbed(states)
        other, _ = _replay(core, make, calls, noisy)
        spread = np.maximum(spread, np.abs(other - outputs) / scale)
        for k, (_, t, _) in enumerate(calls):
            u = outputs[k, :-1]
            exact = model.next_state(states[k], u, solver.parameters, t)
            moved = model.next_state(noisy[k], disturbed(u), solver.parameters, t)
            model_spread[k] = max(model_spread[k], (np.abs(moved - exact) / x_scale).max())

    least = _TOLERANCE[request.precision]
    tolerance = max(least, min(core.control_slack, _WIDEST / 2)) + _SPREADS * spread.max(axis=1)
    cost_tolerance = least + _SPREADS * spread[:, -1]
    is_unsettled = ~(tolerance <= _WIDEST)
    is_unsettled |= list(map(core.is_close_call, states, outputs[:, :-1]))
    tolerance[is_unsettled] = cost_tolerance[is_unsettled] = 0
    model_tolerance = _MODEL_TOLERANCE[request.precision] + _SPREADS * model_spread
    if _has_free_parameters(solver):  # the next state then follows the plan
        model_tolerance = tolerance
    tolerances = np.column_stack([tolerance, cost_tolerance, model_tolerance])
    steps = [
        Step(*call, u[:-1], u[-1], next_states[k], *tolerances[k])
        for k, (call, u) in enumerate(zip(calls, outputs, strict=True))
        if np.isfinite(u).all() and np.isfinite(next_states[k]).all()
    ]
    first_stage = model.values(states[0], steps[0].u, solver.parameters)
    return Recording(steps, x_scale, scale[:-1], scale[-1], first_stage)


_Call = tuple[bool, float, Array]


def _has_free_parameters(solver: Solver) -> bool:
    return solver.optimises_parameters and any(p.bounds for p in solver.description.parameters)


def _closed_loop(solver: Solver, request: Request) -> list[_Call]:
    """It ends early if the solver fails, or the state runs away."""
    about, model = solver.description, Evaluator(solver.source)
    start = about.x0 if request.x0 is None else request.x0
    x, t = arrays.finite(arrays.vector(start, about.nx, "x0"), "x0"), 0.0
    limit = 1e3 * (1 + np.abs(x).max())
    calls: list[_Call] = []
    while len(calls) < request.steps and (len(calls) < 2 or np.abs(x).max() <= limit):
        x = x.astype(request.precision).astype(float)
        try:
            u = solver.control(x, t=t)
        except SolveError as error:
            if calls:
                break
            raise SolveError(f"{error} The self-test needs a start that works: see --x0.") from None
        calls.append((not calls, t, x))
        stage = model.values(x, u, solver.planned_parameters, t)
        x, t = stage.f, t + float(stage.dt)
    return calls


def _replay(
    core: Core, make: Callable[[], Solver], calls: list[_Call], states: Array
) -> tuple[Array, Array]:
    """For each call the control and the cost, and the next state. A failure leaves NaN."""
    outputs: list[Array] = []
    next_states = []
    for (is_cold, t, _), x in zip(calls, states, strict=True):
        iterations = core.cold_iterations if is_cold and outputs else None
        if is_cold:
            solver = make()
        outputs.append(np.full(solver.description.nu + 1, np.nan))
        next_states.append(x)
        with suppress(SolveError):
            u = solver.control(x, iterations, t)
            plan = solver.solution if core.compares_cost else None
            outputs[-1] = np.append(u, plan.cost if plan else 0)
            next_states[-1] = Evaluator(solver.source).next_state(
                x, u, solver.planned_parameters, t
            )
    return np.array(outputs), np.array(next_states)


def _scale(rows: Array) -> Array:
    """Each column's largest size. One that stays near zero is measured against the others."""
    sizes = np.abs(np.nan_to_num(rows, posinf=0, neginf=0)).max(axis=0)
    return np.maximum(sizes, 0.01 * sizes.max() or 1)  # type: ignore[no-any-return]
