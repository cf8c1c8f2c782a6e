"""The infinite-horizon LQR law, from SciPy's Riccati solver, checked to be the stabilising one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.linalg

from codegen.arrays import Array
from codegen.description import Description
from codegen.errors import ModelError
from codegen.solvers.evaluation import Expansion

# A mode decays if its eigenvalue lies this far inside the unit circle.
_MARGIN = 1e-9
# How far an equilibrium may move in a stage. Users find theirs in the library's precision.
_DRIFT = {"float64": 1e-8, "float32": 1e-4}


class _System(NamedTuple):
    """The expansion in the states `scale * x`."""

    scale: Array
    A: Array
    B: Array
    lx: Array
    lu: Array
    lxx: Array
    lux: Array
    luu: Array

    @classmethod
    def of(cls, e: Expansion, scale: Array) -> _System:
        rows = scale[:, None]
        costs = e.lx / scale, e.lu, e.lxx / rows / scale, e.lux / scale, e.luu
        return cls(scale, rows * e.A / scale, rows * e.B, *costs)


def stationary_law(
    e: Expansion, x: Array, about: Description, precision: str
) -> tuple[Array, Array, Array]:
    """(k, K, Vxx) for the float64 expansion `e` about the equilibrium x."""
    blocks = (e.f, e.A, e.B, e.lx, e.lu, e.lxx, e.lux, e.luu)
    if not all(np.isfinite(block).all() for block in blocks):
        raise ModelError(f"{about.name}: the model or a derivative is not finite at x_ref, u_ref.")
    drift = np.abs(e.f - x) / (1 + np.abs(x))
    if drift.max() > _DRIFT[precision]:
        worst = int(drift.argmax())
        raise ValueError(
            f"{about.name}: an infinite horizon needs x_ref, u_ref to be an equilibrium, but "
            f"'{about.states[worst]}' moves by {e.f[worst] - x[worst]:.3g} in one stage."
        )

    # What passes for rounding depends on the states' units, so two sets of them get a try.
    systems = [_System.of(e, scale) for scale in (_cost_scale(e), np.ones(len(x)))]
    for system in systems:
        if not _stuck_mode(system, about, _MARGIN, 1e-11) and (law := _solve(system)):
            return law
    # A repeated eigenvalue is inexact, and hides an uncontrollable mode from the strict test.
    modes = [_stuck_mode(system, about, 1e-6, 1e-7) for system in systems]
    if all(modes):
        raise ModelError(
            f"{about.name}: the model is not stabilisable at this point: the mode along "
            f"{modes[-1]} is uncontrollable and does not decay. A conserved quantity, such as a "
            "quaternion's length, is such a mode. Use a finite horizon."
        )
    raise ModelError(
        f"{about.name}: the Riccati equation has no stabilising solution. The cost must be "
        "convex, and weigh every mode that does not decay by itself. Or use a finite horizon."
    )


def _cost_scale(e: Expansion) -> Array:
    """Units in which each state costs about 1: by its weight, or by that of a state it moves."""
    scale = np.sqrt(np.abs(e.lxx.diagonal()))
    for _ in range(np.count_nonzero(scale == 0)):
        scale = np.where(scale > 0, scale, (scale[:, None] * np.abs(e.A)).max(axis=0))
    # Powers of two round nothing.
    return np.ldexp(1.0, np.frexp(scale)[1])


def _solve(s: _System) -> tuple[Array, Array, Array] | None:
    """The law in the user's units, if it is a solution and stabilises."""
    try:
        Vxx = scipy.linalg.solve_discrete_are(s.A, s.B, s.lxx, s.luu, s=s.lux.T)
        Quu = scipy.linalg.cho_factor(s.luu + s.B.T @ Vxx @ s.B)
        K = -scipy.linalg.cho_solve(Quu, s.lux + s.B.T @ Vxx @ s.A)
        closed = s.A + s.B @ K
        radius = np.abs(np.linalg.eigvals(closed)).max()
    except (np.linalg.LinAlgError, ValueError):
        return None
    residual = s.lxx + s.lux.T @ K + s.A.T @ Vxx @ closed - Vxx
    rounding = 1e-6 * np.abs(Vxx).max() + 1e-14 * np.abs(s.luu).max()
    if not (np.abs(residual).max() <= rounding and radius < 1 - _MARGIN):
        return None
    Vx = np.linalg.solve(np.eye(len(closed)) - closed.T, s.lx + K.T @ s.lu)
    k = -scipy.linalg.cho_solve(Quu, s.lu + s.B.T @ Vx)
    return k, K * s.scale, Vxx * np.outer(s.scale, s.scale)


def _stuck_mode(s: _System, about: Description, margin: float, rank_tolerance: float) -> str | None:
    """Hautus's test: names a mode that does not decay, and that the controls do not reach."""
    A, (scale, _) = scipy.linalg.matrix_balance(s.A, permute=False, separate=True)
    B = s.B / scale[:, None]
    B = B / np.maximum(np.linalg.norm(B, axis=0), np.finfo(float).tiny)
    for eigenvalue in np.unique(np.linalg.eigvals(A)):
        if abs(eigenvalue) < 1 - margin:
            continue
        modes, sizes, _ = np.linalg.svd(np.hstack([A - eigenvalue * np.eye(len(A)), B]))
        if sizes[-1] <= rank_tolerance * sizes[0]:
            shares = np.abs(modes[:, -1])
            names = [f"'{about.states[i]}'" for i in np.flatnonzero(shares > 0.1 * shares.max())]
            shown = np.real_if_close(np.round(eigenvalue, 6))
            return f"{', '.join(names)} (eigenvalue {shown:.6g})"
    return None
