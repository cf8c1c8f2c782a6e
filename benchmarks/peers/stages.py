"""A model as plain CasADi expressions, with none of our derivatives or integrators."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import casadi as ca
import numpy as np

from codegen import Model
from codegen.arrays import Array

_MOST_VIOLATION = 1e-6


class Outcome(NamedTuple):
    x: Array
    u: Array
    cost: float
    iterations: int
    converged: bool


@dataclass(frozen=True)
class Stages:
    """Minimise terminal(x_N) + sum cost(x_k, u_k), with x_{k+1} = step and path(x_{k+1}) <= 0."""

    x: ca.SX
    u: ca.SX
    step: ca.SX
    cost: ca.SX
    terminal: ca.SX
    path: ca.SX
    u_min: Array
    u_max: Array
    x0: Array
    u_guess: Array  # a row per stage

    @classmethod
    def of(cls, model: Model) -> Stages:
        """For a model with fixed parameters, no time, and one RK4 step a stage or none."""
        problem, about = model.problem, model.problem.description
        assert problem.integrator in (None, "rk4") and problem.substeps == 1
        assert problem.constraints == problem.state_constraints and not about.has_running_cost
        defaults = [ca.SX(ca.DM(info.default)) for info in about.parameters]

        def fixed(expression: ca.SX) -> ca.SX:
            return ca.substitute([expression], problem.parameters, defaults)[0]

        x, u, step = problem.x, problem.u, fixed(problem.dynamics)
        if problem.integrator:
            step = _rk4(ca.Function("ode", [x, u], [step]), x, u, float(fixed(problem.dt)))
        path = ca.vertcat(ca.SX(0, 1), *(row.excess for row in problem.constraints))
        low, high = (ca.evalf(fixed(u)).full().ravel() for u in (problem.u_min, problem.u_max))
        guess = np.broadcast_to(about.u_guess, (about.horizon, about.nu)).copy()
        costs = fixed(problem.stage_cost), fixed(problem.terminal_cost)
        return cls(x, u, step, *costs, fixed(path), low, high, np.array(about.x0), guess)

    @property
    def horizon(self) -> int:
        return len(self.u_guess)

    @cached_property
    def _along(self) -> ca.Function:
        outputs = [self.step, self.cost, ca.substitute(self.path, self.x, self.step)]
        return ca.Function("stage", [self.x, self.u], outputs).map(self.horizon)

    def roll_out(self, x0: Array) -> Array:
        """The states under the first guess."""
        step = ca.Function("step", [self.x, self.u], [self.step]).mapaccum(self.horizon)
        return np.vstack([x0, step(x0, self.u_guess.T).full().T])

    def judge(self, x: Array, u: Array, iterations: int, claims_success: bool) -> Outcome:
        """What a plan costs and whether it is feasible, whatever its solver says."""
        ends, costs, path = (each.full().T for each in self._along(x[:-1].T, u.T))
        cost = costs.sum() + float(ca.Function("end", [self.x], [self.terminal])(x[-1]))
        excesses = np.hstack([abs(ends - x[1:]), path, self.u_min - u, u - self.u_max])
        is_feasible = bool(excesses.max() <= _MOST_VIOLATION)
        return Outcome(x, u, float(cost), iterations, bool(claims_success) and is_feasible)


def _rk4(ode: ca.Function, x: ca.SX, u: ca.SX, dt: float) -> ca.SX:
    first = ode(x, u)
    second = ode(x + dt / 2 * first, u)
    third = ode(x + dt / 2 * second, u)
    fourth = ode(x + dt * third, u)
    return x + dt / 6 * (first + fourth + 2 * (second + third))
