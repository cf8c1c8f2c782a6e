"""Follow the runtime's includes, and take each #if that does not depend on the user's compiler."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from codegen.embedded.tokens import PREFIX, Macro, evaluate, expand, tokenize
from codegen.native.program import RUNTIME

DIRECTIVE = re.compile(r"\s*#\s*(\w+)\s*(.*)", re.DOTALL)
_DEFINITION = re.compile(r"(\S+?)(?:\((.*?)\)|(?=\s)|$)(.*)", re.DOTALL)
# Macros of the compiler and of the standard headers.
_FOREIGN = re.compile(r"_|FP_|FLT_|DBL_|U?INT\w*_MAX|SIZE_MAX")


@dataclass
class _Conditional:
    is_reached: bool
    is_active: bool = False
    is_decided: bool = False  # an earlier branch is certain to be taken
    is_kept: bool = False  # it stays in the output, for the compiler to decide


class Preprocessor:
    def __init__(self, generated: Mapping[str, str], main: str) -> None:
        self.lines: list[tuple[str, str]] = []  # each with the file that it comes from
        self.introductions: dict[str, str] = {}  # the comment that opens each file
        self.macros: dict[str, Macro] = {}
        self._generated = generated
        self._uncertain: set[str] = set()
        self._open: list[_Conditional] = []
        self._include(main)

    def _include(self, path: str) -> None:
        if path in self.introductions:
            return
        text = self._generated.get(path) or (RUNTIME / path).read_text("utf-8")
        self.introductions[path], text = re.split(r"(?m)^(?!//)", text, maxsplit=1)
        for line in re.split(r"(?<!\\)\n", text):
            directive = DIRECTIVE.match(line)
            word, rest = directive.groups() if directive else ("", "")
            if word in ("if", "ifdef", "ifndef", "elif", "else", "endif"):
                if kept := self._branch(word, rest):
                    self.lines.append((path, kept))
            elif self._open and not self._open[-1].is_active:
                continue
            elif word == "include" and rest.startswith('"') and PREFIX not in rest:
                self._include(rest.split('"')[1])
            else:
                if word == "define":
                    self._define(rest)
                self.lines.append((path, line))

    def _define(self, text: str) -> None:
        name, parameters, body = _DEFINITION.findall(text)[0]
        if any(conditional.is_kept for conditional in self._open):
            self._uncertain.add(name)
            return
        names = re.findall(r"\w+", parameters) if text.startswith(f"{name}(") else None
        self.macros[name] = Macro(names, tokenize(body.partition("//")[0].strip()))

    def _branch(self, word: str, condition: str) -> str | None:
        """Follow a conditional directive, and return what is left of it."""
        if word == "endif":
            return "#endif" if self._open.pop().is_kept else None
        if word.startswith("if"):
            self._open.append(_Conditional(not self._open or self._open[-1].is_active))
        top = self._open[-1]
        is_possible = top.is_reached and not top.is_decided
        holds = self._holds(word, condition) if is_possible else 0
        top.is_active, top.is_decided = holds != 0, top.is_decided or bool(holds)
        if holds is not None:
            return "#else" if holds and top.is_kept else None
        word, top.is_kept = word if top.is_kept else word.removeprefix("el"), True
        return f"#{word} {condition}"

    def _holds(self, word: str, condition: str) -> int | None:
        def is_unknown(name: str) -> bool:
            return name in self._uncertain or bool(_FOREIGN.match(name))

        def defined(match: re.Match[str]) -> str:
            name = match[1] or match[2]
            return name if is_unknown(name) else str(int(name in self.macros))

        forms = {"else": "1", "ifdef": f"defined {condition}", "ifndef": f"!defined {condition}"}
        text = re.sub(r"defined(?:\s*\((\w+)\)|\s+(\w+))", defined, forms.get(word, condition))
        tokens = expand(tokenize(text), self.macros)
        return evaluate(tokens, lambda name: None if is_unknown(name) else 0)
