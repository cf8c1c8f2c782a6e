"""`codegen solve` and `codegen simulate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from codegen.cli import arguments, plans, terminal
from codegen.library import Library, load

if TYPE_CHECKING:
    from codegen.cli import processes


def solve(
    model: arguments.ModelPath,
    solver: arguments.SolverName = None,
    x0: arguments.Start = None,
    settings: arguments.Settings = None,
    options: arguments.Options = None,
    precision: arguments.Precision = None,
    as_json: arguments.AsJson = False,
    csv: arguments.CsvPath = None,
    plot: arguments.PlotPath = None,
) -> None:
    """Plan from the start, and print the iterations and the result."""
    csv, plot = arguments.output_files(csv, plot, model)
    flags = arguments.Flags(solver, x0, settings, options, as_json, csv, plot)
    _command(model, precision, flags).solve()


def simulate(
    model: arguments.ModelPath,
    steps: Annotated[int | None, typer.Option(help="Twice the horizon by default.")] = None,
    solver: arguments.SolverName = None,
    plant: Annotated[Path | None, typer.Option(help="Another model to control.")] = None,
    x0: arguments.Start = None,
    settings: arguments.Settings = None,
    options: arguments.Options = None,
    precision: arguments.Precision = None,
    as_json: arguments.AsJson = False,
    csv: arguments.CsvPath = None,
    plot: arguments.PlotPath = None,
) -> None:
    """Run the closed loop, and print its cost and step times."""
    csv, plot = arguments.output_files(csv, plot, model, plant)
    flags = arguments.Flags(solver, x0, settings, options, as_json, csv, plot)
    _command(model, precision, flags).simulate(steps, plant)


def _command(
    model: Path, precision: str | None, flags: arguments.Flags
) -> plans.Command | processes.Command:
    with terminal.working(f"Reading {model}"):
        loaded = load(model, precision and precision.lower())
    if isinstance(loaded, Library):
        return plans.Command(**vars(flags), library=loaded)
    from codegen.cli import processes  # SciPy is slow to import

    return processes.Command(**vars(flags), mdp=loaded)
