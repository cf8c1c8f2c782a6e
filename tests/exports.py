"""Exports as firmware sees them: compiled strictly, and called through their header."""

import re
import subprocess

import cffi
import numpy as np

from codegen.embedded import layout
from codegen.embedded.export import export_model
from codegen.embedded.parts import Request
from codegen.library import read_model
from tests.support import MODELS

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion"]
WARNINGS += ["-Wvla", "-Werror"]
STRICT = ["-std=c99", *WARNINGS]


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def export(model, folder, format="c", **request):
    """A Model, or a shipped one by its name."""
    file = MODELS / f"{model}.py" if isinstance(model, str) else None
    exported = export_model(read_model(file) if file else model, Request(**request), file)
    layout.write(exported, folder, format)
    return folder


class Firmware:
    """An export's functions and constants, without their prefix."""

    def __init__(self, folder, name):
        self.folder, self.name, self.ffi = folder, name, cffi.FFI()
        header = re.sub(r"#include.*", "", (folder / f"{name}.h").read_text("utf-8"))
        (folder / "bare.h").write_text(header, "utf-8")
        self.ffi.cdef(run("gcc", "-E", "-P", folder / "bare.h"))
        self.sizes = {key: int(n) for key, n in re.findall(r"#define \w+_([A-Z]+) (\d+)\n", header)}
        library = folder / f"{name}.so"
        run("gcc", *STRICT, "-O1", "-shared", "-fPIC", folder / f"{name}.c", "-lm", "-o", library)
        self.c = self.ffi.dlopen(str(library))
        self.real = np.dtype(f"float{8 * self.ffi.sizeof(f'{name}_real')}")

    def __getattr__(self, constant):
        return getattr(self.c, f"{self.name.upper()}_{constant}")

    def solver(self):
        return Solver(self)


class Solver:
    def __init__(self, firmware):
        self.firmware, self.sizes = firmware, firmware.sizes
        self.memory = firmware.ffi.new(f"{firmware.name}_solver *")
        self.bytes = firmware.ffi.buffer(self.memory)
        self.bytes[:] = b"\xff" * len(self.bytes)  # init may count on nothing
        self.call("init")

    def call(self, function, *arguments):
        """Lists and arrays go as arrays of reals. One of that type already is filled in place."""
        ffi, name, real = self.firmware.ffi, self.firmware.name, self.firmware.real
        arguments = [
            ffi.from_buffer(f"{name}_real[]", np.ascontiguousarray(given, real))
            if np.ndim(given)
            else given
            for given in arguments
        ]
        return getattr(self.firmware.c, f"{name}_{function}")(self.memory, *arguments)

    def read(self, function, shape, *arguments):
        """What a function writes to its last argument. `status` is what it returned."""
        result = np.full(shape, np.nan, self.firmware.real)
        self.status = self.call(function, *arguments, result)
        return result

    def control(self, x):
        return self.read("control", self.sizes["NU"], x)

    def next_state(self, x, u):
        return self.read("next_state", self.sizes["NX"], x, u)

    def plan(self):
        nx, nu, N = (self.sizes[size] for size in ("NX", "NU", "HORIZON"))
        parts = (("state", nx, N + 1), ("control", nu, N), ("gain", (nu, nx), N))
        return [
            np.array([self.read(f"plan_{part}", shape, k) for k in range(stages)])
            for part, shape, stages in parts
        ]
