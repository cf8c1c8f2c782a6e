"""What a solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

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


class Duals:
    """What iLQR and GNMS find beside a plan. For a batch, each has a leading axis of items."""

    __slots__ = ()
    _duals: Array | str  # as runtime/desktop/duals.h lays them out, or why there are none
    x: Array

    @property
    def costates(self) -> Array:
        """(N + 1, nx). Row 0 is the slope of the optimal cost in the start."""
        return self._parts()[1].reshape(self.x.shape)

    @property
    def multipliers(self) -> Array:
        """(N + 1, relations), with a column for each of the library's `constraints`."""
        found = self._parts()[2]
        return found.reshape(*self.x.shape[:-1], found.shape[-1] // self.x.shape[-2])

    @property
    def residual(self) -> Any:
        """The scaled KKT error, as a share of the cost. `converged` rests on it."""
        found = self._parts()[0][..., 0]
        return found if found.ndim else float(found)

    def _parts(self) -> list[Array]:
        duals = getattr(self, "_duals", "This plan was not made by a solver, so it has no duals.")
        if isinstance(duals, str):
            raise AttributeError(duals)
        knots, nx = self.x.shape[-2:]
        relations = int(np.nanmax(duals[..., 1], initial=0))
        return np.split(duals, np.cumsum([3, knots * nx, knots * relations]), axis=-1)


class _WithDuals(Duals):
    """They stay out of a plan's fields, which every solver has."""

    __slots__ = ("_duals",)


@dataclass(slots=True, eq=False)
class Solution(_WithDuals):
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
