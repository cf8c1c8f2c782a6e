"""What the commands do with a model file that binds an MDP."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from codegen.arrays import Array
from codegen.cli import arguments, policy_plots, terminal
from codegen.cli.trajectories import write_csv
from codegen.mdp import compiled, settings
from codegen.mdp.mdp import MDP
from codegen.mdp.process import Indices

_SHOWN_STATES = 40
_DEFAULT_STEPS = 100


@dataclass(frozen=True)
class Command(arguments.Flags):
    mdp: MDP

    def solve(self) -> None:
        mdp, options, start = self._read("horizon")
        if "horizon" in options:
            value, policy, fields, summary = _over_horizon(mdp, options)
        else:
            value, policy, fields, summary = self._for_ever(mdp, options)

        header = ["state", "value", "action"]
        if self.as_json:
            terminal.print_json(fields | {name: _labels(getattr(mdp, name)) for name in _KINDS})
        else:
            shown = list(_rows(mdp, value, policy, range(min(len(value), _SHOWN_STATES))))
            _print_columns([header, *([state, f"{v:.10g}", action] for state, v, action in shown)])
            if hidden := len(value) - len(shown):
                print(f"... and {hidden:,} more states, which --csv and --json have.")
            print()
            first = {"start": mdp.states[start], "value": f"{value[start]:.10g}"}
            terminal.print_summary(first | summary)
        if self.csv:
            write_csv(self.csv, header, _rows(mdp, value, policy, range(len(value))))
        if self.plot:
            stage = f", first of {options['horizon']} stages" if "horizon" in options else ""
            title = f"{mdp.name}: discount {mdp.discount:g}{stage}"
            policy_plots.of_process(self.plot, title, mdp, value, policy)

    def simulate(self, steps: int | None, plant: Path | None) -> None:
        if plant is not None:
            raise ValueError(f"{self.mdp.name} is an MDP, which takes no --plant.")
        mdp, options, start = self._read("seed")
        seed, best = options.pop("seed", 0), mdp.solve(**options)
        steps = _DEFAULT_STEPS if steps is None else steps
        with terminal.working(f"Simulating {steps} steps"):
            episode = mdp.simulate(best.policy, mdp.states[start], steps, seed)

        states = _labels(mdp.states[index] for index in episode.states)
        actions = _labels(mdp.actions[index] for index in episode.actions)
        word = "reward" if mdp.maximises else "cost"
        if self.as_json:
            terminal.print_json(vars(episode) | {"states": states, "actions": actions})
        else:
            terminal.print_summary(
                {
                    "steps": f"{len(actions)}{', and then it ended' * episode.has_ended}",
                    "final state": states[-1],
                    f"discounted {word}": f"{episode.total:.10g}",
                    "expected": f"{best.value[start]:.10g} over a whole episode",
                }
            )
        if self.csv:
            columns = states, [*actions, ""], [*episode.rewards.tolist(), ""]
            rows = ([step, *row] for step, row in enumerate(zip(*columns, strict=False)))
            write_csv(self.csv, ["step", "state", "action", f"mean {word}"], rows)
        if self.plot:
            policy_plots.of_episode(self.plot, f"{mdp.name}: seed {seed}", mdp, episode)

    def _read(self, *own_options: str) -> tuple[MDP, dict[str, Any], int]:
        settings.refuse_others(self.mdp, self.solver, self.parameters)
        given = arguments.solver_options(self.options)
        mdp, options = settings.read(self.mdp, given, (*settings.SOLVE, *own_options))
        return mdp, options, settings.start(mdp, self.x0 and arguments.value(self.x0))

    def _for_ever(self, mdp: MDP, options: dict[str, Any]) -> _Found:
        table = terminal.IterationTable()
        best = mdp.solve(**options, callback=None if self.as_json else table)
        if not self.as_json:
            table.flush()
            print()
        names = ["value", "policy", "error_bound", "iterations", "solve_time"]
        fields = {name: getattr(best, name) for name in [*names, *["q"] * self.as_json]}
        summary = {
            "error bound": f"{best.error_bound:.2g}",
            "iterations": best.iterations,
            "time": terminal.duration(best.solve_time),
        }
        return best.value, best.policy, fields, summary


# The value and the policy to show, the fields of the JSON, and the lines of the summary.
_Found = tuple[Array, Indices, dict[str, Any], dict[str, Any]]
_KINDS = ("states", "actions")


def _over_horizon(mdp: MDP, options: dict[str, Any]) -> _Found:
    if unused := options.keys() - {"horizon"}:
        raise ValueError(f"A horizon is solved by backward induction, which has no {unused.pop()}.")
    if options["horizon"] == 0:
        raise ValueError("horizon must be at least 1.")
    compiled.library()  # before the clock starts, since the first use compiles it
    started = time.perf_counter()
    schedule = mdp.backward_induction(options["horizon"])
    seconds = time.perf_counter() - started
    summary = {"horizon": f"{len(schedule.policy)} stages, of which the first is shown"}
    fields = vars(schedule) | {"solve_time": seconds}
    return (
        schedule.value[0],
        schedule.policy[0],
        fields,
        summary | {"time": terminal.duration(seconds)},
    )


def build(mdp: MDP, output: Path | None, solvers: list[str]) -> None:
    for solver in solvers:
        settings.refuse_others(mdp, solver, None)
    explanation = "An MDP has no code of its own, so there is no folder to write."
    if output is not None:
        raise ValueError(f"{explanation} `codegen export` writes its policy as C.")
    with terminal.working("Compiling the library that all MDPs share"):
        compiled.library()
    print(
        f"Checked {mdp.name}: {len(mdp.states):,} states and {len(mdp.actions):,} actions. "
        f"The library that all MDPs share is in the cache.\n{explanation}"
    )


def _rows(mdp: MDP, value: Array, policy: Indices, states: range) -> Iterator[list[Any]]:
    for index in states:
        action = "" if mdp.is_terminal[index] else mdp.actions[int(policy[index])]
        yield [_label(mdp.states[index]), float(value[index]), _label(action)]


def _print_columns(rows: list[list[Any]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.rjust, map(str, row), widths)).rstrip())


def _label(label: Hashable) -> object:
    """A number stays one, and all else becomes text."""
    plain = label.item() if isinstance(label, np.generic) else label
    return plain if type(plain) in (int, float) else str(plain)


def _labels(labels: Iterable[Hashable]) -> list[object]:
    return list(map(_label, labels))
