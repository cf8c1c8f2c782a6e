"""Runge-Kutta methods: their coefficients, and explicit steps on the graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import casadi as ca
import numpy as np

from codegen.arrays import Array
from codegen.errors import ModelError
from codegen.limits import MAX_SUBSTEPS
from codegen.model.problem import Problem


@dataclass(frozen=True)
class Tableau:
    """Stage i takes its slope `nodes[i]` of the way through the step.

    An explicit method gets there along the slope before it, and an implicit one along the
    combination of all slopes in row i of `matrix`.
    """

    nodes: tuple[float, ...]
    weights: tuple[float, ...]
    matrix: Array | None = None

    @property
    def is_implicit(self) -> bool:
        return self.matrix is not None


def _collocation(*nodes: float) -> Tableau:
    """The method that integrates the polynomial through the slopes at `nodes`."""
    powers = np.arange(len(nodes))
    integrals = np.array([*nodes, 1])[:, None] ** (powers + 1) / (powers + 1)
    rows = np.linalg.solve(np.vander(nodes, increasing=True).T, integrals.T).T
    return Tableau(nodes, tuple(rows[-1].tolist()), rows[:-1])


TABLEAUS = {
    "euler": Tableau((0,), (1,)),
    "midpoint": Tableau((0, 1 / 2), (0, 1)),
    "rk4": Tableau((0, 1 / 2, 1 / 2, 1), (1 / 6, 1 / 3, 1 / 3, 1 / 6)),
    "radau": _collocation((4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1),
}


def explicit_step(
    slope: Callable[[Any, float], Any], x: Any, dt: Any, tableau: Tableau, substeps: int
) -> tuple[Any, list[tuple[Any, Any, float]]]:
    """Integrate `slope(x, fraction of the stage)` over dt.

    Returns the end state, and the quadrature rule as (weight, state, fraction) for each point.
    """
    h, points = dt / substeps, []
    for substep in range(substeps):
        start, rate = x, 0
        for node, weight in zip(tableau.nodes, tableau.weights, strict=True):
            point, fraction = start + (node * h) * rate, (substep + node) / substeps
            rate = slope(point, fraction)
            x = x + (weight * h) * rate
            points.append((weight * h, point, fraction))
    return x, points


# The gap between one step and two half steps, relative to their size, that counts as gross.
_GROSS_GAP = 0.2


def refuse_if_stiff(problem: Problem, p: ca.DM) -> None:
    """Compare the Jacobians of one RK4 step and of two half steps, at the default start."""
    description, fraction = problem.description, ca.SX.sym("fraction")
    rate = problem.at_time(problem.dynamics, fraction)
    ode = ca.Function("ode", [problem.x, problem.u, problem.p, fraction], [rate])
    dt = float(ca.Function("dt", [problem.p], [problem.dt])(p))
    u = np.array(description.u_guess[0])

    x = ca.MX.sym("x", description.nx)
    ends = [
        explicit_step(lambda at, when: ode(at, u, p, when), x, dt, TABLEAUS["rk4"], substeps)[0]
        for substeps in (1, 2)
    ]
    jacobians = ca.Function("jacobians", [x], [ca.jacobian(y, x) for y in (ode(x, u, p, 0), *ends)])
    continuous, whole, halves = (matrix.full() for matrix in jacobians(description.x0))
    if not np.isfinite(continuous).all():
        return  # a singular start, which the solver reports better

    def radius(matrix: Any) -> float:
        """Eigenvalues do not depend on the states' units, as a norm would."""
        return float(np.abs(np.linalg.eigvals(matrix)).max())

    if np.isfinite(whole).all() and np.isfinite(halves).all():
        is_gross = radius(whole - halves) > _GROSS_GAP * max(1, radius(halves))
    else:
        is_gross = radius(continuous) * dt > 1
    if is_gross:
        needed = max(2, int(np.ceil(radius(continuous) * dt)))
        fix = (
            f'Set substeps={needed} or more, or integrator="radau".'
            if needed <= MAX_SUBSTEPS
            else f'Set integrator="radau", since {MAX_SUBSTEPS:,} substeps would be too few.'
        )
        raise ModelError(
            f"one RK4 step of dt={dt:g} differs grossly from two half steps at the start, so the "
            f'model is too stiff for it. {fix} To keep the single step, set integrator="rk4".'
        )
