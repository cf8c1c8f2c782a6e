"""A `Problem` as JSON, which a built folder keeps so that a later release can build it again.

`nodes` lists the operations, each as its name, its arguments among the earlier nodes, and a value:
a constant's number, a symbol's name, or the index of a table in `tables`. `problem` has the fields,
with a matrix as its shape and the row, column and node of each nonzero. It needs no CasADi to read.
"""

from __future__ import annotations

import json
from dataclasses import asdict, fields, is_dataclass
from typing import Any

import casadi as ca
import numpy as np

from codegen.description import Description
from codegen.model import graph, tables
from codegen.model.mass import Block, Mass
from codegen.model.problem import Constraint, Declared, Problem, matrices

_KINDS = {kind.__name__: kind for kind in (Problem, Constraint, Declared, Mass)}


def dumps(problem: Problem) -> str:
    entries = graph.column([entry for matrix in matrices(problem) for entry in matrix.nonzeros()])
    replay = graph.Replay(entries)
    outputs = iter(replay.outputs)
    readers = {n.value.name(): n.value for n in replay.nodes if n.op in tables.OPERATIONS}
    table_index = {name: index for index, name in enumerate(readers)}

    def value_of(node: graph.Node) -> Any:
        if node.op in tables.OPERATIONS:
            return table_index[node.value.name()]
        return replay.apply(node, []).name() if node.op == "input" else node.value

    def plain(part: Any) -> Any:
        if isinstance(part, ca.SX):
            places = zip(*part.sparsity().get_triplet(), strict=True)
            return {"shape": part.shape, "nonzeros": [[*at, next(outputs)] for at in places]}
        if isinstance(part, Description):
            return {"description": asdict(part)}
        if is_dataclass(part):
            own = {field.name: plain(getattr(part, field.name)) for field in fields(part)}
            return {"kind": type(part).__name__, **own}
        return list(map(plain, part)) if isinstance(part, list) else part

    stored = {
        "tables": [tables.contents(reader) for reader in readers.values()],
        "nodes": [[node.op, node.args, value_of(node)] for node in replay.nodes],
        "problem": plain(problem),
    }
    return json.dumps(stored, separators=(",", ":"))


def loads(text: str) -> Problem:
    stored, values = json.loads(text), list[ca.SX]()
    for op, args, value in stored["nodes"]:
        if op in ("const", "input"):
            values.append(ca.SX(value) if op == "const" else ca.SX.sym(value))
        elif op in tables.OPERATIONS:
            reader = tables.reader(op, np.array(stored["tables"][value]))
            values.append(tables.read(reader, values[args[0]]))
        else:
            values.append(graph.operate(op, [values[arg] for arg in args]))

    def restored(part: Any) -> Any:
        if not isinstance(part, dict):
            return list(map(restored, part)) if isinstance(part, list) else part
        if "description" in part and "kind" not in part:
            return Description.from_json(part["description"])
        if "shape" in part:
            rows, columns, nodes = ([entry[i] for entry in part["nonzeros"]] for i in range(3))
            pattern = ca.Sparsity.triplet(*part["shape"], rows, columns)
            return ca.SX(pattern, graph.column([values[node] for node in nodes]))
        own = {name: restored(value) for name, value in part.items() if name != "kind"}
        if "blocks" in own:
            own["blocks"] = [Block(*block) for block in own["blocks"]]
        return _KINDS[part["kind"]](**own)

    problem: Problem = restored(stored["problem"])
    return problem
