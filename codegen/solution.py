"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from codegen.arrays import Array


class Status(StrEnum):
    """Why a solver stopped. The order is that of runtime/status.h."""

    CONVERGED = "converged"
    MAX_ITERATIONS = "max_iterations"
    TIME_LIMIT = "time_limit"
    STALLED = "stalled"
    CONSTRAINT_VIOLATED = "constraint_violated"
    INFEASIBLE = "infeasible"
    BAD_STATE = "bad_state"
    BAD_BOUNDS = "bad_bounds"
    NOT_FINITE = "not_finite"
    DERIVATIVE_NOT_FINITE = "derivative_not_finite"
    NOT_CONVEX = "not_convex"
    RUNNING = "running"


STATUSES = tuple(Status)  # by their numbers in C


class Duals(NamedTuple):
    residual: Array
    costates: Array
    multipliers: Array

    @classmethod
    def of(cls, duals: Array | str, x: Array) -> Duals:
        """Those of one plan, or of a batch."""
        if isinstance(duals, str):
            raise AttributeError(duals)
        *batch, knots, nx = x.shape
        relations = int(np.nanmax(duals[..., 1], initial=0))
        ends = np.cumsum([3, knots * nx, knots * relations])
        head, costates, multipliers, _ = np.split(duals, ends, axis=-1)
        return cls(
            head[..., 0], costates.reshape(x.shape), multipliers.reshape(*batch, knots, relations)
        )


@dataclass(slots=True, eq=False)
class Solution:
    """A plan, with the feedback law `u[k] + K[k] @ (x - x[k])` about it."""

    x: Array  # (N + 1, nx)
    u: Array  # (N, nu)
    K: Array  # (N, nu, nx)
    cost: float
    iterations: int
    violation: float  # the largest defect or constraint violation
    status: Status
    converged: bool
    solve_time: float  # seconds
    parameters: dict[str, float | Array]  # the free parameters, as optimised
    _duals: Array | str  # as runtime/desktop/duals.h lays them out, or why there are none

    @property
    def costates(self) -> Array:
        """(N + 1, nx). Row 0 is the slope of the optimal cost in the start."""
        return Duals.of(self._duals, self.x).costates

    @property
    def multipliers(self) -> Array:
        """(N + 1, relations), with a column for each of the library's `constraints`."""
        return Duals.of(self._duals, self.x).multipliers

    @property
    def residual(self) -> float:
        """The scaled KKT error, as a share of the cost. `converged` rests on it."""
        return float(Duals.of(self._duals, self.x).residual)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.status}, cost={self.cost:.10g}, "
            f"iterations={self.iterations}, violation={self.violation:.2g}, N={len(self.u)})"
        )
