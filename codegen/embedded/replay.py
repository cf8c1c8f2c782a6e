"""Give a board's logged inputs to the desktop's solver, to see the plans behind its controls."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from codegen.arrays import Array
from codegen.embedded.log import log_columns
from codegen.errors import SolveError
from codegen.logs import read_log
from codegen.solution import Solution
from codegen.solvers.base import Solver
from codegen.solvers.evaluation import Evaluator
from codegen.solvers.previous import last_rows


@dataclass(frozen=True, eq=False)
class Replay:
    """A row for each step of the log."""

    t: Array
    x: Array
    u: Array
    logged_u: Array  # NaN where the log has none
    cost: Array  # of the step's plan
    violation: Array
    failures: dict[int, str]
    plans: dict[int, Solution]  # of the steps that were asked for
    dt: float


class BoardLog:
    """Only the states must be there, and the time if the model uses it."""

    def __init__(self, path: Path, solver: Solver) -> None:
        self.path, self.solver, layout = path, solver, log_columns(solver)
        required = layout.groups["x"] + layout.groups.get("t", [])
        found = read_log(path, layout.all, required)
        self.steps = len(found[required[0]])
        missing = np.full(self.steps, np.nan)
        self.groups: dict[str, Array] = {}
        for group, columns in layout.groups.items():
            absent = [column.name for column in columns if column not in found]
            if absent and len(absent) < len(columns) and group != "u":
                raise ValueError(f"{path}: the header has no column for {absent[0]}.")
            if group == "u" or not absent:
                self.groups[group] = np.column_stack([found.get(c, missing) for c in columns])

    def replay(self, kept: range) -> Replay:
        solver, x, logged = self.solver, self.groups["x"], self.groups["u"]
        about = solver.description
        dt = float(
            Evaluator(solver.source).values(about.x0, about.u_guess[0], solver.parameters).dt
        )
        t, u = self._times(dt), np.empty_like(logged)
        cost, violation = np.full((2, self.steps), np.nan)
        applied = np.where(np.isfinite(logged), logged, np.nan)
        failures, plans = {}, {}
        for k in range(self.steps):
            try:
                self._set_up(k)
                iterations = self._given("max_iterations", k)
                u[k] = solver.control(
                    x[k],
                    None if iterations is None else max(int(iterations[0]), 1),
                    float(t[k]),
                    previous=self._previous(k, applied),
                )
            except SolveError as error:
                u[k], failures[k] = error.control, str(error)
            except ValueError as error:
                raise ValueError(f"{self.path}: step {k}: {error}") from None
            applied[k] = np.where(np.isnan(applied[k]), u[k], applied[k])
            if k not in failures and (plan := solver.solution):
                cost[k], violation[k] = plan.cost, plan.violation
                if k in kept:
                    plans[k] = plan
        return Replay(t, x, u, logged, cost, violation, failures, plans, dt)

    def _times(self, dt: float) -> Array:
        if "t" not in self.groups:
            return dt * np.arange(self.steps, dtype=float)
        t = self.groups["t"][:, 0]
        if "t_rest" not in self.groups:
            return t
        # The rest belongs to the board's own number, of which the log has only enough digits.
        t = t.astype(self.solver.source.precision).astype(float)
        return t + np.nan_to_num(self.groups["t_rest"][:, 0])

    def _given(self, group: str, k: int) -> Array | None:
        rows = self.groups.get(group)
        return None if rows is None or np.isnan(rows[k]).any() else rows[k]

    def _set_up(self, k: int) -> None:
        if (cold := self._given("cold", k)) is not None and cold[0]:
            self.solver.reset()
        for info in self.solver.description.parameters:
            if (values := self._given(group := f":{info.name}", k)) is None:
                continue
            if k == 0 or (values != self.groups[group][k - 1]).any():
                rows = values.reshape(-1, info.size)
                self.solver.parameters[info.name] = rows if info.per_stage else rows[0]

    def _previous(self, k: int, applied: Array) -> Array | None:
        about = self.solver.description
        if (given := self._given("previous", k)) is not None:
            return given.reshape(about.depth, about.nu)
        if k < about.depth or "cold" in self.groups:
            return None
        return last_rows(applied[:k], about)
