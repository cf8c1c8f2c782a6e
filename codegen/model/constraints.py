"""Relations and state bounds, sorted by the stages at which they hold."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import casadi as ca

from codegen.arrays import Array
from codegen.errors import ModelError
from codegen.model.declarations import Soft
from codegen.model.front_end import FrontEnd, Relation, entries
from codegen.model.graph import column, depends
from codegen.model.problem import Constraint, Declared, Span

# Stands for a limit that is infinite, perhaps through a parameter, so that 0 * excess stays 0.
_FAR = 1e30


@dataclass
class Group:
    """Constraints that hold at the same stages, and the smooth cost of the soft ones."""

    span: Span
    rows: list[Constraint] = field(default_factory=list)
    cost: ca.SX = field(default_factory=lambda: ca.SX(0))

    def add_hard(self, row: Constraint) -> Declared:
        self.rows.append(row)
        return Declared(self.span, len(self.rows) - 1, ca.SX(0))

    def add_soft(self, row: Constraint, weight: ca.SX, linear: ca.SX) -> Declared:
        broken = row.excess if row.is_equality else ca.if_else(row.excess > 0, row.excess, 0)
        self.cost = self.cost + weight * broken**2
        # The optimum tends to sit on the linear term's kink, which takes a multiplier to find.
        place = None if linear.is_zero() else self.add_hard(replace(row, price=linear)).row
        return Declared(self.span, place, 2 * weight * broken)


class Constraints:
    def __init__(
        self,
        front_end: FrontEnd,
        x: ca.SX,
        u: ca.SX,
        free: ca.SX,
        at_defaults: Callable[[ca.SX], Array],
    ) -> None:
        self._front_end, self._x, self._u, self._at_defaults = front_end, x, u, at_defaults
        self._unknowns = ca.vertcat(x, u, free)
        self.control, self.state, self.terminal = map(Group, Span)
        self.declared: list[Declared] = []
        self.texts: list[str] = []

    def add(self, declared: Any, keyword: str) -> None:
        for index, entry in enumerate(entries(declared)):
            what = f"{keyword}[{index}]"
            written = entry.relation if isinstance(entry, Soft) else entry
            relations = [r for e in entries(written) for r in self._front_end.relations(e, what)]
            for number, row in enumerate(map(self._row, relations)):
                group = self._group(row, keyword == "terminal_constraints")
                if isinstance(entry, Soft):
                    weight, linear = (
                        self._price(price, number, len(relations), what)
                        for price in (entry.weight, entry.linear)
                    )
                    self.declared.append(group.add_soft(row, weight, linear))
                else:
                    self.declared.append(group.add_hard(row))
                self.texts.append(row.text)

    def add_state_bounds(self, low: ca.SX, high: ca.SX) -> None:
        for i, state in enumerate(ca.vertsplit(self._x)):
            for sign, bound, symbol in ((-1, low[i], ">="), (1, high[i], "<=")):
                if not (bound.is_constant() and math.isinf(float(bound))):
                    text = f"{state} {symbol} {bound!s:.60}"
                    relation = Relation(sign * state, sign * bound, False, text)
                    self.declared.append(self.state.add_hard(self._row(relation)))
                    self.texts.append(text)

    def _row(self, relation: Relation) -> Constraint:
        left, right, is_equality, text = relation
        if not is_equality and not depends(left, self._unknowns):
            left = ca.if_else(left < -_FAR, -_FAR, left)
        if not is_equality and not depends(right, self._unknowns):
            right = ca.if_else(right > _FAR, _FAR, right)
        return Constraint(left - right, is_equality, text)

    def _group(self, relation: Constraint, is_terminal: bool) -> Group:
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
        if depends(price, self._unknowns) or not 0 <= self._at_defaults(price)[0] < math.inf:
            raise ModelError(
                f"the weights of {what} must be finite and not negative, as numbers or "
                f"expressions of parameters, but one is {price}."
            )
        return price
