"""The keywords of a Model, from the matrices of a linear-quadratic problem."""

from __future__ import annotations

from typing import Any

import casadi as ca
import numpy as np

from codegen import arrays, limits
from codegen.arrays import Array
from codegen.model.front_end import check_count


def linear_keywords(A: Any, B: Any, Q: Any, R: Any, S: Any, Qf: Any) -> dict[str, Any]:
    nx = _shape(A, "A")[0]
    check_count(nx, "states", limits.MAX_STATES)
    nu = max(1, int(np.prod(_shape(B, "B"))) // nx)
    check_count(nu, "controls", limits.MAX_CONTROLS)
    A, B = _shaped(A, nx, nx, "A"), _shaped(B, nx, nu, "B")
    S = _shaped(S, nx, nu, "S") if _numbers(S, "S").any() else np.zeros((nx, nu))
    Q, R = _triangle(Q, nx, "Q"), _triangle(R, nu, "R")
    Qf = Q if Qf is None else _triangle(Qf, nx, "Qf")
    # Each takes a product and a sum.
    count = sum(map(np.count_nonzero, (A, B, Q, R, S, Qf)))
    if count > (limit := limits.MAX_MODEL_OPERATIONS // 2):
        raise ValueError(
            f"the matrices have {count:,} nonzero entries, counting one triangle of Q, R and Qf; "
            f"the limit is {limit:,}. Reduce the order, or choose coordinates that make the "
            "matrices sparse."
        )

    x, u = ca.SX.sym("x", nx), ca.SX.sym("u", nu)
    A, B, Q, R, S, Qf = (ca.sparsify(ca.DM(matrix)) for matrix in (A, B, Q, R, S, Qf))
    return {
        "states": x,
        "controls": u,
        "next_state": A @ x + B @ u,
        "stage_cost": ca.dot(x, Q @ x) + ca.dot(u, R @ u) + ca.dot(x, S @ u),
        "terminal_cost": ca.dot(x, Qf @ x),
    }


def _shape(value: Any, name: str) -> tuple[int, ...]:
    """Without making a large sparse matrix dense."""
    return tuple((value if hasattr(value, "shape") else _numbers(value, name)).shape or (1,))


def _numbers(value: Any, name: str) -> Array:
    dense = value.toarray() if hasattr(value, "toarray") else value
    return arrays.finite(arrays.numbers(dense, name), name)


def _shaped(value: Any, rows: int, columns: int, name: str) -> Array:
    matrix = _numbers(value, name)
    is_flat_vector = matrix.ndim < 2 and matrix.size == rows * columns and 1 in (rows, columns)
    if matrix.shape != (rows, columns) and not is_flat_vector:
        raise ValueError(f"{name} must have shape {(rows, columns)}, not {matrix.shape}.")
    return matrix.reshape(rows, columns)


def _triangle(weight: Any, size: int, name: str) -> Array:
    """The L with xᵀLx = ½xᵀWx, which takes half of W's operations."""
    matrix = _numbers(weight, name)
    is_diagonal = matrix.shape in ((), (size,))
    W = _shaped(np.eye(size) * matrix if is_diagonal else matrix, size, size, name)
    return np.tril(W + W.T - np.diag(W.diagonal())) / 2
