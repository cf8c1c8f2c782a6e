"""Find the C compiler and run it."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from codegen.errors import BuildError
from codegen.native import cpu
from codegen.native.program import Program

# The vectors are explicit, and the compiler's own vectoriser only adds shuffles to scalar code.
FLAGS = [
    "-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-ffp-contract=fast", "-fno-math-errno",
    "-fno-trapping-math", "-fno-tree-vectorize", "-fno-tree-slp-vectorize", "-pthread",
]  # fmt: skip
_INSTALL = (
    "Install gcc or clang (Debian, Ubuntu: `sudo apt install build-essential`; Fedora: `sudo dnf "
    "install gcc`; macOS: `xcode-select --install`; Windows: use WSL), or set CC to one."
)
# One compiler process per core, however many programs are being built.
_CORES = threading.BoundedSemaphore(os.cpu_count() or 1)


@dataclass(frozen=True)
class Compiler:
    command: list[str]

    @classmethod
    def find(cls) -> Compiler:
        chosen = os.environ.get("CC", "").strip()
        try:
            words = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        except ValueError as error:
            raise BuildError(f"CC={chosen} is not a command: {error}.") from None
        for name in words[:1] or ["cc", "gcc", "clang"]:
            if path := shutil.which(name):
                return cls([os.path.abspath(path), *words[1:], *FLAGS, *cpu.target_flags()])
        missing = f"The C compiler CC={chosen} was not found." if chosen else "No C compiler found."
        raise BuildError(f"{missing} {_INSTALL}")

    @property
    def identity(self) -> str:
        """Changes with the compiler, its flags or the CPU, and takes no process to find."""
        binary = os.stat(self.command[0])
        return repr((self.command, binary.st_size, binary.st_mtime_ns, sorted(cpu.features())))

    def build(self, program: Program) -> bytes:
        """The program as a shared library."""
        with tempfile.TemporaryDirectory(prefix="codegen-") as folder, ThreadPoolExecutor() as pool:
            program.write(Path(folder))

            def compile_unit(unit: str) -> str:
                self._run(program, ["-I.", "-c", unit, "-o", f"{unit}.o"], folder)
                return f"{unit}.o"

            objects = list(pool.map(compile_unit, program.units))
            self._run(program, ["-shared", *objects, "-lm", "-o", "library.so"], folder)
            return (Path(folder) / "library.so").read_bytes()

    def _run(self, program: Program, arguments: list[str], folder: str) -> None:
        failed = f"{self.command[0]} could not compile the {program.name} library"
        try:
            with _CORES:
                done = subprocess.run(
                    self.command + arguments,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    errors="replace",
                )
        except OSError as error:
            raise BuildError(f"{failed}: {error.strerror}. {_INSTALL}") from None
        if done.returncode:
            lines = [*done.stderr.splitlines(), f"exit status {done.returncode}"]
            cause = next((line for line in lines if "error" in line), lines[0])
            raise BuildError(f"{failed}: {cause:.300}\nCheck that CC is a working gcc or clang.")
