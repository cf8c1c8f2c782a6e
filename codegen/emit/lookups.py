"""The arrays behind `codegen.lookup`, which runtime/lookup.h reads."""

from __future__ import annotations

from collections.abc import Iterable

from codegen.derive.code import Routine, Table
from codegen.model import tables
from codegen.model.graph import Node

_COMMENTS = {"segment": "The knots of a lookup.", "entry": "A number for each of its segments."}


def read(node: Node, argument: str) -> str:
    if node.op == "corners":
        return f"((void)({argument}), splat(0))"
    name = node.value.name()
    return f"v{node.op}({name}, (int)(sizeof {name} / sizeof(real)), {argument})"


def tables_of(routines: Iterable[Routine]) -> list[Table]:
    readers = {f.name(): f for routine in routines for f in routine.function.find_functions(0)}
    return [
        Table(name, _COMMENTS[tables.operation(reader)], tables.contents(reader), is_real=True)
        for name, reader in sorted(readers.items(), reverse=True)
        if tables.operation(reader) in _COMMENTS
    ]
