"""How a problem of the collection is stated, and how it becomes a `Model`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from codegen import Model, Parameter
from codegen.arrays import Array

t, T = ca.SX.sym("t"), ca.SX.sym("T")  # the time, and a free duration
Range = tuple[float, ca.SX, float]  # an expression between two limits


class Free(NamedTuple):
    guess: float
    low: float
    high: float = inf


class Plan(NamedTuple):
    x: Array
    u: Array
    duration: float


@dataclass(frozen=True)
class Problem:
    """An ode under RK4, over equal stages."""

    states: Sequence[ca.SX]
    controls: Sequence[ca.SX]
    ode: Sequence[Any]
    x0: Sequence[float]
    duration: float | Free
    horizon: int = 100
    substeps: int = 1
    running_cost: Any = 0
    stage_cost: Any = 0
    terminal_cost: Any = 0
    u_min: Any = -inf
    u_max: Any = inf
    x_min: Any = -inf
    x_max: Any = inf
    goal: Sequence[float | None] = ()  # None leaves a final state free
    path: Sequence[Range] = ()
    terminal: Sequence[Range] = ()
    u_guess: Any = 0
    x_guess: Any = None

    @property
    def guess(self) -> Plan:
        """States that the source does not guess stay at the start."""
        x, u = (
            np.empty((self.horizon + 1, len(self.x0))),
            np.empty((self.horizon, len(self.controls))),
        )
        x[:], u[:] = self.x0 if self.x_guess is None else self.x_guess, self.u_guess
        x[0] = self.x0
        return Plan(x, u, self.duration.guess if isinstance(self.duration, Free) else self.duration)

    def model(self) -> Model:
        free = self.duration if isinstance(self.duration, Free) else None
        goal = [
            (at, x, at) for x, at in zip(self.states, self.goal, strict=False) if at is not None
        ]
        names = "running_cost", "stage_cost", "terminal_cost"
        costs = {name: getattr(self, name) for name in names}
        return Model(
            states=ca.vertcat(*self.states),
            controls=ca.vertcat(*self.controls),
            parameters=[Parameter(T, free.guess, free=True, bounds=free[1:])] if free else [],
            time=t,
            ode=ca.vertcat(*self.ode),
            dt=(T if free else self.guess.duration) / self.horizon,
            horizon=self.horizon,
            substeps=self.substeps,
            u_min=self.u_min,
            u_max=self.u_max,
            x_min=self.x_min,
            x_max=self.x_max,
            constraints=_relations(self.path),
            terminal_constraints=_relations([*goal, *self.terminal]),
            x0=self.x0,
            u_guess=self.guess.u,
            **{name: cost for name, cost in costs.items() if not ca.SX(cost).is_zero()},
        )


class Entry(NamedTuple):
    make: Callable[[], Problem]
    best: float


COLLECTION: dict[str, Entry] = {}


def best_known(cost: float) -> Callable[[Callable[[], Problem]], Callable[[], Problem]]:
    def enter(make: Callable[[], Problem]) -> Callable[[], Problem]:
        COLLECTION[make.__name__] = Entry(make, cost)
        return make

    return enter


def symbols(names: str) -> list[ca.SX]:
    return list(map(ca.SX.sym, names.split()))


def line(*corners: Sequence[float], knots: int = 101) -> Array:
    """A row for each knot, along the polygon through the corners."""
    where = np.linspace(0, len(corners) - 1, knots)
    return np.array([np.interp(where, range(len(corners)), c) for c in np.transpose(corners)]).T


def squares(values: Sequence[Any], centre: Any = 0) -> Any:
    return ca.sumsqr(ca.vertcat(*values) - ca.DM(centre))


def _relations(ranges: Sequence[Range]) -> list[ca.SX]:
    found = []
    for low, value, high in ranges:
        sides = [value >= low] * (low > -inf) + [value <= high] * (high < inf)
        found += [value == low] if low == high else sides
    return found
