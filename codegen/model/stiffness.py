"""The check that the default integrator, one RK4 step, suits the model at its start."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from codegen.arrays import Array
from codegen.errors import ModelError
from codegen.limits import MAX_SUBSTEPS
from codegen.model.integrators import TABLEAUS, explicit_step
from codegen.model.problem import Problem

# The gap between one step and two half steps, relative to their size, that counts as gross.
_GROSS_GAP = 0.2


def refuse_if_stiff(problem: Problem, p: ca.DM) -> None:
    """Compare the Jacobians of one RK4 step and of two half steps, at the default start."""
    about, fraction = problem.description, ca.SX.sym("fraction")
    rate = problem.at_time(problem.dynamics, fraction)
    ode = ca.Function("ode", [problem.x, problem.u, problem.p, fraction], [rate])
    dt = float(ca.Function("dt", [problem.p], [problem.dt])(p))
    x, u = ca.MX.sym("x", problem.x.numel()), np.array(about.u_guess[0])
    x0 = np.array([*about.x0, *(u[control] for control, _ in about.memory)])
    slope = ca.Function("slope", [x], [ode(x, u, p, 0)])

    ends = _whole_and_halves(lambda at, when: ode(at, u, p, when), x, dt)
    exact = ca.Function("steps", [x], [ca.jacobian(end, x) for end in ends])
    steps = [matrix.full() for matrix in exact(x0)]
    with np.errstate(all="ignore"):
        J = _jacobian(slope, x0)
        if not np.isfinite(steps).all():
            # The start is singular or the step overflows, so the steps are taken on the linearised
            # model. Its stiffness may lie just ahead, as when a reaction has yet to begin.
            if _radius(J) * dt <= 1:
                J = _jacobian(slope, x0 + dt / 2 * slope(x0).full().ravel())
            steps = _whole_and_halves(lambda at, _: J @ at, np.eye(len(x0)), dt)
        whole, halves = steps
        is_finite = np.isfinite(steps).all()
        if is_finite and _radius(whole - halves) <= _GROSS_GAP * max(1, _radius(halves)):
            return

    needed = max(2, _radius(J) * dt)
    fix = (
        f'Set substeps={math.ceil(needed)} or more, or integrator="radau".'
        if needed <= MAX_SUBSTEPS
        else f'Set integrator="radau", since {MAX_SUBSTEPS:,} substeps would be too few.'
    )
    raise ModelError(
        f"one RK4 step of dt={dt:g} differs grossly from two half steps at the start, so the "
        f'model is too stiff for it. {fix} To keep the single step, set integrator="rk4".'
    )


def _whole_and_halves(slope: Callable[[Any, float], Any], x: Any, dt: float) -> list[Any]:
    return [explicit_step(slope, x, dt, TABLEAUS["rk4"], substeps)[0] for substeps in (1, 2)]


def _jacobian(slope: ca.Function, x: Array) -> Array:
    """Differences stand in for a 0/0, as in a norm at rest. An infinite entry counts as zero."""
    exact: Array = slope.jacobian()(x, 0).full()
    if np.isfinite(exact).all():
        return exact

    def differences(size: float) -> Array:
        h = size * (1 + np.abs(x))
        ahead, behind = (slope(x[:, None] + side * np.diag(h)).full() for side in (1, -1))
        return np.asarray((ahead - behind) / (2 * h))

    coarse, fine = differences(1e-6), differences(1e-7)
    settled = np.where(np.abs(coarse - fine) < 0.01 * np.abs(fine), fine, 0)
    return np.where(np.isfinite(exact), exact, settled)


def _radius(matrix: Array) -> float:
    """Eigenvalues do not depend on the states' units, as a norm would."""
    return float(np.abs(np.linalg.eigvals(matrix)).max())
