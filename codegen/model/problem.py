"""A model on one graph, checked, with no trace of its front end."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import casadi as ca

from codegen.description import Description
from codegen.model.graph import column
from codegen.model.mass import Mass


@dataclass(frozen=True)
class Constraint:
    """`excess <= 0`, or `excess == 0`. With a `price`, breaking it costs that much per unit."""

    excess: ca.SX
    is_equality: bool
    text: str
    price: ca.SX | None = None


@dataclass(frozen=True)
class Problem:
    description: Description
    x: ca.SX
    u: ca.SX
    parameters: list[ca.SX]  # in the description's order
    time: ca.SX
    stage: ca.SX  # k
    start_time: ca.SX
    dynamics: ca.SX  # the next state, or with an integrator the state's rate
    mass: Mass | None  # the equations that `dynamics` is the solution of, if any
    integrator: str | None
    substeps: int
    dt: ca.SX
    stage_cost: ca.SX
    running_cost: ca.SX
    terminal_cost: ca.SX
    u_min: ca.SX
    u_max: ca.SX
    x_min: ca.SX
    x_max: ca.SX
    control_constraints: list[Constraint]  # hold for k = 0..N-1
    state_constraints: list[Constraint]  # hold for k = 1..N
    terminal_constraints: list[Constraint]
    free_states: int = 0  # trailing states that stand for free parameters

    @cached_property
    def z(self) -> ca.SX:
        return ca.vertcat(self.x, self.u)

    def parameter_symbols(self, per_stage: bool) -> ca.SX:
        pairs = zip(self.description.parameters, self.parameters, strict=True)
        return column([symbols for info, symbols in pairs if info.per_stage == per_stage])

    @cached_property
    def p(self) -> ca.SX:
        """All that a stage depends on beside z, in the order of runtime/plan.h."""
        shared, per_stage = self.parameter_symbols(False), self.parameter_symbols(True)
        return ca.vertcat(shared, per_stage, self.start_time, self.stage)

    @property
    def constraints(self) -> list[Constraint]:
        return self.control_constraints + self.state_constraints + self.terminal_constraints

    def at_time(self, expression: ca.SX, fraction: ca.SX | float = 0) -> ca.SX:
        """`expression` at the given fraction of stage k."""
        now = self.start_time + (self.stage + fraction) * self.dt
        return ca.substitute(expression, self.time, now)

    def with_free_states(self) -> Problem:
        """Each free parameter as a constant state, whose start the solver chooses."""
        pairs = list(zip(self.description.parameters, self.parameters, strict=True))
        free = column([symbols for info, symbols in pairs if info.bounds])
        unbounded = ca.DM.inf(free.numel())
        return replace(
            self,
            x=ca.vertcat(self.x, free),
            x_min=ca.vertcat(self.x_min, -unbounded),
            x_max=ca.vertcat(self.x_max, unbounded),
            dynamics=ca.vertcat(self.dynamics, 0 * free if self.integrator else free),
            parameters=[ca.SX.sym("moved", i.size) if i.bounds else s for i, s in pairs],
            free_states=free.numel(),
        )
