"""C as tokens: macro expansion, and the value of an integer expression."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

# These stand for an export's name, as given and in capitals, until its names are settled. No text
# of the user's can hold them, since they are not printable.
PREFIX, CAPITAL_PREFIX = "\ue000", "\ue001"
IDENTIFIER = re.compile(rf"[A-Za-z_{PREFIX}{CAPITAL_PREFIX}][\w{PREFIX}{CAPITAL_PREFIX}]*")
_TOKEN = re.compile(
    rf"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|{IDENTIFIER.pattern}|\.?\d(?:[eEpP][-+]|[\w.])*"""
    r"|(?:\s|\\\n)+|->|\#\#|&&|\|\||<<|>>|[<>=!]=|.",
    re.DOTALL,
)
NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


@dataclass(frozen=True)
class Macro:
    parameters: list[str] | None
    body: list[str]


def tokenize(text: str) -> list[str]:
    """Spaces and comments are tokens too, so that joining gives the text back."""
    return _TOKEN.findall(text)


def is_code(token: str) -> bool:
    return not (token.isspace() or token.startswith(("//", "/*")) or "\\\n" in token)


def code_of(tokens: Iterable[str]) -> list[str]:
    return list(filter(is_code, tokens))


def arguments_at(tokens: Sequence[str], opening: int) -> tuple[list[list[str]], int]:
    """What stands between the commas of the bracket at `opening`, and the index after its end."""
    found: list[list[str]] = [[]]
    depth = 1
    for index in range(opening + 1, len(tokens)):
        token = tokens[index]
        depth += NESTING.get(token, 0)
        if depth == 0:
            return found, index + 1
        if token == "," and depth == 1:
            found.append([])
        elif found[-1] or not token.isspace():
            found[-1].append(token)
    raise SyntaxError(f"unclosed bracket in {''.join(tokens):.200}")


def expand(tokens: Sequence[str], macros: Mapping[str, Macro]) -> list[str]:
    expanded: list[str] = []
    index = 0
    while index < len(tokens):
        name, index = tokens[index], index + 1
        macro = macros.get(name)
        is_called = index < len(tokens) and tokens[index] == "("
        if macro is None or not (macro.parameters is None or is_called):
            expanded.append(name)
            continue
        body = macro.body
        if macro.parameters is not None:
            arguments, index = arguments_at(tokens, index)
            given = zip(macro.parameters, arguments, strict=False)
            texts = {parameter: "".join(expand(argument, macros)) for parameter, argument in given}
            body = tokenize(re.sub(r"\s*##\s*", "", "".join(texts.get(t, t) for t in body)))
        expanded += expand(body, {other: m for other, m in macros.items() if other != name})
    return expanded


_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": operator.lshift, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": lambda a, b: int(a / b), "%": lambda a, b: a - int(a / b) * b},
]


def evaluate(tokens: Sequence[str], value_of: Callable[[str], int | None]) -> int | None:
    """An integer expression, or None if it depends on a name whose value is None."""
    rest = ["", *reversed(code_of(tokens))]

    def conditional() -> int | None:
        condition = binary(0)
        if rest[-1] != "?":
            return condition
        rest.pop()
        yes, _, no = conditional(), rest.pop(), conditional()
        return None if condition is None else yes if condition else no

    def binary(level: int) -> int | None:
        if level == len(_LEVELS):
            return unary()
        left = binary(level + 1)
        while rest[-1] in _LEVELS[level]:
            sign, right = rest.pop(), binary(level + 1)
            if left is not None and right is not None:
                left = int(_LEVELS[level][sign](left, right))
            elif sign == "&&" and 0 in (left, right):
                left = 0
            else:
                left = 1 if sign == "||" and (left or right) else None
        return left

    def unary() -> int | None:
        token = rest.pop()
        if token in ("!", "-"):
            operand = unary()
            return None if operand is None else -operand if token == "-" else int(not operand)
        if token == "(":
            inside, _ = conditional(), rest.pop()
            return inside
        if token[0].isdigit():
            return int(token.rstrip("uUlL"), 0)
        if rest[-1] == "(":  # sizeof, or a question to the compiler
            del rest[-arguments_at(rest[::-1], 0)[1] :]
            return None
        return value_of(token)

    return conditional()
