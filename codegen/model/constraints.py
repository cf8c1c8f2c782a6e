"""Relations and state bounds, sorted by the stages at which they hold."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import casadi as ca

from codegen.errors import ModelError
from codegen.model.declarations import Soft
from codegen.model.front_end import FrontEnd, Relation, entries
from codegen.model.graph import column, depends
from codegen.model.problem import Constraint

# Stands for a state bound that a parameter makes infinite, so that 0 * excess stays 0.
_FAR = 1e30


@dataclass
class Group:
    """Constraints that hold at the same stages, and the smooth cost of the soft ones."""

    rows: list[Constraint] = field(default_factory=list)
    cost: ca.SX = field(default_factory=lambda: ca.SX(0))

    def add_soft(self, relation: Relation, weight: ca.SX, linear: ca.SX) -> None:
        excess = relation.excess
        broken = excess if relation.is_equality else ca.if_else(excess > 0, excess, 0)
        self.cost = self.cost + weight * broken**2
        # The optimum tends to sit on the linear term's kink, which takes a multiplier to find.
        if not linear.is_zero():
            self.rows.append(Constraint(*relation, price=linear))


class Constraints:
    def __init__(self, front_end: FrontEnd, x: ca.SX, u: ca.SX, free: ca.SX) -> None:
        self._front_end, self._x, self._u = front_end, x, u
        self._unknowns = ca.vertcat(x, u, free)
        self.control, self.state, self.terminal = Group(), Group(), Group()

    def add(self, declared: Any, keyword: str) -> None:
        for index, entry in enumerate(entries(declared)):
            what = f"{keyword}[{index}]"
            written = entry.relation if isinstance(entry, Soft) else entry
            relations = [r for e in entries(written) for r in self._front_end.relations(e, what)]
            for row, relation in enumerate(relations):
                group = self._group(relation, keyword == "terminal_constraints")
                if isinstance(entry, Soft):
                    weight, linear = (
                        self._price(price, row, len(relations), what)
                        for price in (entry.weight, entry.linear)
                    )
                    group.add_soft(relation, weight, linear)
                else:
                    group.rows.append(Constraint(*relation))

    def add_state_bounds(self, low: ca.SX, high: ca.SX) -> None:
        for i, state in enumerate(ca.vertsplit(self._x)):
            for sign, bound, symbol in ((-1, low[i], ">="), (1, high[i], "<=")):
                if bound.is_constant() and math.isinf(float(bound)):
                    continue
                excess = sign * state - ca.fmin(sign * bound, _FAR)
                self.state.rows.append(Constraint(excess, False, f"{state} {symbol} {bound!s:.60}"))

    def _group(self, relation: Relation, is_terminal: bool) -> Group:
        if not depends(relation.excess, self._unknowns):
            raise ModelError(
                f"the constraint '{relation.text}' has no state or control, so no plan can "
                "change it."
            )
        has_control = depends(relation.excess, self._u)
        if is_terminal and has_control:
            raise ModelError(
                f"the terminal constraint '{relation.text}' uses a control, but there is none "
                "after the last stage. Move it to `constraints`."
            )
        return self.terminal if is_terminal else self.control if has_control else self.state

    def _price(self, given: Any, row: int, rows: int, what: str) -> ca.SX:
        prices = self._front_end.translate(given, f"the weight of {what}")
        if prices.numel() not in (1, rows):
            raise ModelError(f"{what} has {rows} relations but {prices.numel()} weights.")
        price = column([prices[row % prices.numel()]])
        is_number = price.is_constant()
        if depends(price, self._unknowns) or (is_number and not 0 <= float(price) < math.inf):
            raise ModelError(
                f"the weights of {what} must be finite and not negative, as numbers or "
                f"expressions of parameters, but one is {price}."
            )
        return price
