"""The infinite-horizon LQR law, from SciPy's Riccati solver, checked to be the stabilising one."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from codegen.arrays import Array
from codegen.description import Description
from codegen.errors import ModelError
from codegen.solvers.evaluation import Expansion


def stationary_law(
    e: Expansion, x: Array, about: Description, precision: str
) -> tuple[Array, Array, Array]:
    """(k, K, Vxx) for the expansion `e` about the equilibrium x."""
    slack = 1e-9 if precision == "float64" else 1e-5
    blocks = (e.f, e.A, e.B, e.lx, e.lu, e.lxx, e.lux, e.luu)
    if not all(np.isfinite(block).all() for block in blocks):
        raise ModelError(f"{about.name}: the model or a derivative is not finite at x_ref, u_ref.")
    drift = np.abs(e.f - x) / (1 + np.abs(x))
    if drift.max() > 10 * slack:
        worst = int(drift.argmax())
        raise ValueError(
            f"{about.name}: an infinite horizon needs x_ref, u_ref to be an equilibrium, but "
            f"'{about.states[worst]}' moves by {e.f[worst] - x[worst]:.3g} in one stage."
        )
    _require_stabilisable(e, about, slack, rank_tolerance=1e-11)

    try:
        Vxx = scipy.linalg.solve_discrete_are(e.A, e.B, e.lxx, e.luu, s=e.lux.T)
        Quu = scipy.linalg.cho_factor(e.luu + e.B.T @ Vxx @ e.B)
        K = -scipy.linalg.cho_solve(Quu, e.lux + e.B.T @ Vxx @ e.A)
        closed = e.A + e.B @ K
        residual = e.lxx + e.lux.T @ K + e.A.T @ Vxx @ closed - Vxx
        is_solution = (
            np.abs(residual).max() <= 1e-6 * np.abs(Vxx).max() + 1e-14 * np.abs(e.luu).max()
        )
        is_stabilising = is_solution and np.abs(np.linalg.eigvals(closed)).max() < 1 - slack
    except (np.linalg.LinAlgError, ValueError):
        is_stabilising = False
    if not is_stabilising:
        # A repeated eigenvalue is inexact, and hides an uncontrollable mode from the strict test.
        _require_stabilisable(e, about, 1e-6, rank_tolerance=1e-7)
        raise ModelError(
            f"{about.name}: the Riccati equation has no stabilising solution. The cost must be "
            "convex, and weigh every mode that does not decay by itself. Or use a finite horizon."
        )
    Vx = np.linalg.solve(np.eye(len(x)) - closed.T, e.lx + K.T @ e.lu)
    return -scipy.linalg.cho_solve(Quu, e.lu + e.B.T @ Vx), K, np.asarray(Vxx, np.float64)


def _require_stabilisable(
    e: Expansion, about: Description, slack: float, rank_tolerance: float
) -> None:
    """Hautus's test: the controls must reach each mode that does not decay."""
    # Balanced, so that the states' and controls' units do not decide the rank.
    A, (scale, _) = scipy.linalg.matrix_balance(e.A, permute=False, separate=True)
    B = e.B / scale[:, None]
    B = B / np.maximum(np.linalg.norm(B, axis=0), np.finfo(float).tiny)
    for eigenvalue in np.unique(np.linalg.eigvals(A)):
        if abs(eigenvalue) < 1 - slack:
            continue
        modes, sizes, _ = np.linalg.svd(np.hstack([A - eigenvalue * np.eye(len(A)), B]))
        if sizes[-1] <= rank_tolerance * sizes[0]:
            shares = np.abs(modes[:, -1])
            names = [f"'{about.states[i]}'" for i in np.flatnonzero(shares > 0.1 * shares.max())]
            shown = np.real_if_close(np.round(eigenvalue, 6))
            raise ModelError(
                f"{about.name}: the model is not stabilisable at this point: the mode along "
                f"{', '.join(names)} (eigenvalue {shown:.6g}) is "
                "uncontrollable and does not decay. A conserved quantity, such as a quaternion's "
                "length, is such a mode. Use a finite horizon."
            )
