"""Signs of life from a long run, on standard error."""

from __future__ import annotations

import sys
import time

_INTERVAL_SECONDS = 3


class Progress:
    """Prints a line every few seconds, and so nothing for a short run."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._started = self._printed = time.monotonic()

    def __call__(self, state: str) -> None:
        now = time.monotonic()
        if now - self._printed >= _INTERVAL_SECONDS:
            self._printed = now
            print(f"{self._title}: {state} ({now - self._started:.0f} s)", file=sys.stderr)
