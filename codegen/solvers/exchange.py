"""One compiled solver, and the array through which it takes arguments and gives results."""

from __future__ import annotations

from typing import Any

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.description import Description
from codegen.native import loader

# The fields of `Exchange` in runtime/desktop/driver.h.
START_TIME, ITERATIONS_ALLOWED, HAS_U_GUESS, HAS_X_GUESS, IS_WATCHED = range(5)
RESULT = slice(5, 9)  # cost, iterations, violation, seconds
FAULT = slice(9, 12)  # part, stage, index
FIGURES = slice(12, 16)
_HEADER = 16


class Exchange:
    def __init__(self, library: Any, description: Description, sizes: list[int], free: int) -> None:
        """`sizes` starts with the horizon; `free` is the number of optimised parameters."""
        nx, nu, N = description.nx, description.nu, sizes[0]
        c_sizes, null = loader.pointer(np.array(sizes, np.int64), "int64_t"), loader.ffi().NULL
        scratch = loader.workspace(library.codegen_bytes(null, null), "This solver")
        self._memory = loader.workspace(library.codegen_bytes(scratch, c_sizes), "This solver")

        plan_size = (N + 1) * nx + N * nu + N * nu * nx + free
        whole = np.zeros(_HEADER + nx + nu + plan_size)
        parts = arrays.split(whole, [(_HEADER,), (nx,), (nu,), (plan_size,)])
        self.header, self.state, self.control, plan = parts
        self.x, self.u, self.K, self.free = arrays.split(
            plan, [(N + 1, nx), (N, nu), (N, nu, nx), (free,)]
        )
        self.result = self.header[RESULT]
        self.library = library
        self.driver = library.codegen_create(self._memory, c_sizes, loader.pointer(whole))

    def set(self, name: str, values: Any) -> None:
        array = np.ascontiguousarray(values, np.float64)
        if not self.library.codegen_set(self.driver, name.encode(), loader.pointer(array)):
            raise KeyError(name)

    def get(self, name: str, size: int) -> Array:
        array = np.zeros(size)
        if not self.library.codegen_get(self.driver, name.encode(), loader.pointer(array)):
            raise KeyError(name)
        return array
