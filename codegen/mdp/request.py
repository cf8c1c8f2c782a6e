"""What a solve is asked to do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from codegen.mdp.compiled import Watcher
from codegen.mdp.process import Indices

METHODS = ("modified_policy_iteration", "policy_iteration", "value_iteration")


@dataclass(frozen=True)
class Request:
    method: str | None  # None is whatever is fastest
    tolerance: float
    max_iterations: int
    watcher: Watcher
    name_state: Callable[[int], str]
    policy: Indices | None = None  # where policy iteration starts

    @property
    def evaluates(self) -> bool:
        return self.method != "value_iteration"

    @property
    def rounds_left(self) -> int:
        return max(0, self.max_iterations - self.watcher.rounds)
