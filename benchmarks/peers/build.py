"""Compile a peer's code, and keep it: the largest takes minutes."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import casadi as ca
from platformdirs import user_cache_path

from codegen.native import cache, cpu
from codegen.native.program import digest

GCC = ["gcc", "-O3", "-march=native", "-fno-math-errno", "-x", "c", "-", "-lm"]


def function(name: str, inputs: list[ca.SX], outputs: list[ca.SX]) -> ca.Function:
    return ca.Function(name, inputs, outputs, {"cse": True})


def generate(functions: Sequence[ca.Function]) -> str:
    generator = ca.CodeGenerator("stages")
    for each in functions:
        generator.add(each)
    return str(generator.dump())


def compile_afresh(source: str, command: list[str]) -> bytes:
    """The shared library that `command` makes of its standard input."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "library.so"
        subprocess.run(
            [*command, "-shared", "-fPIC", "-o", output], input=source.encode(), check=True
        )
        return output.read_bytes()


def compiled(source: str, command: list[str]) -> Path:
    path = _entry(source, command)
    if not path.exists():
        print(f"Compiling {len(source.splitlines()):,} lines for a peer, once.", file=sys.stderr)
        keep(source, command, compile_afresh(source, command))
    return path


def keep(source: str, command: list[str], library: bytes) -> None:
    cache.write_atomically(_entry(source, command), library)


def _entry(source: str, command: list[str]) -> Path:
    version = subprocess.run([command[0], "--version"], capture_output=True, check=True).stdout
    key = digest(repr((source, command, version, sorted(cpu.features()))).encode())
    return user_cache_path("ocp-codegen-benchmarks", ensure_exists=True) / f"{key}.so"
