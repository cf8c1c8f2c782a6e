"""The arguments that commands share, and values as people type them."""

from __future__ import annotations

import ast
import math
import operator
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file or a built folder.")]
SolverName = Annotated[str, typer.Option("--solver", help="ilqr, gnms, lqr, mppi or dp.")]
Precision = Annotated[str | None, typer.Option("--precision", help="float64 or float32.")]
Start = Annotated[str | None, typer.Option("--x0", help="The start, as in 0,pi,0,0.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter. May be repeated."),
]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", metavar="NAME=VALUE", help="Of the solver. May be repeated."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
CsvPath = Annotated[Path | None, typer.Option("--csv", help="Write the trajectory to this file.")]
PlotPath = Annotated[Path | None, typer.Option("--plot", help="Draw it: .png, .svg or .pdf.")]

_PICTURES = (".png", ".svg", ".pdf", ".eps", ".jpg", ".jpeg", ".webp")
_WORDS = {"pi": math.pi, "π": math.pi, "inf": math.inf, "nan": math.nan}
_WORDS |= {"true": True, "false": False}
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Pow: math.pow,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def value(text: str) -> Any:
    """A number such as -pi/2, a list of them, true or false; or else the text itself."""
    plain = text.strip().replace("−", "-").replace("^", "**")
    if (
        ";" in plain
    ):  # between rows, as in MATLAB; so 0,5;1,5 is never read as four numbers in a row
        plain = ",".join(f"[{row}]" for row in plain.strip("[]; ").split(";"))
    # A space between two values separates them, as NumPy prints them.
    plain = re.sub(r"(?<=[\w.\])])\s+(?=[-+]?[\w.\[(])", ",", plain)
    plain = re.sub(r"\b(?:np|numpy|math|sp)\.(?=pi|inf)", "", plain)
    try:
        return _evaluate(ast.parse(plain, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError):
        return text.strip()


def assignments(texts: list[str] | None, flag: str) -> dict[str, Any]:
    found = {}
    for text in texts or []:
        name, equals, given = text.rpartition("=")
        if not (equals and name.strip() and given.strip()):
            raise ValueError(f"{flag} takes NAME=VALUE, not '{text}'.")
        found[name.strip()] = value(given)
    return found


def solver_options(texts: list[str] | None) -> dict[str, Any]:
    given = assignments(texts, "--option")
    # These would collide with the constructor's own arguments.
    if taken := given.keys() & {"self", "source", "parameters"}:
        raise ValueError(f"'{taken.pop()}' is not a solver's option. --set changes a parameter.")
    return {name.replace("-", "_"): chosen for name, chosen in given.items()}


def output_file(path: Path | None, flag: str) -> Path | None:
    """Checked before the work that it is to hold."""
    if path is None:
        return None
    path = Path(os.path.expanduser(path))
    if str(path) == "-":
        raise ValueError(f"{flag} needs a file to write. To print the result, use --json.")
    if flag == "--plot" and path.suffix.lower() not in ("", *_PICTURES):
        raise ValueError(f"--plot writes {', '.join(_PICTURES)}, not {path.suffix}.")
    if path.is_dir() or path.suffix == ".py":
        raise ValueError(f"{flag} needs a file to write, but {path} is a folder or a Python file.")
    if not path.parent.is_dir():
        raise ValueError(f"{flag}: the folder {path.parent} does not exist.")
    return path


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Name(word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.Tuple(items) | ast.List(items):
            return [_evaluate(item) for item in items]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](float(_evaluate(left)), float(_evaluate(right)))
    raise ValueError
