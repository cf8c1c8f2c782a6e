"""The CasADi front end: SX, or MX that expands."""

from __future__ import annotations

from numbers import Real
from typing import Any

import casadi as ca

from codegen.errors import ModelError
from codegen.model import front_end
from codegen.model.front_end import Relation, entries
from codegen.model.graph import column


class CasadiFrontEnd:
    def __init__(self, kind: type) -> None:
        self._kind = kind
        self._theirs: list[Any] = []
        self._ours: list[ca.SX] = []

    def declare(self, symbols: Any, what: str) -> ca.SX:
        for item in entries(symbols):
            if not isinstance(item, self._kind):
                raise front_end.not_a_symbol(what, item)
        given = ca.veccat(self._kind(0, 1), *entries(symbols))
        if not given.is_valid_input():
            raise front_end.not_a_symbol(what, given)
        declared = []
        known = {hash(symbol) for symbol in self._theirs}
        for symbol in given.primitives() if self._kind is ca.MX else ca.vertsplit(given):
            if hash(symbol) in known:
                raise front_end.declared_twice(what, symbol.name())
            known.add(hash(symbol))
            self._theirs.append(symbol)
            self._ours.append(ca.SX.sym(symbol.name(), symbol.sparsity()))
            declared.append(ca.vec(self._ours[-1]))
        return column(declared)

    def translate(self, expressions: Any, what: str) -> ca.SX:
        for item in entries(expressions):
            if not isinstance(item, self._kind | ca.DM | Real):
                raise front_end.foreign(what, item, f"CasADi {self._kind.__name__}")
        given = ca.densify(ca.veccat(self._kind(0, 1), *map(self._kind, entries(expressions))))
        known = {hash(symbol) for symbol in self._theirs}
        for symbol in ca.symvar(given):
            if hash(symbol) not in known:
                has_namesake = any(symbol.name() == other.name() for other in self._theirs)
                raise front_end.undeclared(what, symbol.name(), has_namesake)
        try:
            return ca.Function("f", self._theirs, [given]).expand().call(self._ours)[0]
        except RuntimeError as error:
            raise ModelError(
                f"{what} holds an MX operation that does not expand to SX, such as an integrator, "
                "a solver or an interpolant. Write it with elementary operations or codegen.lookup."
            ) from error

    def matrix(self, expressions: Any, what: str) -> ca.SX:
        if isinstance(expressions, ca.SX | ca.MX | ca.DM):
            return self.translate(expressions, what).reshape(expressions.shape)
        return front_end.stack_rows(self, expressions, what)

    def implied_time(self) -> None:
        return None

    def relations(self, relation: Any, what: str) -> list[Relation]:
        scalars = ca.vertsplit(self.translate(relation, what))
        return [part for scalar in scalars for part in _split(scalar, what)]


def _split(relation: ca.SX, what: str) -> list[Relation]:
    if relation.is_op(ca.OP_AND):
        return _split(relation.dep(0), what) + _split(relation.dep(1), what)
    if relation.is_one():  # CasADi proved it, as it does x * x >= 0
        return []
    if relation.op() not in (ca.OP_LE, ca.OP_LT, ca.OP_EQ):
        raise front_end.not_a_relation(what, relation)
    left, right, is_equality = relation.dep(0), relation.dep(1), relation.is_op(ca.OP_EQ)
    text = f"{left!s:.60} {'==' if is_equality else '<='} {right!s:.60}"
    return [Relation(left - right, is_equality, text)]
