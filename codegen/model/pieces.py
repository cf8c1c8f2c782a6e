"""A limit on Abs or Max is a limit on each of its pieces, and those have no kink to round off."""

from __future__ import annotations

import casadi as ca

from codegen.model.graph import depends

_MOST_PIECES = 8
_DEPTH = 8


def pieces(excess: ca.SX, unknowns: ca.SX) -> list[ca.SX]:
    """Expressions of which `excess` is the largest, less those that are constants and hold."""
    found = [p for p in _split(excess, 1, _DEPTH, unknowns) if not (p.is_constant() and p <= 0)]
    return found if found and all(depends(p, unknowns) for p in found) else [excess]


def _split(node: ca.SX, factor: float, depth: int, unknowns: ca.SX) -> list[ca.SX]:
    """Those of `factor` times the node."""

    def of(index: int, by: float = 1) -> list[ca.SX]:
        return _split(node.dep(index), factor * by, depth - 1, unknowns)

    op, found = node.op() if depth else None, []
    if op == ca.OP_FABS and factor > 0 and depends(node, unknowns):
        found = of(0) + of(0, -1)
    elif op == (ca.OP_FMAX if factor > 0 else ca.OP_FMIN) and depends(node, unknowns):
        found = of(0) + of(1)
    elif op in (ca.OP_ADD, ca.OP_SUB):
        right = of(1, 1 if op == ca.OP_ADD else -1)
        found = [first + second for first in of(0) for second in right]
    elif op == ca.OP_NEG or op == getattr(ca, "OP_TWICE", -1):
        found = of(0, -1 if op == ca.OP_NEG else 2)
    elif op in (ca.OP_MUL, ca.OP_DIV) and node.dep(1).is_constant() and not node.dep(1).is_zero():
        found = of(0, float(node.dep(1)) ** (1 if op == ca.OP_MUL else -1))
    elif op == ca.OP_MUL and node.dep(0).is_constant():
        found = of(1, float(node.dep(0)))
    return found if 1 < len(found) <= _MOST_PIECES else [factor * node]
