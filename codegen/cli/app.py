"""The commands, and the exit status of each kind of error."""

from __future__ import annotations

import sys

import typer

from codegen.cli import embedded, project, solving
from codegen.errors import BuildError, SolveError

app = typer.Typer(
    help="Compile a symbolic optimal-control model into a fast solver.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(project.new, project.build),
    *(solving.solve, solving.simulate),
    *(embedded.export, embedded.verify),
):
    app.command()(command)


def run() -> None:
    try:
        app(prog_name="codegen")
    except (SolveError, ValueError, BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, SolveError) else 2)
