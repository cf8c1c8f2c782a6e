"""Signs of life from a long run, on standard error."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_INTERVAL_SECONDS = 3
QUIET_SECONDS = 1.0


class Progress:
    """For work of unknown length: a line every few seconds, and so nothing for a short run."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._started = self._printed = time.monotonic()

    def __call__(self, state: str) -> None:
        now = time.monotonic()
        if now - self._printed >= _INTERVAL_SECONDS:
            self._printed = now
            print(f"{self._title}: {state} ({now - self._started:.0f} s)", file=sys.stderr)


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Shown only in a terminal. Yields a function to call with the number of newly done items."""
    due, finished, bar = time.monotonic() + QUIET_SECONDS, 0, None

    def advance(count: int) -> None:
        nonlocal finished, bar
        finished += count
        if bar:
            bar.update(bar.task_ids[0], completed=finished)
        elif time.monotonic() >= due and sys.stderr and sys.stderr.isatty():
            bar = stack.enter_context(_new_bar())
            bar.add_task(label, total=total, completed=finished)

    with ExitStack() as stack:
        yield advance


def _new_bar() -> Any:
    from rich import progress as rich
    from rich.console import Console

    label = rich.TextColumn("{task.description}", markup=False)
    columns = label, rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn()
    console = Console(stderr=True)
    return rich.Progress(*columns, console=console, transient=True, redirect_stdout=False)
