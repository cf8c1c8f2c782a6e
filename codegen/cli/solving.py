"""`codegen solve` and `codegen simulate`."""

from __future__ import annotations

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from codegen import simulation
from codegen.cli import arguments, terminal
from codegen.cli.trajectories import Trajectory
from codegen.errors import SolveError
from codegen.library import Library, load
from codegen.solvers.base import Solver


def solve(
    model: arguments.ModelPath,
    solver: arguments.SolverName = "ilqr",
    x0: arguments.Start = None,
    settings: arguments.Settings = None,
    options: arguments.Options = None,
    precision: arguments.Precision = None,
    as_json: arguments.AsJson = False,
    csv: arguments.CsvPath = None,
    plot: arguments.PlotPath = None,
) -> None:
    """Plan from the start, and print the iterations and the result."""
    csv, plot = arguments.output_file(csv, "--csv"), arguments.output_file(plot, "--plot")
    library, planner = _prepare(model, solver, settings, options, precision)
    table, failure = terminal.IterationTable(), None
    try:
        plan = planner.solve(_start(x0), callback=None if as_json else table)
    except SolveError as error:
        if error.solution is None:
            raise
        plan, failure = error.solution, error

    if as_json:
        terminal.print_json(_fields(plan))
    else:
        table.flush()
        print()
        summary = {
            "status": plan.status,
            "cost": f"{plan.cost:.10g}",
            "iterations": plan.iterations,
        }
        summary |= {
            "violation": f"{plan.violation:.3g}",
            "time": terminal.duration(plan.solve_time),
        }
        terminal.print_summary(summary | {f"free {k}": v for k, v in plan.parameters.items()})
    if (csv or plot) and np.isfinite(plan.cost):
        parameters = planner.planned_parameters
        t = library.values(plan.x[0], plan.u[0], parameters).dt * np.arange(len(plan.x))
        trajectory = Trajectory(library, t, plan.x, plan.u, parameters, is_plan=True)
        _save(trajectory, csv, plot, f"{library.name}: {solver}, cost {plan.cost:.6g}")
    if failure:
        raise failure


def simulate(
    model: arguments.ModelPath,
    steps: Annotated[int | None, typer.Option(help="Twice the horizon by default.")] = None,
    solver: arguments.SolverName = "ilqr",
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
    csv, plot = arguments.output_file(csv, "--csv"), arguments.output_file(plot, "--plot")
    library, controller = _prepare(model, solver, settings, options, precision)
    steps = 2 * controller.horizon if steps is None else steps
    with terminal.working(f"Simulating {steps} steps"):
        run = simulation.simulate(controller, steps, _start(x0), plant)

    shares = {"median": 50, "p99": 99, "worst": 100}
    times = {name: float(np.percentile(run.step_times, q)) for name, q in shares.items()}
    if as_json:
        terminal.print_json(_fields(run) | {f"{name}_step_time": t for name, t in times.items()})
    else:
        terminal.print_summary(
            {
                "steps": steps,
                "cost": f"{run.cost:.10g}",
                "final state": " ".join(f"{entry:.4g}" for entry in run.x[-1]),
                "median step": terminal.duration(times["median"]),
                "99th percentile": terminal.duration(times["p99"]),
                "worst step": terminal.duration(times["worst"]),
            }
        )
    trajectory = Trajectory(library, run.t, run.x, run.u, controller.planned_parameters, False)
    _save(trajectory, csv, plot, f"{library.name}: closed loop with {solver}")
    if run.failures:
        step, cause = next(iter(run.failures.items()))
        raise SolveError(f"{len(run.failures)} steps failed. The first was step {step}: {cause}")


def _prepare(
    model: Path,
    solver: str,
    settings: list[str] | None,
    options: list[str] | None,
    precision: str | None,
) -> tuple[Library, Solver]:
    parameters, chosen = arguments.assignments(settings, "--set"), arguments.solver_options(options)
    with terminal.working(f"Preparing {solver} for {model}"):
        library = load(model, precision)
        made = library.solver(solver.lower(), **chosen)
        made.parameters.update(parameters)
    return library, made


def _start(x0: str | None) -> Any:
    return None if x0 is None else arguments.value(x0)


def _fields(result: Any) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in fields(result)}


def _save(trajectory: Trajectory, csv: Path | None, plot: Path | None, title: str) -> None:
    if csv:
        trajectory.write_csv(csv)
    if plot:
        trajectory.plot(plot, title)
