"""Dynamic programming on a grid."""

from __future__ import annotations

from codegen.description import Description
from codegen.solvers.base import COMMON_OPTIONS, Solver


class DP(Solver):
    name = "dp"
    option_table = COMMON_OPTIONS

    @classmethod
    def programs(cls, description: Description) -> list[str]:
        return []
