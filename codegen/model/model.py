"""The model as users write it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from codegen.errors import ModelError, unknown_name
from codegen.interrupts import keeping_ctrl_c
from codegen.model.assemble import assemble
from codegen.model.linear import linear_keywords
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

    def __new__(cls, *unnamed: Any, **keywords: Any) -> Self:
        if unnamed:
            raise ModelError("Model takes keywords only, as in Model(states=..., controls=...).")
        known = [keyword.name for keyword in fields(cls) if keyword.init]
        if unknown := keywords.keys() - known:
            raise ModelError(f"Model: {unknown_name('keyword', min(unknown), known)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        try:
            with keeping_ctrl_c():
                object.__setattr__(self, "problem", assemble(self))
        except (ValueError, OverflowError) as error:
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
        try:
            with keeping_ctrl_c():
                made = linear_keywords(A, B, Q, R, S, Qf)
        except ValueError as error:
            raise ModelError(f"Model.linear: {error}") from None
        if taken := made.keys() & keywords.keys():
            raise ModelError(
                f"Model.linear makes {min(taken)} itself. To give your own, use Model."
            )
        return cls(**made, **keywords)
