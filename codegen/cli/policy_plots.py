"""Pictures of a value and a policy: over a grid, a map, or a list of states."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen.arrays import Array
from codegen.cli.trajectories import new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from codegen.mdp.episodes import Episode
    from codegen.mdp.mdp import MDP
    from codegen.mdp.process import Indices
    from codegen.solvers.dp import DP

# Steps on a map, to the right and down.
_ARROWS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_ARROWS |= {"west": (-1, 0), "east": (1, 0), "north": (0, -1), "south": (0, 1)}
_SHOWN_CONTROLS = 3
_LABELLED_TICKS = 20
# Past this many tiles on a side, a map has no room for text.
_LETTERED_TILES = 16


def of_grid(path: Path, title: str, solver: DP, x: Array) -> None:
    """Over the first two states, with the plan x. Any others are held where the plan ends."""
    about, table = solver.description, solver.table()
    held = [int(np.abs(axis - at).argmin()) for axis, at in zip(table.axes, x[-1], strict=True)]
    if about.nx > 2:
        places = (f"{about.states[i]} = {table.axes[i][held[i]]:.3g}" for i in range(2, about.nx))
        title += f"\nat {', '.join(places)}"
    part: Any = (*[slice(None)] * min(about.nx, 2), *held[2:])
    panels = [("cost-to-go", table.value[part])]
    panels += [(name, table.policy[part][..., a]) for a, name in enumerate(about.controls)]
    panels = panels[: 1 + _SHOWN_CONTROLS]

    # A line from one end of a periodic axis to the other would cross the picture.
    halves = [(a.high - a.low) / 2 if a.is_periodic else np.inf for a in solver.state_axes]
    jumps = np.flatnonzero((np.abs(np.diff(x, axis=0)) > halves)[:, :2].any(axis=1))
    line = np.insert(x, jumps + 1, np.nan, axis=0)

    figure = new_figure(title, 5 * len(panels), 4.3)
    for place, (name, field) in enumerate(panels):
        axes = figure.add_subplot(1, len(panels), place + 1)
        axes.set_title(name, parse_math=False)
        axes.set_xlabel(about.states[0], parse_math=False)
        if about.nx == 1:
            axes.plot(table.axes[0], field, color="C1" if place else "C0")
            axes.grid(alpha=0.3)
            continue
        axes.set_ylabel(about.states[1], parse_math=False)
        colours = {"cmap": "coolwarm"} if place else _value_colours(field)
        mesh = axes.pcolormesh(*table.axes[:2], field.T, rasterized=True, **colours)
        figure.colorbar(mesh)
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())  # whatever the plan does
        ink = "black" if place else "white"
        axes.plot(*line.T[:2], color=ink, lw=1.2)
        axes.plot(*x[0, :2], "o", color=ink, ms=5)
    save_figure(figure, path)


def _value_colours(value: Array) -> dict[str, Any]:
    """States that must break a constraint cost so much that all others would look alike."""
    from matplotlib.colors import SymLogNorm

    typical = np.percentile(value - value.min(), 25)
    if 0 < 100 * typical < np.ptp(value):
        return {"norm": SymLogNorm(typical, vmin=value.min(), vmax=value.max())}
    return {}


def of_process(path: Path, title: str, mdp: MDP, value: Array, policy: Indices) -> None:
    figure = new_figure(title, 10, _height(mdp, 4.6))
    left, right = figure.subplots(1, 2)
    left.set_title("value" if mdp.maximises else "cost-to-go")
    right.set_title("policy")
    goes_on = np.flatnonzero(~mdp.is_terminal)
    if mdp.layout:
        _draw_values(left, mdp.layout, value)
        _draw_map(right, mdp, mdp.layout)
        _draw_actions(right, mdp, mdp.layout, goes_on, policy[goes_on])
    else:
        left.plot(_places(left.xaxis, "state", mdp.states), value, ".")
        states = _places(right.xaxis, "state", mdp.states)[goes_on]
        actions = _places(right.yaxis, "action", mdp.actions)[policy[goes_on]]
        right.plot(states, actions, ".", color="C1")
    save_figure(figure, path)


def of_episode(path: Path, title: str, mdp: MDP, episode: Episode) -> None:
    figure = new_figure(title, 6.5, _height(mdp, 5.8))
    if mdp.layout:
        axes = figure.add_subplot()
        _draw_map(axes, mdp, mdp.layout)
        # A drift with time keeps repeated visits apart.
        drift = np.linspace(-0.25, 0.25, len(episode.states))
        rows, columns = np.divmod(episode.states, len(mdp.layout[0])) + drift
        axes.plot(columns, rows, ".-", lw=0.8)
        axes.plot(columns[-1], rows[-1], "o", color="C3")
    else:
        top, bottom = figure.subplots(2, sharex=True)
        top.plot(_places(top.yaxis, "state", mdp.states)[episode.states], ".-")
        actions = _places(bottom.yaxis, "action", mdp.actions)[episode.actions]
        bottom.plot(actions, ".-", color="C1", drawstyle="steps-post")
        bottom.set_xlabel("step")
    save_figure(figure, path)


def _height(mdp: MDP, of_a_square: float) -> float:
    share = len(mdp.layout) / len(mdp.layout[0]) if mdp.layout else 0.8
    return 0.7 + of_a_square * float(np.clip(share, 0.3, 1.5)) * 0.85


def _places(axis: Axis, kind: str, labels: Sequence[Hashable]) -> Array:
    """Where each label stands on this axis: at its number, or else in order."""
    axis.set_label_text(kind)
    axis.grid(alpha=0.3)
    if all(isinstance(label, Real) for label in labels):
        return np.array(labels, float)
    ticks = range(0, len(labels), 1 + (len(labels) - 1) // _LABELLED_TICKS)
    slant = 90 if axis is axis.axes.xaxis else 0
    axis.set_ticks(ticks, [f"{labels[i]!s:.24}" for i in ticks], parse_math=False, rotation=slant)
    return np.arange(len(labels), dtype=float)


def _has_room(layout: Sequence[str]) -> bool:
    return max(len(layout), len(layout[0])) <= _LETTERED_TILES


def _text_size(layout: Sequence[str]) -> float:
    return min(11, 75 / max(len(layout), len(layout[0])))


def _draw_values(axes: Axes, layout: Sequence[str], value: Array) -> None:
    image = axes.imshow(field := value.reshape(len(layout), -1))
    axes.figure.colorbar(image, shrink=0.8)
    for (row, column), number in np.ndenumerate(field) if _has_room(layout) else ():
        ink = "black" if number > field.min() + 0.6 * np.ptp(field) else "white"
        style = {"ha": "center", "va": "center", "size": _text_size(layout), "color": ink}
        axes.text(column, row, f"{number:.3g}", style)
    axes.set(xticks=[], yticks=[])


def _draw_map(axes: Axes, mdp: MDP, layout: Sequence[str]) -> None:
    """Terminal tiles are grey, and a tile has its letter unless that is the commonest."""
    tiles = "".join(layout)
    axes.imshow(mdp.is_terminal.reshape(len(layout), -1), cmap="Greys", vmin=0, vmax=3)
    axes.set(xticks=[], yticks=[])
    if not _has_room(layout):
        return
    axes.hlines(np.arange(len(layout)) - 0.5, -0.5, len(layout[0]) - 0.5, color="0.8", lw=0.8)
    axes.vlines(np.arange(len(layout[0])) - 0.5, -0.5, len(layout) - 0.5, color="0.8", lw=0.8)
    commonest = max(sorted(set(tiles)), key=tiles.count)
    for state, tile in enumerate(tiles):
        row, column = divmod(state, len(layout[0]))
        if tile != commonest:
            style = {"va": "top", "size": _text_size(layout), "parse_math": False}
            axes.text(column - 0.44, row - 0.44, tile, style)


def _draw_actions(
    axes: Axes, mdp: MDP, layout: Sequence[str], states: Indices, actions: Indices
) -> None:
    """Arrows for the actions that are named for a direction, and the names of the others."""
    rows, columns = np.divmod(states, len(layout[0]))
    steps = np.array([_ARROWS.get(str(label).lower(), (0, 0)) for label in mdp.actions])[actions]
    moves = steps.any(axis=1)
    if moves.any():
        axes.quiver(
            columns[moves], rows[moves], *steps[moves].T, color="C0", pivot="middle",
            angles="xy", scale_units="xy", scale=1.8, units="xy", width=0.05,
        )  # fmt: skip
    for index in np.flatnonzero(~moves) if _has_room(layout) else ():
        style = {"ha": "center", "va": "center", "size": _text_size(layout), "parse_math": False}
        axes.text(columns[index], rows[index], str(mdp.actions[int(actions[index])]), style)
