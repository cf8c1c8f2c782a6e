"""The model as users write it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import casadi as ca
import numpy as np

from codegen import arrays
from codegen.errors import ModelError
from codegen.interrupts import keeping_ctrl_c
from codegen.model.assemble import assemble
from codegen.model.problem import Problem


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """An optimal-control problem in sympy or CasADi symbols. docs/model.md has each keyword.

    minimise  sum_k stage_cost + integral of running_cost + terminal_cost
    subject to the dynamics (`next_state` or `ode`), the bounds and the constraints.
    """

    states: Any = ()
    controls: Any = ()
    next_state: Any = None
    ode: Any = None
    mass_matrix: Any = None
    dt: Any = None
    integrator: str | None = None
    substeps: int | None = None
    horizon: int | None = None
    time: Any = None
    stage_cost: Any = 0
    running_cost: Any = 0
    terminal_cost: Any = 0
    parameters: Any = ()
    u_min: Any = None
    u_max: Any = None
    x_min: Any = None
    x_max: Any = None
    constraints: Any = ()
    terminal_constraints: Any = ()
    x0: Any = None
    u_guess: Any = None
    options: Mapping[str, Mapping[str, Any]] | None = None
    name: str | None = None
    problem: Problem = field(init=False)

    def __post_init__(self) -> None:
        try:
            with keeping_ctrl_c():
                object.__setattr__(self, "problem", assemble(self))
        except ValueError as error:
            raise ModelError(f"{self.name or 'Model'}: {error}") from None

    def __repr__(self) -> str:
        about = self.problem.description
        return f"Model({about.name!r}, states={about.states}, controls={about.controls})"

    @classmethod
    def linear(
        cls, A: Any, B: Any, Q: Any, R: Any, S: Any = 0, Qf: Any = None, **keywords: Any
    ) -> Model:
        """x' = A x + B u with cost ½xᵀQx + ½uᵀRu + xᵀSu, and ½xᵀQf x at the end (Qf = Q).

        A number or a vector for Q, R or Qf is the diagonal.
        """
        nx = len(np.atleast_2d(_matrix(A, "A")))
        nu = max(1, _matrix(B, "B").size // max(1, nx))
        x, u = ca.SX.sym("x", nx), ca.SX.sym("u", nu)
        A, B = _shaped(A, nx, nx, "A"), _shaped(B, nx, nu, "B")
        S = _shaped(S, nx, nu, "S") if _matrix(S, "S").any() else ca.DM(nx, nu)
        Qf = _weight(Q, nx, "Q") if Qf is None else _weight(Qf, nx, "Qf")
        Q, R = _weight(Q, nx, "Q"), _weight(R, nu, "R")
        return cls(
            states=x,
            controls=u,
            next_state=A @ x + B @ u,
            stage_cost=ca.dot(x, Q @ x) / 2 + ca.dot(u, R @ u) / 2 + ca.dot(x, S @ u),
            terminal_cost=ca.dot(x, Qf @ x) / 2,
            **keywords,
        )


def _matrix(value: Any, name: str) -> arrays.Array:
    try:
        dense = value.toarray() if hasattr(value, "toarray") else value
        return arrays.finite(arrays.numbers(dense, name), name)
    except ValueError as error:
        raise ModelError(f"Model.linear: {error}") from None


def _shaped(value: Any, rows: int, columns: int, name: str) -> ca.DM:
    matrix = _matrix(value, name)
    is_flat_vector = matrix.ndim < 2 and matrix.size == rows * columns and 1 in (rows, columns)
    if matrix.shape != (rows, columns) and not is_flat_vector:
        raise ModelError(
            f"Model.linear: {name} must have shape {(rows, columns)}, not {matrix.shape}."
        )
    return ca.sparsify(ca.DM(matrix.reshape(rows, columns)))


def _weight(value: Any, size: int, name: str) -> ca.DM:
    matrix = _matrix(value, name)
    is_diagonal = matrix.shape in ((), (size,))
    return _shaped(np.eye(size) * matrix if is_diagonal else matrix, size, size, name)
