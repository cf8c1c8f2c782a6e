"""Sparse matrices as the runtime stores them: packed values and a fixed pattern."""

from __future__ import annotations

from dataclasses import dataclass

import casadi as ca

from codegen.derive.code import Entry, Product, Table
from codegen.model.graph import column


@dataclass(frozen=True)
class Packed:
    """A matrix whose distinct, varying entries are `values`; its products fold in the rest."""

    shape: tuple[int, int]
    values: ca.SX
    entries: list[Entry]

    def times(self, name: str, comment: str, operand_type: str, value_type: str) -> Product:
        return Product(name, comment, self.shape[0], self.entries, operand_type, value_type)

    def transposed(self) -> Packed:
        entries = [Entry(e.column, e.row, e.slot, e.factor) for e in self.entries]
        return Packed((self.shape[1], self.shape[0]), self.values, entries)


def pack(matrix: ca.SX) -> Packed:
    values: list[ca.SX] = []
    slots: dict[int, int] = {}
    entries = []
    nonzeros = ca.vertsplit(ca.cse(column(matrix.nonzeros())))
    for row, col, value in zip(*matrix.sparsity().get_triplet(), nonzeros, strict=True):
        if value.is_constant():
            entries.append(Entry(row, col, None, float(value)))
            continue
        factor = -1 if value.is_op(ca.OP_NEG) else 1
        stored = value.dep(0) if factor < 0 else value
        slot = slots.setdefault(stored.element_hash(), len(values))
        if slot == len(values):
            values.append(stored)
        entries.append(Entry(row, col, slot, factor))
    return Packed(matrix.shape, column(values), entries)


def pattern_tables(name: str, what: str, pattern: ca.Sparsity) -> list[Table]:
    rows, columns = pattern.get_triplet()
    return [
        Table(f"{name}_row", f"The row of each stored entry of {what}.", rows),
        Table(f"{name}_column", "Its column.", columns),
    ]


def stored(matrix: ca.SX, pattern: ca.Sparsity) -> ca.SX:
    """The entries of `matrix` in the order of `pattern_tables`."""
    return column(ca.project(matrix, pattern).nonzeros())
