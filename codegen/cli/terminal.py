"""What commands print. Results go to standard output, and progress to standard error."""

from __future__ import annotations

import json
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np

# How long work may go on before a log, which has no spinner, is told of it.
_QUIET_SECONDS = 3
# With these, iLQR's table fits 80 columns.
_WIDTHS = {"cost": 14, "step": 8, "exact": 5}


@contextmanager
def working(message: str) -> Iterator[Callable[[str], None]]:
    """Show that slow work is under way, and yield a function that changes the message.

    What a model file prints meanwhile stays out of the results.
    """
    with (_spinner if sys.stderr.isatty() else _log)(message) as show, redirect_stdout(sys.stderr):
        yield show


@contextmanager
def _spinner(message: str) -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(message)
        yield lambda text: progress.update(task, description=text)


@contextmanager
def _log(message: str) -> Iterator[Callable[[str], None]]:
    messages, is_over = [message], threading.Event()

    def report() -> None:
        printed = None
        while not is_over.wait(_QUIET_SECONDS):
            if (latest := messages[-1]) != printed:
                print(f"{latest} ...", file=sys.stderr)
                printed = latest

    threading.Thread(target=report, daemon=True).start()
    try:
        yield messages.append
    finally:
        is_over.set()


class IterationTable:
    """Prints rows as they come: the first thirty, then one in ten or one a second."""

    def __init__(self) -> None:
        self._count, self._last_printed = 0, time.monotonic()
        self._withheld: Mapping[str, float] | None = None

    def __call__(self, row: Mapping[str, float]) -> None:
        self._count += 1
        if self._count == 1:
            print("  ".join(f"{name:>{_width(name)}}" for name in row))
        self._withheld = row
        is_due = self._count <= 30 or (self._count <= 300 and self._count % 10 == 0)
        if is_due or time.monotonic() - self._last_printed > 1:
            self.flush()

    def flush(self) -> None:
        if row := self._withheld:
            styles = {"cost": "#.10g", "iteration": ".10g", "switches": ".10g"}
            cells = (
                f"{v:{styles.get(name, '.3g')}}".rjust(_width(name)) for name, v in row.items()
            )
            print("  ".join(cells), flush=True)
        self._withheld, self._last_printed = None, time.monotonic()


def _width(name: str) -> int:
    return max(len(name), _WIDTHS.get(name, 9))


def print_summary(rows: Mapping[str, object]) -> None:
    width = max(map(len, rows))
    for label, shown in rows.items():
        print(f"{label:<{width}}  {shown}")


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.1f} {unit}"


def print_json(fields: Mapping[str, Any]) -> None:
    print(json.dumps(_plain(fields)))


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
