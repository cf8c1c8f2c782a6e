"""What the commands' arguments mean for a finite decision process."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from codegen.errors import unknown_name
from codegen.mdp.mdp import MDP

SOLVE = ("discount", "method", "tolerance", "max_iterations")


def refuse_others(mdp: MDP, solver: str | None, parameters: Collection[str] | None) -> None:
    if solver is not None and solver.lower() != "dp":
        raise ValueError(
            f"{mdp.name} is an MDP, whose only solver is dp, not {solver}. Choose an algorithm "
            "as in --option method=policy_iteration."
        )
    if parameters:
        raise ValueError(
            f"{mdp.name} is an MDP, which has no parameters to --set. Edit its file, or use "
            "--option discount=VALUE."
        )


def read(mdp: MDP, given: Mapping[str, Any], known: Collection[str]) -> tuple[MDP, dict[str, Any]]:
    """The process at the given discount, and the other options."""
    for name in given:
        if name not in known:
            raise ValueError(unknown_name("option of an MDP", name, known))
    options = dict(given)
    return mdp.with_discount(options.pop("discount", mdp.discount)), options


def start(mdp: MDP, typed: Any) -> int:
    """The state with this label. By default the layout's S, or else the first that goes on."""
    if typed is None:
        marked = "".join(mdp.layout or ()).find("S")
        return marked if marked >= 0 else int(np.argmin(mdp.is_terminal))
    wanted = tuple(typed) if isinstance(typed, list) else typed
    for index, label in enumerate(mdp.states):
        if label == wanted or _bare(label) == _bare(wanted):
            return index
    raise ValueError(
        f"--x0: {wanted!r} is not among the states, which are written as {mdp.states[0]!r}."
    )


def _bare(label: object) -> str:
    """A shell takes quotes away, and few type the brackets of a tuple."""
    return "".join(character for character in str(label) if character not in "'\"() ")
