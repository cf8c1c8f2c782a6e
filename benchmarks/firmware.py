"""Instructions, memory and flash of exported real-time iterations, on emulated boards."""

from __future__ import annotations

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import measure, problems
from benchmarks.loops.problems import LOOPS
from codegen.embedded import layout
from codegen.embedded.export import export_model
from codegen.embedded.parts import Request
from codegen.embedded.targets import TARGETS, find_target
from codegen.embedded.verify import verify
from codegen.errors import BuildError


class Cost(NamedTuple):
    instructions: int  # of the worst step
    memory: float = math.inf  # RAM and stack
    flash: float = math.inf


class Case(NamedTuple):
    problem: str
    horizon: int
    remark: str = ""
    request: dict[str, Any] | None = None
    budget: Cost | None = None  # on the Cortex-M4F


_UNITS = ("instructions", "bytes of RAM and stack", "bytes of flash")
_CARTPOLE = Cost(50_000, 4_000, 16_000)
_REVERSAL = {"x0": [-130, 110], "parameters": {"goal": [-130, -110]}}
_CASES = (
    Case("quadrotor", 10, budget=Cost(200_000, 10_000, 64_000)),
    Case("quadrotor", 10, "for size", {"optimize": "size"}, Cost(300_000, 10_000, 32_000)),
    Case("quadrotor", 10, "GNMS", {"solver": "gnms"}),
    Case("cartpole", 20, "hanging", {"x0": [0, math.pi, 0, 0]}, _CARTPOLE),
    Case("cartpole", 20, "from 1 rad", {"x0": [0, 1, 0, 0]}, _CARTPOLE),
    Case("cartpole", 20, "from 1,000 rad", {"x0": [0, 1000, 0, 0]}, _CARTPOLE),
    Case("obstacles", 20, "with constraints"),
    Case("motor", 4, "from rest", {"parameters": {"goal": [-130, 110]}}, Cost(25_000)),
    Case("motor", 4, "reversing", _REVERSAL, Cost(25_000)),
    Case("linear_quadrotor", 10, budget=Cost(350_000), request={"steps": 120}),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks firmware", description=__doc__)
    parser.add_argument("--target", choices=TARGETS[1:], default="cortex-m4f")
    target = find_target(parser.parse_args().target, "float32")
    try:
        target.require_tools()
    except BuildError as error:
        sys.exit(str(error))

    rows, verdicts = [], []
    for case in _CASES:
        label = ", ".join(filter(None, [case.problem, case.remark]))
        options = {"horizon": case.horizon, "max_iterations": 1}
        request = Request(name=case.problem, options=options, **case.request or {})
        is_loop = case.problem in ("motor", "linear_quadrotor")
        model = LOOPS[case.problem]().model() if is_loop else problems.model(case.problem)
        with tempfile.TemporaryDirectory() as folder:
            layout.write(export_model(model, request), Path(folder))
            report = verify(Path(folder), target.name)
        if not report.passed:
            sys.exit(f"{label}: {report.failures[0]}")
        work = [
            report.instructions or 0,
            report.mean_instructions or 0,
            report.budget_instructions or 0,
        ]
        ram, stack = report.ram_bytes or 0, report.stack_bytes or 0
        cost = Cost(work[0], ram + stack, report.flash_bytes or 0)
        figures = (f"{figure:,}" for figure in (*work, ram, stack, cost.flash))
        rows.append([label, case.horizon, *figures, f"{report.max_error:.0e}"])
        if case.budget and target.name == "cortex-m4f":
            limits = zip(case.budget, _UNITS, strict=True)
            claim = ", ".join(f"{limit:,} {unit}" for limit, unit in limits if limit < math.inf)
            is_met = all(used <= limit for used, limit in zip(cost, case.budget, strict=True))
            verdicts.append((f"{label}: at most {claim}", is_met))

    header = [
        "Export",
        "N",
        "Worst step",
        "Mean step",
        "Whole budget",
        "RAM",
        "Stack",
        "Flash",
        "Error",
    ]
    measure.table(f"Instructions and bytes on {target.name}", header, rows)
    for verdict in verdicts:
        measure.verdict(*verdict)
    for tool in (target.compiler[0], target.emulator[0]):
        version = subprocess.run([tool, "--version"], capture_output=True, text=True).stdout
        print("-", version.partition("\n")[0])
