"""A problem of the collection as a nonlinear program for IPOPT and Fatrop, which also judges plans.

It shares no code with codegen. A free duration is a further state, as Fatrop needs it.
"""

from __future__ import annotations

from time import process_time
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from benchmarks.collection.statement import Free, Plan, Problem, T, t
from codegen.arrays import Array

FEASIBLE = 1e-6  # a violation, over the size of its quantity
OPTIMAL = 1e-5  # a share of the cost
_LEAST_SIZE = 0.1
_IPOPT = {"print_level": 0, "sb": "yes", "max_cpu_time": 15.0}
_PUSHES = "bound_push", "bound_frac", "slack_bound_push", "slack_bound_frac"
_METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "ipopt": ("ipopt", _IPOPT),
    "fatrop": ("fatrop", {"print_level": 0}),
    # It stays near its start, and solves tightly.
    "referee": (
        "ipopt",
        _IPOPT
        | {"tol": 1e-10, "bound_relax_factor": 1e-10, "mu_init": 1e-9, "max_iter": 300}
        | {"bound_mult_init_method": "mu-based"}
        | dict.fromkeys(_PUSHES, 1e-8),
    ),
}


class Run(NamedTuple):
    plan: Plan
    converged: bool
    iterations: int
    seconds: float  # a peer's are without its function evaluations


