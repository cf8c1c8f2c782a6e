"""A progress bar, for long runs in a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

QUIET_SECONDS = 1.0


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of items finished since its last call."""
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
