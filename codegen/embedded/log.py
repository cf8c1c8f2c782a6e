"""The columns of an export's log: all that a call of `control` is given, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass

from codegen.description import numbered
from codegen.embedded.names import suffixes
from codegen.logs import Column
from codegen.solvers.base import Solver


@dataclass(frozen=True)
class LogColumns:
    """In the order of a row. A parameter's group is its name after a colon."""

    groups: dict[str, list[Column]]

    @property
    def all(self) -> list[Column]:
        return [column for group in self.groups.values() for column in group]

    @property
    def header(self) -> str:
        return ",".join(column.name for column in self.all)

    def start_of(self, group: str) -> int:
        return self.all.index(self.groups[group][0])


def log_columns(solver: Solver, has_setters: bool = True) -> LogColumns:
    about = solver.description
    lags = range(about.depth, 0, -1)
    shared = [p for p in about.parameters if has_setters and not p.per_stage]
    per_stage = [p for p in about.parameters if has_setters and p.per_stage]
    labels = {
        "t": ["t"] * about.uses_time,
        "t_rest": ["t_rest"] * about.uses_time,
        "cold": ["cold"],
        "max_iterations": ["max_iterations"],
        "x": about.states,
        "previous": [f"{control}_before_{lag}" for lag in lags for control in about.controls],
        **{f":{p.name}": _entries(p.name, p.size) for p in shared},
        **{
            f":{p.name}": [
                f"{entry}_at_{k}"
                for k in range(solver.horizon + 1)
                for entry in _entries(p.name, p.size)
            ]
            for p in per_stage
        },
        "u": about.controls,
        "status": ["status"],
    }
    # The user's names keep their spelling first, and may also be as `simulate --csv` writes them.
    order = ["x", "u", *(group for group in labels if group not in ("x", "u"))]
    texts = [text for group in order for text in labels[group]]
    as_simulated = numbered(["t", *about.states, *about.controls])[1:]
    spelled = iter(suffixes(texts, ["t"] * ("t" in texts[: len(as_simulated)])))
    aliases = iter(as_simulated)
    groups = {
        group: [Column(next(spelled), next(aliases, text)) for text in labels[group]]
        for group in order
    }
    return LogColumns({group: groups[group] for group in labels if groups[group]})


def _entries(name: str, size: int) -> list[str]:
    return [name] if size == 1 else [f"{name}_{index}" for index in range(size)]