class Program:
    def __init__(self, problem: Problem) -> None:
        self.problem, self._is_free = problem, isinstance(problem.duration, Free)
        N, nx, nu = problem.horizon, len(problem.states), len(problem.controls)
        self._nx, self._width = nx, nx + self._is_free + nu
        scaled, unit = ca.SX.sym("w", (N + 1) * self._width - nu), ca.SX.sym("unit", self._width)
        table = ca.reshape(ca.vertcat(scaled, ca.SX.zeros(nu)), self._width, N + 1)
        table *= ca.repmat(unit, 1, N + 1)
        step, ranges = self._step(), [*problem.path, *problem.terminal]
        arguments = [ca.vertcat(*problem.states), ca.vertcat(*problem.controls), t, T]
        last = [ca.SX(problem.terminal_cost), ca.vertcat(*(value for _, value, _ in ranges))]
        at_knot = ca.Function("at_knot", arguments, last)
        is_mixed = [ca.depends_on(value, arguments[1]) for _, value, _ in problem.path]

        cost, rows = 0, []  # a row is its limits, its value, and the quantity that it is of
        for k in range(N + 1):
            duration = table[nx, k] if self._is_free else problem.guess.duration
            at = table[:nx, k], table[-nu:, k], duration * k / N, duration
            final_cost, values = at_knot(*at)
            after, stage_cost = step(*at)
            cost += stage_cost if k < N else final_cost
            for i in range(self._width - nu if k < N else 0):
                gap = table[i, k + 1] - (after[i] if i < nx else duration)
                rows.append((0.0, 0.0, gap / unit[i], i))
            for i, (low, _, high) in enumerate(ranges):
                if k == N if i >= len(is_mixed) else k < N if is_mixed[i] else k > 0:
                    rows.append((low, high, values[i], self._width + i))
        self._low, self._high, self._quantity = (np.array([r[i] for r in rows]) for i in (0, 1, 3))
        g, weight = ca.vertcat(*(row[2] for row in rows)), ca.SX.sym("weight")
        self._program = {"x": scaled, "p": ca.vertcat(unit, weight), "f": weight * cost, "g": g}
        self._values = ca.Function("values", [scaled, unit], [cost, g])
        self._solvers: dict[str, ca.Function] = {}

    def solve(self, method: str, guess: Plan) -> Run:
        """The referee works in units that make the guess and its cost about 1."""
        unit, weight = np.ones(self._width), 1.0
        if method == "referee":
            unit, weight = self._sizes(guess), 1 / max(abs(self.measure(guess)[0]), 1e-12)
        start, (low, high) = self._packed(*guess), self._bounds()
        units, solver = np.resize(unit, len(start)), self._solver(method)
        limits = {"lbx": low / units, "ubx": high / units, "lbg": self._low, "ubg": self._high}
        began = process_time()
        found = solver(x0=start / units, p=[*unit, weight], **limits)
        seconds, stats = process_time() - began, solver.stats()
        seconds -= sum(value for key, value in stats.items() if key.startswith("t_proc_nlp"))
        table = np.resize(found["x"].full().ravel() * units, (len(guess.x), self._width))
        duration = table[0, self._nx] if self._is_free else guess.duration
        plan = Plan(table[:, : self._nx], table[:-1, self._nx + self._is_free :], duration)
        return Run(plan, stats["success"], stats.get("iter_count", 0), seconds)

    def measure(self, plan: Plan) -> tuple[float, float]:
        """The cost, and the largest violation over the size of its quantity."""
        w, (low, high), sizes = self._packed(*plan), self._bounds(), self._sizes(plan)
        cost, g = (value.full().ravel() for value in self._values(w, 1))
        if not np.isfinite([*cost, *g, *w]).all():
            return np.inf, np.inf
        size = np.ones(max(self._quantity.max() + 1, self._width))
        np.maximum.at(size, self._quantity, abs(g))
        size[: self._width] = sizes
        rows = np.maximum(self._low - g, g - self._high) / size[self._quantity]
        bounds = np.maximum(low - w, w - high) / np.resize(sizes, len(w))
        return float(cost[0]), max(rows.max(), bounds.max(), 0)

    def verdict(self, run: Run, best: float) -> str:
        if not run.converged:
            return "failed"
        cost, violation = self.measure(run.plan)
        if violation > FEASIBLE:
            return "wrongly converged"
        if cost - best <= OPTIMAL * abs(best):
            return "solved"
        polished, violation = self.measure(self.solve("referee", run.plan).plan)
        is_beaten = violation <= FEASIBLE and cost - polished > OPTIMAL * abs(cost)
        return "wrongly converged" if is_beaten else "other optimum"

    def _step(self) -> ca.Function:
        problem = self.problem
        x, u = ca.vertcat(*problem.states), ca.vertcat(*problem.controls)
        rate = ca.Function("rate", [x, u, t, T], [ca.vertcat(*problem.ode, problem.running_cost)])
        y, h = ca.vertcat(x, problem.stage_cost), T / problem.horizon / problem.substeps
        for substep in range(problem.substeps):
            slope, total = 0, 0
            for node, weight in ((0, 1), (0.5, 2), (0.5, 2), (1, 1)):
                slope = rate((y + node * h * slope)[:-1], u, t + (substep + node) * h, T)
                total += weight * slope
            y += h / 6 * total
        return ca.Function("step", [x, u, t, T], [y[:-1], y[-1]])

    def _solver(self, method: str) -> ca.Function:
        if method not in self._solvers:
            plugin, own = _METHODS[method]
            options: dict[str, Any] = {plugin: own, "print_time": False, "record_time": True}
            options |= {"show_eval_warnings": False, "calc_lam_p": False}
            if plugin == "fatrop":
                is_equality = (self._low == self._high).tolist()
                options |= {"structure_detection": "auto", "equality": is_equality}
            else:
                options["no_nlp_grad"] = True
            self._solvers[method] = ca.nlpsol(method, plugin, self._program, options)
        return self._solvers[method]

    def _packed(self, x: Any, u: Any, duration: float) -> Array:
        table, nu = np.zeros((self.problem.horizon + 1, self._width)), len(self.problem.controls)
        table[:, self._nx] = duration
        table[:, : self._nx], table[:-1, -nu:] = x, u
        return table.ravel()[:-nu]

    def _bounds(self) -> tuple[Array, Array]:
        problem, found = self.problem, []
        durations = problem.duration[1:] if isinstance(problem.duration, Free) else (0, 0)
        limits = (problem.x_min, problem.u_min), (problem.x_max, problem.u_max)
        for (x_limit, u_limit), duration in zip(limits, durations, strict=True):
            x = np.full((problem.horizon + 1, self._nx), x_limit, float)
            x[0] = problem.x0
            for i, at in enumerate(problem.goal):
                x[-1, i] = x[-1, i] if at is None else at
            found.append(self._packed(x, u_limit, duration))
        return found[0], found[1]

    def _sizes(self, plan: Plan) -> Array:
        x, u = (np.maximum(abs(values).max(axis=0), _LEAST_SIZE) for values in plan[:2])
        return np.hstack([x, [plan.duration] * self._is_free, u])
