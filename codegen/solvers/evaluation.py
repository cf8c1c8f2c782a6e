"""The model and its derivatives at a point, from the same C that the solvers run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.native import loader
from codegen.native.source import Source
from codegen.solvers.parameters import at_one_stage

Given = Mapping[str, Any] | None


class Values(NamedTuple):
    f: Array
    l: Array
    terminal_cost: Array
    u_min: Array
    u_max: Array
    x_min: Array
    x_max: Array
    dt: Array


@dataclass(frozen=True, eq=False)
class Expansion:
    """A stage's next state f and cost l, with their exact derivatives."""

    f: Array
    A: Array
    B: Array
    l: float
    lx: Array
    lu: Array
    lxx: Array
    lux: Array
    luu: Array
    _find_fzz: Callable[[], Array] = field(repr=False)

    @cached_property
    def _fzz(self) -> Array:
        return self._find_fzz()

    @property
    def fxx(self) -> Array:
        """(nx, nx, nx): the Hessian of each entry of f. It is compiled on first use."""
        return self._fzz[:, : len(self.f), : len(self.f)]

    @property
    def fux(self) -> Array:
        return self._fzz[:, len(self.f) :, : len(self.f)]

    @property
    def fuu(self) -> Array:
        return self._fzz[:, len(self.f) :, len(self.f) :]


@dataclass(frozen=True, eq=False)
class TerminalExpansion:
    l: float
    lx: Array
    lxx: Array


class Evaluator:
    def __init__(self, source: Source, expansion_program: str = "expansion") -> None:
        self.source, self._expansion_program = source, expansion_program

    def next_state(self, x: Any, u: Any, parameters: Given = None, t: float = 0) -> Array:
        """The state one stage after x, under the control u."""
        return self.values(x, u, parameters, t).f

    def values(self, x: Any, u: Any, parameters: Given = None, t: float = 0) -> Values:
        """The next state, the stage and terminal costs, the bounds and dt."""
        nx, nu = self.source.description.nx, self.source.description.nu
        shapes = [(nx,), (), (), (nu,), (nu,), (nx,), (nx,), ()]
        return Values(*self._evaluate("values", self._point(x, u, parameters, t), shapes))

    def expansion(
        self, x: Any, u: Any, parameters: Given = None, t: float = 0, *, gauss_newton: bool = False
    ) -> Expansion:
        """With `gauss_newton`, a running cost's Hessian leaves out the dynamics' curvature."""
        about, point = self.source.description, self._point(x, u, parameters, t)
        is_exact = about.has_running_cost and not gauss_newton
        f, l, lz, F_transposed, H = self._expand(point, is_exact)[:5]
        nx, F, H = about.nx, F_transposed.T, _symmetric(H)
        return Expansion(
            *(f, F[:, :nx].copy(), F[:, nx:].copy(), float(l), lz[:nx], lz[nx:]),
            *(H[:nx, :nx].copy(), H[nx:, :nx].copy(), H[nx:, nx:].copy()),
            lambda: _symmetric(self._expand(point, is_exact=True)[-1]),
        )

    def terminal_expansion(
        self, x: Any, parameters: Given = None, t: float = 0
    ) -> TerminalExpansion:
        about = self.source.description
        point = self._point(x, about.u_guess[0], parameters, t)
        l, lx, H = self._expand(point, is_exact=False)[5:]
        return TerminalExpansion(float(l), lx, _symmetric(H[: about.nx, : about.nx]))

    def _point(self, x: Any, u: Any, parameters: Given, t: float) -> tuple[Array, Array]:
        about = self.source.description
        z = np.concatenate([arrays.vector(x, about.nx, "x"), arrays.vector(u, about.nu, "u")])
        return z, np.concatenate([at_one_stage(about, parameters), arrays.vector(t, 1, "t"), [0]])

    def _expand(self, point: tuple[Array, Array], is_exact: bool) -> list[Array]:
        nx, nz = self.source.description.nx, len(point[0])
        shapes = [(nx,), (), (nz,), (nz, nx), (nz, nz), (), (nx,), (nz, nz)]
        if is_exact:
            return self._evaluate("expansion_exact", point, [*shapes, (nx, nz, nz)])
        return self._evaluate(self._expansion_program, point, shapes)

    def _evaluate(self, program: str, point: tuple[Array, Array], shapes: list[Any]) -> list[Array]:
        library, null = self.source.library(program), loader.ffi().NULL
        results = np.zeros(sum(map(math.prod, shapes)))
        memory = loader.workspace(library.codegen_bytes(null, null), "This evaluation")
        library.codegen_evaluate(memory, *map(loader.pointer, (results, *point)))
        return arrays.split(results, shapes)


def _symmetric(lower: Array) -> Array:
    return lower + np.tril(lower, -1).swapaxes(-1, -2)
