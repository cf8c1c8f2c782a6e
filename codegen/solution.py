"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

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

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.status}, cost={self.cost:.10g}, "
            f"iterations={self.iterations}, violation={self.violation:.2g}, N={len(self.u)})"
        )
