"""Where a closed loop stays if its solver has no deadline. The export's own loop is held to it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from codegen.arrays import Array
from codegen.embedded.calls import answer, closed_loop
from codegen.embedded.parts import Core, Request
from codegen.embedded.recording import Recording
from codegen.embedded.rounding import scale_of
from codegen.errors import SolveError

# A loop may take another way round, so each state has this many times its range on either side.
_MARGIN = 2


@dataclass(frozen=True)
class Envelope:
    """A loop has run away once a state is outside it while the plan costs more than this."""

    steps: int
    low: Array
    high: Array
    cost: float


def find_envelope(core: Core, recording: Recording, request: Request) -> Envelope:
    make, loop = core.reference, recording.loop
    if core.unhurried:
        with suppress(SolveError):
            make, loop = core.unhurried, closed_loop(core.unhurried(), request)
    found = answer(core, make, loop)
    states = np.vstack([loop[0].x, found.next_x[np.isfinite(found.next_x).all(axis=1)]])
    margin = _MARGIN * scale_of(np.ptp(states, axis=0, keepdims=True))
    cost = 2 * np.nanmax(found.cost) - np.nanmin(found.cost) if core.compares_cost else -np.inf
    return Envelope(len(loop), states.min(axis=0) - margin, states.max(axis=0) + margin, cost)
