"""`codegen solve` and `codegen simulate`."""

from __future__ import annotations

import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from codegen import simulation
from codegen.arrays import Array
from codegen.cli import arguments, policy_plots, terminal
from codegen.cli.trajectories import Trajectory
from codegen.errors import SolveError
from codegen.library import SOLVERS, Library, load
from codegen.solvers.base import Solver
from codegen.solvers.dp import DP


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
    if not isinstance(library := _load(model, precision), Library):
        from codegen.cli.processes import Command

        return Command(library, solver, x0, settings, options, as_json, csv, plot).solve()
    planner, start = _prepare(library, solver, x0, settings, options)
    table, failure = terminal.IterationTable(), None
    try:
        plan = planner.solve(start, callback=None if as_json else table)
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
        summary |= {f"free {name}": _numbers(v, ".10g") for name, v in plan.parameters.items()}
        if isinstance(planner, DP) and planner.has_table:
            summary |= _of_table(planner, plan.x[0])
        terminal.print_summary(summary)
    if (csv or plot) and np.isfinite(plan.cost):
        parameters = planner.planned_parameters
        t = library.values(plan.x[0], plan.u[0], parameters).dt * np.arange(len(plan.x))
        trajectory = Trajectory(library, t, plan.x, plan.u, parameters, is_plan=True)
        title = f"{library.name}: {planner.name}, cost {plan.cost:.6g}"
        if plot and isinstance(planner, DP) and planner.has_table:
            policy_plots.of_grid(plot, title, planner, plan.x)
            plot = None
        _save(trajectory, csv, plot, title)
    elif csv or plot:
        print(f"There is no plan, so {csv or plot} was not written.", file=sys.stderr)
    if failure:
        raise failure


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
    if not isinstance(library := _load(model, precision), Library):
        from codegen.cli.processes import Command

        command = Command(library, solver, x0, settings, options, as_json, csv, plot)
        return command.simulate(steps, plant)
    controller, start = _prepare(library, solver, x0, settings, options)
    steps = 2 * controller.horizon if steps is None else steps
    with terminal.working(f"Simulating {steps} steps"):
        if isinstance(controller, DP):
            controller.table()  # which would count as the first step's time
        run = simulation.simulate(controller, steps, start, plant)

    shares = {"median": 50, "p99": 99, "worst": 100}
    times = {name: float(np.percentile(run.step_times, q)) for name, q in shares.items()}
    if as_json:
        terminal.print_json(_fields(run) | {f"{name}_step_time": t for name, t in times.items()})
    else:
        violation = {"violation": f"{run.violation.max():.3g}"}
        terminal.print_summary(
            {
                "steps": steps,
                "converged": f"{run.converged.sum()} of {steps}",
                "cost": f"{run.cost:.10g}",
                **(violation if controller.description.constraints else {}),
                "final state": _numbers(run.x[-1], ".4g"),
                "median step": terminal.duration(times["median"]),
                "99th percentile": terminal.duration(times["p99"]),
                "worst step": terminal.duration(times["worst"]),
            }
        )
    trajectory = Trajectory(library, run.t, run.x, run.u, controller.planned_parameters, False)
    _save(trajectory, csv, plot, f"{library.name}: closed loop with {controller.name}")
    if run.failures:
        step, cause = next(iter(run.failures.items()))
        raise SolveError(f"{len(run.failures)} steps failed. The first was step {step}: {cause}")


def _load(model: Path, precision: str | None) -> Any:
    with terminal.working(f"Reading {model}"):
        return load(model, precision and precision.lower())


def _prepare(
    library: Library,
    solver: str | None,
    x0: str | None,
    settings: list[str] | None,
    options: list[str] | None,
) -> tuple[Solver, Array | None]:
    parameters, chosen = arguments.assignments(settings, "--set"), arguments.solver_options(options)
    solver = "ilqr" if solver is None else solver.lower()
    start = arguments.start(x0, library.states)
    _check_flags(library, solver, parameters, chosen)
    with terminal.working(f"Preparing {solver} for {library.name}"):
        # With the solver, since an infinite-horizon LQR is designed at once.
        return library.solver(solver, parameters=parameters, **chosen), start


def _check_flags(
    library: Library, solver: str, parameters: dict[str, Any], options: dict[str, Any]
) -> None:
    """--set and --option are easily mixed up."""
    own = {info.name for info in library.source.description.parameters}
    known = SOLVERS[solver].option_table.keys() if solver in SOLVERS else set()
    for name in parameters.keys() & known - own:
        raise ValueError(f"'{name}' is an option of {solver}: use --option {name}=VALUE.")
    for name in options.keys() & own - known:
        raise ValueError(f"'{name}' is a parameter of the model: use --set {name}=VALUE.")


def _of_table(solver: DP, start: Array) -> dict[str, str]:
    table = solver.table()
    seconds = terminal.duration(table.build_time + table.solve_time)
    shown = {"cost-to-go": f"{solver.value(start):.10g}"} if np.isfinite(start).all() else {}
    return shown | {"table": f"{table.value.size:,} points in {seconds}"}


def _numbers(values: Any, style: str) -> str:
    return " ".join(f"{entry:{style}}" for entry in np.ravel(values))


def _fields(result: Any) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in fields(result)}


def _save(trajectory: Trajectory, csv: Path | None, plot: Path | None, title: str) -> None:
    if csv:
        trajectory.write_csv(csv)
    if plot:
        trajectory.plot(plot, title)
