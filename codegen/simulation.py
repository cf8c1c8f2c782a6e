"""The closed loop: a solver's `control` against a plant."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.errors import SolveError
from codegen.library import Library, load
from codegen.limits import MAX_SIMULATION_STEPS
from codegen.solvers import options
from codegen.solvers.base import Solver
from codegen.solvers.evaluation import Evaluator

Plant = Callable[[Array, Array, float], Any]


@dataclass(frozen=True, eq=False)
class Simulation:
    t: Array  # (steps + 1,)
    x: Array  # (steps + 1, nx)
    u: Array  # (steps, nu)
    cost: float  # the controller's stage costs along the loop, with no terminal cost
    step_times: Array  # (steps,) seconds in `control`
    failures: dict[int, str]  # the steps that fell back on the last good plan, and why


def simulate(
    solver: Solver,
    steps: int,
    x0: Any = None,
    plant: Any = None,
    *,
    iterations: int | None = None,
    t0: float = 0,
    before_step: Callable[[int, float, Array], None] | None = None,
) -> Simulation:
    """Run `solver.control` in a loop, from the solver's last plan if it has one.

    `plant` is a function `(x, u) -> next x`, or anything that `load` takes; by default it is the
    solver's own model. `before_step(step, t, x)` may change the solver's parameters.
    """
    about, model = solver.description, Evaluator(solver.source)
    steps = options.whole(1, MAX_SIMULATION_STEPS)(steps, "steps")
    advance = None if plant is None else _as_function(plant, solver)
    t, x = np.full(steps + 1, float(t0)), np.empty((steps + 1, about.nx))
    u, step_times = np.empty((steps, about.nu)), np.empty(steps)
    x[0] = arrays.finite(arrays.vector(about.x0 if x0 is None else x0, about.nx, "x0"), "x0")
    cost, failures = 0.0, {}

    for k in range(steps):
        now = float(t[k])
        if before_step:
            before_step(k, now, x[k].copy())
        started = time.perf_counter()
        try:
            u[k] = solver.control(x[k], iterations, now)
        except SolveError as error:
            u[k], failures[k] = error.control, str(error)
        step_times[k] = time.perf_counter() - started

        stage = model.values(x[k], u[k], solver.planned_parameters, now)
        reached = advance(x[k].copy(), u[k].copy(), now) if advance else stage.f
        x[k + 1] = arrays.vector(reached, about.nx, "The plant's next state")
        t[k + 1] = now + stage.dt
        if (counted := solver.wrapped(state := x[k])) is not state:
            stage = model.values(counted, u[k], solver.planned_parameters, now)
        cost += float(stage.l)
    return Simulation(t, x, u, cost, step_times, failures)


def _as_function(plant: Any, solver: Solver) -> Plant:
    if callable(plant):
        return lambda x, u, t: plant(x, u)
    library, about = plant if isinstance(plant, Library) else load(plant), solver.description
    if (library.nx, library.nu) != (about.nx, about.nu):
        raise ValueError(
            f"The plant has {library.nx} states and {library.nu} controls, but {about.name} has "
            f"{about.nx} and {about.nu}."
        )
    return lambda x, u, t: library.next_state(x, u, t=t)
