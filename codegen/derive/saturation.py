"""Functions that level off, in forms whose derivatives there are 0 and not 0 * inf."""

from __future__ import annotations

import casadi as ca

from codegen.model.graph import Node

_STEEP_AT_ONE = {"asin": ca.asin, "acos": ca.acos, "acosh": ca.acosh}
OPERATIONS = {*_STEEP_AT_ONE, "exp", "cosh"}


class Saturation:
    """Sees each node of a graph in turn, with `values` holding the expressions of those before."""

    def __init__(self, nodes: list[Node], values: list[ca.SX]) -> None:
        self._nodes, self._values = nodes, values
        # One over each node that may overflow, in a form that does not.
        self._reciprocals: dict[int, ca.SX] = {}

    def rewritten(self, index: int) -> ca.SX | None:
        """The node's value, if it needs another form."""
        op, args, _ = self._nodes[index]
        if op in _STEEP_AT_ONE and self._nodes[args[0]].op in ("fmin", "fmax"):
            f, clamped = _STEEP_AT_ONE[op], self._values[args[0]]
            return ca.if_else(ca.fabs(clamped) == 1, f(ca.sign(clamped)), f(clamped))
        if op in ("div", "inv") and args[-1] in self._reciprocals:
            return (self._values[args[0]] if op == "div" else 1) * self._reciprocals[args[-1]]
        if (reciprocal := self._reciprocal(op, args)) is not None:
            self._reciprocals[index] = reciprocal
        return None

    def _reciprocal(self, op: str, args: tuple[int, ...]) -> ca.SX | None:
        if op == "cosh":
            t = self._values[args[0]]
            return 2 * ca.exp(-ca.fabs(t)) / (ca.exp(t - ca.fabs(t)) + ca.exp(-t - ca.fabs(t)))
        if op == "add":
            for term, other in (args, args[::-1]):
                if found := self._exponential(term):
                    factor, t = found
                    scale = ca.exp(-ca.fmax(t, 0))
                    return scale / (self._values[other] * scale + factor * ca.exp(ca.fmin(t, 0)))
        if op in ("mul", "sq", "twice") and any(arg in self._reciprocals for arg in args):
            factors = [self._reciprocals.get(arg, 1 / self._values[arg]) for arg in args]
            return factors[0] * (0.5 if op == "twice" else factors[-1])
        return None

    def _exponential(self, index: int) -> tuple[ca.SX, ca.SX] | None:
        """(c, t), if the node is c exp(t)."""
        op, args, _ = self._nodes[index]
        if op == "exp":
            return ca.SX(1), self._values[args[0]]
        if op in ("mul", "twice"):
            for term, other in ((args[0], args[-1]), (args[-1], args[0])):
                if self._nodes[term].op == "exp":
                    factor = self._values[other] if op == "mul" else ca.SX(2)
                    return factor, self._values[self._nodes[term].args[0]]
        return None
