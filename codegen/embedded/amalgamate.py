"""Join the runtime's files and a model's into one, with only what the public functions reach."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from codegen.embedded.preprocess import DIRECTIVE, Preprocessor
from codegen.embedded.tokens import (
    IDENTIFIER,
    NESTING,
    PREFIX,
    Macro,
    code_of,
    expand,
    tokenize,
)


@dataclass(eq=False)
class Declaration:
    """A function, type, table, macro or other directive, with the comment above it."""

    path: str
    comment: str
    text: str
    starts_paragraph: bool
    names: list[str]
    uses: set[str]

    @property
    def directive(self) -> str:
        match = DIRECTIVE.match(self.text)
        return match[1] if match else ""


class Amalgamation:
    def __init__(self, generated: Mapping[str, str], main: str) -> None:
        source = Preprocessor(generated, main)
        self.macros, self._introductions = source.macros, source.introductions
        self.declarations = list(_declarations(source.lines, source.macros))
        self._main = main

    def reached_from(self, roots: Iterable[Declaration]) -> list[Declaration]:
        """The roots and all that they use, in order."""
        by_name: dict[str, list[Declaration]] = {}
        for declaration in self.declarations:
            for name in declaration.names:
                by_name.setdefault(name, []).append(declaration)
        reached, pending = set(), list(roots)
        while pending:
            if (declaration := pending.pop()) not in reached:
                reached.add(declaration)
                pending += [used for name in declaration.uses for used in by_name.get(name, ())]
        return [declaration for declaration in self.declarations if declaration in reached]

    def text(self) -> str:
        roots = [d for d in self.declarations if not d.names or d.names[0].startswith(PREFIX)]
        kept = set(_without_empty_conditionals(self.reached_from(roots)))
        parts, introduced = [self._introductions[self._main]], {self._main}
        path, needs_gap = self._main, False
        for declaration in self.declarations:
            needs_gap |= declaration.starts_paragraph
            if declaration not in kept:
                continue
            if declaration.path != path:
                path, needs_gap = declaration.path, True
                title = "the interface" if path == self._main else path.removesuffix(".h")
                parts.append(f"\n// ---- {title} ".ljust(101, "-") + "\n")
                parts.append("" if path in introduced else self._introductions[path])
                introduced.add(path)
            parts.append("\n" * needs_gap + declaration.comment + declaration.text + "\n")
            needs_gap = False
        return re.sub(r"\n{3,}", "\n\n", "".join(parts))


def _declarations(
    lines: list[tuple[str, str]], macros: Mapping[str, Macro]
) -> Iterator[Declaration]:
    comment, is_after_gap, depth = "", False, 0
    body: list[str] = []
    for path, line in lines:
        code = code_of(tokenize(line))
        if not body and not code:
            comment = f"{comment}{line}\n" if line.strip() else ""
            is_after_gap |= not comment
            continue
        body.append(line)
        is_directive = code[:1] == ["#"]
        if not is_directive:
            depth += sum(NESTING.get(token, 0) for token in code)
        if depth or not code:
            continue
        # A macro may stand for whole functions.
        if len(body) == 1 if is_directive else code_of(expand(code, macros))[-1] in ";}":
            text = "\n".join(body)
            yield Declaration(path, comment, text, is_after_gap, *_names_and_uses(text, macros))
            comment, is_after_gap, body = "", False, []


def _names_and_uses(text: str, macros: Mapping[str, Macro]) -> tuple[list[str], set[str]]:
    tokens = tokenize(text)
    written = code_of(tokens)
    if written[0] == "#":
        names = written[2:3] if written[1] in ("define", "undef") else []
        return names, set() if written[1] == "include" else _identifiers(written[2:])
    expanded = code_of(expand(tokens, macros))
    return _declared(expanded), _identifiers(written) | _identifiers(expanded)


def _identifiers(code: list[str]) -> set[str]:
    outside_structs = {
        token for before, token in pairwise(["", *code]) if before not in (".", "->")
    }
    return set(filter(IDENTIFIER.fullmatch, outside_structs))


def _declared(code: list[str]) -> list[str]:
    names, depth, is_value = [], 0, False
    is_enum = "enum" in code[:2]
    for token, following in pairwise(code):
        depth += NESTING.get(token, 0)
        if depth > is_enum:
            continue
        is_value = token == "=" or (is_value and token not in ",}")
        is_name = IDENTIFIER.fullmatch(token) and not token.startswith("_")
        if is_name and not is_value and following in "([=,;}":
            names.append(token)
    return names


def _without_empty_conditionals(declarations: list[Declaration]) -> list[Declaration]:
    kept: list[Declaration] = []
    for declaration in declarations:
        if declaration.directive == "endif":
            while kept[-1].directive in ("else", "elif"):
                kept.pop()
            if kept[-1].directive.startswith("if"):
                kept.pop()
                continue
        kept.append(declaration)
    return kept
