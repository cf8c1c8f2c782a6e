"""The CasADi front end: SX, or MX that expands."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import casadi as ca

from codegen.errors import ModelError
from codegen.model import front_end, graph
from codegen.model.front_end import Relation, entries
from codegen.model.previous import STAND_INS, History

_INEQUALITIES = (ca.OP_LE, ca.OP_LT)


class CasadiFrontEnd:
    def __init__(self, kind: type, history: History) -> None:
        self._kind, self._history = kind, history
        self._theirs: list[Any] = []
        self._ours: list[ca.SX] = []

    def declare(self, symbols: Any, what: str, limit: int) -> ca.SX:
        for item in entries(symbols):
            if not isinstance(item, self._kind):
                raise front_end.not_a_symbol(what, item)
        given = ca.veccat(self._kind(0, 1), *entries(symbols))
        front_end.check_count(given.nnz(), what, limit)
        if not given.is_valid_input():
            raise front_end.not_a_symbol(what, given)
        declared = []
        known = {hash(symbol) for symbol in self._theirs}
        for symbol in given.primitives() if self._kind is ca.MX else given.nonzeros():
            if hash(symbol) in known:
                raise front_end.declared_twice(what, symbol.name())
            known.add(hash(symbol))
            self._theirs.append(symbol)
            self._ours.append(ca.SX.sym(symbol.name(), symbol.sparsity()))
            declared += self._ours[-1].nonzeros()
        return graph.column(declared)

    def translate(self, expressions: Any, what: str) -> ca.SX:
        items = [float(item) if isinstance(item, Real) else item for item in entries(expressions)]
        for item in items:
            if not isinstance(item, self._kind | ca.DM | float):
                raise front_end.foreign(what, item, f"CasADi {self._kind.__name__}")
        given = ca.densify(ca.veccat(self._kind(0, 1), *map(self._kind, items)))
        known = {hash(symbol) for symbol in self._theirs}
        for symbol in ca.symvar(given):
            if hash(symbol) not in known and hash(symbol) in STAND_INS:
                self._declare_earlier(symbol, what)
                known = {hash(symbol) for symbol in self._theirs}
            elif hash(symbol) not in known:
                has_namesake = any(symbol.name() == other.name() for other in self._theirs)
                raise front_end.undeclared(what, symbol.name(), has_namesake)
        try:
            f = ca.Function("f", [ca.veccat(*self._theirs)], [given])
            found = f.expand()(ca.veccat(*self._ours))
        except RuntimeError as error:
            raise ModelError(
                f"{what} holds an MX operation that does not expand to SX, such as an integrator, "
                "ca.solve or an interpolant. Write the model in SX symbols, with mass_matrix for "
                "a linear system and codegen.lookup for a table."
            ) from error
        if any(map(math.isnan, graph.constants(found))):
            raise ModelError(
                f"{what} holds NaN. A function of `math`, or float(), gives that for a CasADi "
                "symbol: write ca.sin in place of math.sin, and so on."
            )
        return found

    def _declare_earlier(self, stand_in: Any, what: str) -> None:
        origin, stages = STAND_INS[hash(stand_in)]
        earlier = self._history.earlier(self.translate(origin, what), stages, what)
        self._theirs.append(stand_in)
        self._ours.append(earlier)

    def matrix(self, expressions: Any, what: str) -> ca.SX:
        if isinstance(expressions, ca.SX | ca.MX | ca.DM):
            return self.translate(expressions, what).reshape(expressions.shape)
        return front_end.stack_rows(self, expressions, what)

    def implied_time(self) -> None:
        return None

    def derivatives(self) -> list[tuple[ca.SX, ca.SX]]:
        return []

    def relations(self, relation: Any, what: str) -> list[Relation]:
        scalars = ca.vertsplit(self.translate(relation, what))
        return [part for scalar in scalars for part in _split(scalar, what)]


def _split(relation: ca.SX, what: str) -> list[Relation]:
    if relation.is_op(ca.OP_AND):
        return _split(relation.dep(0), what) + _split(relation.dep(1), what)
    if relation.is_one():
        # In (0 <= v**2) <= 4, CasADi makes the first half 1, and the limit of 4 is lost.
        raise ModelError(
            f"{what} holds a relation that CasADi has already decided to be true, as it does "
            "0 <= v**2 and 0 <= fabs(v). Leave that out, and write any other limit by itself."
        )
    if relation.op() not in (*_INEQUALITIES, ca.OP_EQ):
        raise front_end.not_a_relation(what, relation)
    left, right, is_equality = relation.dep(0), relation.dep(1), relation.is_op(ca.OP_EQ)
    # (a <= b) <= c is CasADi's way to write both limits, as Opti.bounded does.
    if not is_equality and left.op() in _INEQUALITIES:
        return _split(left, what) + _split(left.dep(1) <= right, what)
    if not is_equality and right.op() in _INEQUALITIES:
        return _split(left <= right.dep(0), what) + _split(right, what)
    text = f"{left!s:.60} {'==' if is_equality else '<='} {right!s:.60}"
    return [Relation(left, right, is_equality, text)]
