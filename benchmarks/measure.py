"""Timing, Markdown tables and verdicts, for every suite."""

from __future__ import annotations

import gc
import math
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from time import perf_counter, process_time
from typing import TypeVar

from codegen.native.compiler import Compiler

Key = TypeVar("Key")

# How long one contender runs before the next takes over: enough to warm the caches.
_TURN_SECONDS = 0.01


def fastest(
    calls: Mapping[Key, Callable[[], object]],
    seconds: float = 1.0,
    rounds: int = 3,
    *,
    is_serial: bool = False,
) -> dict[Key, float]:
    """The shortest time of each call. They take turns, for at least `seconds` and `rounds`.

    Calls that work in one thread and never wait are not charged for other processes' time.
    """
    best = dict.fromkeys(calls, math.inf)
    deadline = perf_counter() + seconds
    gc.disable()
    try:
        while rounds > 0 or perf_counter() < deadline:
            rounds -= 1
            for key, call in calls.items():
                turn_ends = perf_counter() + _TURN_SECONDS
                best[key] = min(best[key], _clock(call, is_serial))
                while perf_counter() < turn_ends:
                    best[key] = min(best[key], _clock(call, is_serial))
    finally:
        gc.enable()
    return best


def _clock(call: Callable[[], object], is_serial: bool) -> float:
    cpu_start, start = process_time(), perf_counter()
    call()
    elapsed = perf_counter() - start
    return min(elapsed, process_time() - cpu_start) if is_serial else elapsed


def duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
    unit, size = next((pair for pair in units if seconds >= pair[1]), units[-1])
    return f"{figure(seconds / size)} {unit}"


def ratio(value: float) -> str:
    return f"{figure(value)}×"


def figure(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n### {title}\n")
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print()


def verdict(claim: str, is_met: bool) -> None:
    print(f"- {claim}: {'met' if is_met else '**NOT MET**'}")


def at_least(what: str, value: float, target: float) -> None:
    """The verdict on a ratio."""
    verdict(f"{what} is {ratio(value)}; the target is at least {target:g}×", value >= target)


def at_most(what: str, value: float, target: float) -> None:
    verdict(f"{what} is {ratio(value)}; the target is at most {target:g}×", value <= target)


def versions(*packages: str) -> str:
    """Of the named distributions. Exits with advice if one is missing."""
    try:
        return ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    except metadata.PackageNotFoundError as error:
        sys.exit(f"{error.name} is missing. Run `pip install -r benchmarks/requirements.txt`.")


def machine() -> str:
    info = Path("/proc/cpuinfo")
    listed = dict(re.findall(r"^(.+?)\s*: (.*)", info.read_text() if info.exists() else "", re.M))
    cpu = listed.get("model name", platform.machine())
    if "cpu family" in listed:
        cpu += f" (family {listed['cpu family']}, model {listed['model']})"
    command = [Compiler.find().command[0], "--version"]
    compiler = subprocess.run(command, capture_output=True, text=True).stdout.partition("\n")[0]
    return (
        f"{cpu}, {os.cpu_count()} cores; {compiler}; Python {platform.python_version()}, "
        f"{versions('numpy', 'casadi', 'sympy')}"
    )
