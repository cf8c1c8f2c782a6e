"""Crocoddyl's BoxFDDP, through the C++ action model in crocoddyl.cpp."""

from __future__ import annotations

from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import casadi as ca
import cffi
import numpy as np

from benchmarks import measure
from benchmarks.peers import build
from benchmarks.peers.stages import Outcome, Stages
from codegen.arrays import Array

# Its default of 100 stops short of the optimum of `parking`. Ours has the same limit as this.
_MAX_ITERATIONS = 1000

_ffi = cffi.FFI()
_ffi.cdef("""
typedef struct { void *values, *derivatives; int nonzeros; const int *matrix, *offset; } Functions;
void *create(int nx, int nu, int horizon, const Functions *stage, const Functions *end,
             const double *u_min, const double *u_max, const double *x, const double *u);
void destroy(void *peer);
int last_iteration(void *peer);
bool solve(void *peer, int max_iterations);
void control(void *peer, const double *x);
void read_plan(void *peer, double *x, double *u);

void stage_values(void), stage_derivatives(void), end_values(void), end_derivatives(void);
""")


class StageCode:
    """The C of a step, the costs and their derivatives, and where each nonzero belongs."""

    def __init__(self, stages: Stages) -> None:
        x, u, step = stages.x, stages.u, stages.step
        lxx, lx = ca.hessian(stages.cost, x)
        luu, lu = ca.hessian(stages.cost, u)
        F = ca.jacobian(step, ca.vertcat(x, u))
        Vxx, Vx = ca.hessian(stages.terminal, x)
        # In the order of `matrices` in crocoddyl.cpp.
        self.matrices = {
            "stage": [lx, lxx, lu, luu, ca.jacobian(lx, u), F[:, : x.numel()], F[:, x.numel() :]],
            "end": [Vx, Vxx],
        }
        values = {"stage": [stages.cost, ca.densify(step)], "end": [stages.terminal]}
        self.functions = []
        for part, matrices in self.matrices.items():
            nonzeros = ca.vertcat(*(entry for matrix in matrices for entry in matrix.nonzeros()))
            self.functions += [
                build.function(f"{part}_values", [x, u], values[part]),
                build.function(f"{part}_derivatives", [x, u], [nonzeros]),
            ]
        self.source = build.generate(self.functions)

    def bind(self, library: Any, part: str) -> list[Any]:
        """The fields of a `Functions`."""
        offsets = [matrix.sparsity().find() for matrix in self.matrices[part]]
        which = [index for index, each in enumerate(offsets) for _ in each]
        return [
            getattr(library, f"{part}_values"),
            getattr(library, f"{part}_derivatives"),
            len(which),
            _ffi.new("int[]", which),
            _ffi.new("int[]", [offset for each in offsets for offset in each]),
        ]


class Crocoddyl:
    def __init__(self, stages: Stages) -> None:
        assert stages.path.is_empty(), "BoxFDDP has no path constraints"
        self.stages, self._c = stages, _action_model()
        code = StageCode(stages)
        self._library = _ffi.dlopen(str(build.compiled(code.source, build.GCC)))
        self._fields = [code.bind(self._library, part) for part in code.matrices]
        guess = stages.roll_out(stages.x0), stages.u_guess
        peer = self._c.create(
            stages.x.numel(),
            stages.u.numel(),
            stages.horizon,
            *(_ffi.new("Functions *", fields) for fields in self._fields),
            *(array.ravel().tolist() for array in (stages.u_min, stages.u_max, *guess)),
        )
        self._peer = _ffi.gc(peer, self._c.destroy)

    def solve(self) -> Any:
        return self._c.solve(self._peer, _MAX_ITERATIONS)

    def outcome(self) -> Outcome:
        converged = self.solve()
        # Its counter is the index of the last iteration, until it runs out of them.
        iterations = self._c.last_iteration(self._peer) + converged
        return self.stages.judge(*self.plan(), iterations, converged)

    def control(self, x: Array) -> None:
        self._c.control(self._peer, _pointer(x))

    def plan(self) -> tuple[Array, Array]:
        u = np.empty_like(self.stages.u_guess)
        x = np.empty((len(u) + 1, len(self.stages.x0)))
        self._c.read_plan(self._peer, _pointer(x), _pointer(u))
        return x, u


def _pointer(array: Array) -> Any:
    return _ffi.from_buffer("double[]", array.data)


@cache
def _action_model() -> Any:
    release = measure.versions("crocoddyl", "cmeel-eigen")
    prefix = metadata.distribution("crocoddyl").locate_file("cmeel.prefix")
    # With -march=native, Eigen would align its arrays otherwise than the wheel does, and crash.
    command = [
        "g++", "-std=c++17", "-O2", "-DNDEBUG", f"-I{prefix}/include", f"-I{prefix}/include/eigen3",
        "-x", "c++", "-", f"-L{prefix}/lib", f"-Wl,--disable-new-dtags,-rpath,{prefix}/lib",
        "-lcrocoddyl",
    ]  # fmt: skip
    source = f"// {release}\n{Path(__file__).with_suffix('.cpp').read_text()}"
    return _ffi.dlopen(str(build.compiled(source, command)))
