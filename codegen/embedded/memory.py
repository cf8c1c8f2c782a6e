"""Move the types of a solver's memory into its header.

The caller then declares the very struct that the code works on, so that its size and alignment are
the compiler's own on any target, and nothing is cast.
"""

from __future__ import annotations

import re

from codegen.embedded.amalgamate import Amalgamation, Declaration
from codegen.embedded.tokens import PREFIX, arguments_at, code_of, evaluate, expand, tokenize

_PUBLIC = {"Controller": f"{PREFIX}_solver", "real": f"{PREFIX}_real"}


def publish_types(source: Amalgamation) -> str:
    """The definitions of `Controller` and its parts. The source keeps its short names for them."""
    renamed, constants, definitions = dict(_PUBLIC), dict[str, int | None](), []
    for declaration in source.reached_from(_memory(source)):
        if declaration.directive:
            continue
        tokens = expand(tokenize(declaration.text), source.macros)
        code, name = code_of(tokens), declaration.names[-1]
        if "enum" in code[:2]:
            _number_constants(code, constants)
            # The size of an enum depends on compiler flags, which two files may not share.
            renamed |= {name: "unsigned"} if code[0] == "typedef" else {}
        elif code[0] != "typedef" or name == "real":
            continue
        elif len(code) == 4:
            renamed[name] = renamed.get(code[1], code[1])
        else:
            renamed.setdefault(name, f"{PREFIX}_{name}")
            text = _standalone(tokens, renamed, constants)
            if name == "Controller":  # the header has declared this one ahead
                fields = text[text.index("{") : text.rindex("}") + 1]
                text = f"struct {renamed[name]} {fields};"
            definitions.append(declaration.comment + text)
            declaration.comment, declaration.text = "", f"typedef {renamed[name]} {name};"
    return "\n\n".join(definitions)


def _memory(source: Amalgamation) -> list[Declaration]:
    return [d for d in source.declarations if "Controller" in d.names]


def _number_constants(code: list[str], constants: dict[str, int | None]) -> None:
    value: int | None = -1
    for name, *given in filter(None, arguments_at(code, code.index("{"))[0]):
        following = None if value is None else value + 1
        value = constants[name] = evaluate(given[1:], constants.get) if given else following


def _standalone(
    tokens: list[str], renamed: dict[str, str], constants: dict[str, int | None]
) -> str:
    """A definition with prefixed types, and numbers for the lengths of its arrays."""
    parts, index = [], 0
    while index < len(tokens):
        token = tokens[index]
        if token == "[":
            (length,), end = arguments_at(tokens, index)
            if (number := evaluate(length, constants.get)) is not None:
                token, index = f"[{number}]", end - 1
        parts.append(renamed.get(token) or str(constants.get(token, token)))
        index += 1
    # The new names and lengths have put the fields' comments out of line.
    return re.sub(r"; +//", ";  //", "".join(parts))
