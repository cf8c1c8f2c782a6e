"""A CasADi SX graph as a Python list of operations, for passes that CasADi does not have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import casadi as ca

from codegen.model import tables

OPERATION_NAMES = {getattr(ca, name): name[3:].lower() for name in dir(ca) if name[:3] == "OP_"}
_CODES = {name: code for code, name in OPERATION_NAMES.items()}

# Operations that are not finite, or have no finite derivative, somewhere.
SINGULAR = {
    "sqrt", "log", "log1p", "pow", "constpow", "asin", "acos", "acosh", "atanh", "atan2", "tan",
    "div", "inv",
}  # fmt: skip
# Operations that choose between formulas.
PIECEWISE = tables.OPERATIONS | {
    "fabs", "sign", "copysign", "fmin", "fmax", "floor", "ceil", "fmod", "remainder", "lt", "le",
    "eq", "ne", "not", "and", "or", "if_else_zero",
}  # fmt: skip
SUPPORTED = SINGULAR | PIECEWISE | {
    "const", "input", "add", "sub", "mul", "neg", "sq", "twice", "exp", "expm1", "sin", "cos",
    "atan", "sinh", "cosh", "tanh", "asinh", "erf", "hypot",
}  # fmt: skip


class Node(NamedTuple):
    op: str
    args: tuple[int, ...]  # earlier nodes
    value: Any = None  # a constant's number, an input's (array, index), or a table's reader


@dataclass(frozen=True)
class Trace:
    nodes: list[Node]
    outputs: list[list[int]]  # the node behind each entry of each output


def function(inputs: Sequence[ca.SX], outputs: Sequence[ca.SX]) -> ca.Function:
    """Dense outputs, with equal subexpressions merged and a work slot for each node."""
    dense = [ca.densify(ca.vec(ca.SX(output))) for output in outputs]
    return ca.Function("f", list(inputs), dense, {"cse": True, "live_variables": False})


def trace(f: ca.Function) -> Trace:
    nodes: list[Node] = []
    outputs = [[0] * f.nnz_out(i) for i in range(f.n_out())]
    node_in_slot: dict[int, int] = {}
    unwrapping: dict[int, int] = {}  # the same, for the slots inside a `tables.read`
    expressions = f.instructions_sx() if f.find_functions(0) else None
    for k in range(f.n_instructions()):
        op = OPERATION_NAMES[f.instruction_id(k)]
        reads, writes = f.instruction_input(k), f.instruction_output(k)
        if op == "output":
            outputs[writes[0]][writes[1]] = node_in_slot[reads[0]]
            continue
        if op == "floor" and reads[0] in unwrapping:
            unwrapping[writes[0]] = unwrapping[reads[0]]
            continue
        if op == "mul" and unwrapping.keys() & reads:
            read, scale = reads if reads[0] in unwrapping else reversed(reads)
            # CasADi may have merged another constant into the scale.
            factor = nodes[node_in_slot[scale]].value * tables.SCALE
            if factor != 1:
                nodes += [Node("const", (), factor), Node("mul", (len(nodes), unwrapping[read]))]
            node_in_slot[writes[0]] = unwrapping[read] if factor == 1 else len(nodes) - 1
            continue
        if op == "const":
            node = Node(op, (), f.instruction_constant(k))
        elif op == "input":
            node = Node(op, (), tuple(reads))
        elif expressions is not None and op == "call":
            reader = expressions[k].which_function()
            node = Node(tables.operation(reader), (node_in_slot[reads[0]],), reader)
        else:
            node = Node(op, tuple(node_in_slot[slot] for slot in reads))
        for slot in writes:
            (unwrapping if node.op in tables.OPERATIONS else node_in_slot)[slot] = len(nodes)
        nodes.append(node)
    return Trace(nodes, outputs)


def operate(op: str, args: list[ca.SX]) -> ca.SX:
    return (ca.SX.unary if len(args) == 1 else ca.SX.binary)(_CODES[op], *args)


class Replay:
    """A column of expressions, to be built again node by node with some of the nodes changed."""

    def __init__(self, expression: ca.SX) -> None:
        self._symbols = ca.symvar(expression)
        traced = trace(function([column(self._symbols)], [expression]))
        self.nodes, self.outputs = traced.nodes, traced.outputs[0]
        self.values: list[ca.SX] = []  # of the nodes so far

    def run(self, change: Callable[[int], ca.SX | None]) -> ca.SX:
        """`change` gives a node's new value, or None to keep its operation."""
        self.values.clear()
        for index, node in enumerate(self.nodes):
            value = change(index)
            args = [self.values[arg] for arg in node.args]
            self.values.append(self.apply(node, args) if value is None else value)
        return column([self.values[index] for index in self.outputs])

    def apply(self, node: Node, args: list[ca.SX]) -> ca.SX:
        if node.op == "const":
            return ca.SX(node.value)
        if node.op == "input":
            return self._symbols[node.value[1]]
        if node.op in tables.OPERATIONS:
            return tables.read(node.value, args[0])
        return operate(node.op, args)

    def depending_on(self, symbols: ca.SX) -> list[bool]:
        """For each node, whether it does."""
        wanted = {symbol.element_hash() for symbol in symbols.nonzeros()}
        found: list[bool] = []
        for node in self.nodes:
            is_wanted = node.op == "input" and self._symbols[node.value[1]].element_hash() in wanted
            found.append(is_wanted or any(found[arg] for arg in node.args))
        return found


def steps(expression: ca.SX) -> list[str]:
    """The name of each step that evaluates `expression`."""
    return _steps(_as_function(expression))


def operations(expression: ca.SX) -> set[str]:
    """The names of the operations in `expression`."""
    f = _as_function(expression)
    return (set(_steps(f)) - {"output", "call"}) | set(map(tables.operation, f.find_functions(0)))


def constants(expression: ca.SX) -> list[float]:
    f = _as_function(expression)
    return [f.instruction_constant(k) for k, op in enumerate(_steps(f)) if op == "const"]


def _as_function(expression: ca.SX) -> ca.Function:
    return ca.Function("f", [column(ca.symvar(expression))], [expression])


def _steps(f: ca.Function) -> list[str]:
    return [OPERATION_NAMES[code] for code in map(f.instruction_id, range(f.n_instructions()))]


def is_whole(node: Node) -> bool:
    return node.op == "const" and float(node.value).is_integer()


def column(entries: Sequence[Any]) -> ca.SX:
    """`vertcat` that gives an SX column even of numbers or of nothing."""
    return ca.vertcat(ca.SX(0, 1), *entries)


def depends(expression: ca.SX, symbols: ca.SX) -> bool:
    """Whether any of `symbols` appears, if only in a condition, which `ca.depends_on` may miss."""
    wanted = {symbol.element_hash() for symbol in symbols.nonzeros()}
    return any(symbol.element_hash() in wanted for symbol in ca.symvar(ca.SX(expression)))


def sums_of_squares(nodes: list[Node]) -> list[bool]:
    """For each node, whether it is plainly a sum of squares with nonnegative constant weights."""
    found: list[bool] = []
    for node in nodes:
        if node.op == "const":
            found.append(node.value >= 0)
        elif node.op == "sq" or (node.op == "mul" and node.args[0] == node.args[1]):
            found.append(True)
        else:
            keeps_form = node.op in ("add", "mul", "div", "twice")
            found.append(keeps_form and all(found[arg] for arg in node.args))
    return found
