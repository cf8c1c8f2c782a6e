"""Fold long sums of constants times inputs into single nodes, which print as a table and a loop.

A dense linear model is little else, and term by term it would take minutes to compile.
"""

from __future__ import annotations

from collections import Counter

from codegen.model.graph import Node, Trace

_LEAST_TERMS = 24

# The coefficient of each input, by (array, index).
_Form = dict[tuple[int, int], float]


def fold_dots(trace: Trace, untouchable: set[int]) -> Trace:
    """A "dot" node has no arguments, and its form as its value. Unused nodes become "dead"."""
    nodes = list(trace.nodes)
    roots = [index for indices in trace.outputs for index in indices]
    uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
    forms: dict[int, _Form] = {}

    def is_open(index: int) -> bool:
        """A sum that others use too stays whole, or each of them would repeat its work."""
        return index in forms and (uses[index] == 1 or len(forms[index]) == 1)

    def take(index: int, factor: float) -> _Form:
        form = forms.pop(index) if uses[index] == 1 else dict(forms[index])
        return form if factor == 1 else {key: factor * value for key, value in form.items()}

    for index, node in enumerate(nodes):
        constants = [nodes[arg].value for arg in node.args if nodes[arg].op == "const"]
        operands = [arg for arg in node.args if nodes[arg].op != "const"]
        if node.op == "input":
            forms[index] = {node.value: 1}
        elif index in untouchable or not operands or not all(map(is_open, operands)):
            continue
        elif node.op in ("add", "sub") and not constants:
            sides = take(operands[0], 1), take(operands[1], 1 if node.op == "add" else -1)
            shorter, forms[index] = sorted(sides, key=len)
            for key, value in shorter.items():
                forms[index][key] = forms[index].get(key, 0) + value
        elif node.op == "mul" and constants:
            forms[index] = take(operands[0], constants[0])
        elif node.op == "div" and constants and constants[0] and operands[0] == node.args[0]:
            forms[index] = take(operands[0], 1 / constants[0])
        elif node.op in ("neg", "twice"):
            forms[index] = take(operands[0], -1 if node.op == "neg" else 2)

    for index, form in forms.items():
        if len(form) >= _LEAST_TERMS and len({array for array, _ in form}) == 1:
            nodes[index] = Node("dot", (), form)
    live = set(roots)
    for index in reversed(range(len(nodes))):
        if index in live:
            live.update(nodes[index].args)
        else:
            nodes[index] = Node("dead", ())
    return Trace(nodes, trace.outputs)
