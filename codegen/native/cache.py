"""Compiled libraries, kept under a key of all that went into them."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from codegen.errors import BuildError
from codegen.native.compiler import Compiler
from codegen.native.program import Program, digest


def compiled(program: Program) -> Path:
    """The program's library, compiled now unless the cache has it whole."""
    compiler = Compiler.find()
    key = f"{program.name}-{digest((program.digest + compiler.identity).encode())}"
    if library := _intact_library(_home() / key):
        return library

    from filelock import FileLock

    try:
        entry = _writable(_home() / key) or _fallback() / key
        entry.mkdir(exist_ok=True)
        with FileLock(entry / "lock"):
            return _intact_library(entry) or store(compiler.build(program), entry, program.name)
    except OSError as error:
        raise BuildError(
            f"Could not store the compiled library: {error}. Set CODEGEN_CACHE to another folder."
        ) from None


def store(library: bytes, folder: Path, name: str) -> Path:
    """Name a library after its content, since dlopen takes one path for one library."""
    path = folder / f"{name}-{digest(library)}.so"
    write_atomically(path, library)
    return path


def keep(library: bytes, name: str) -> Path:
    """A file from which this process can load a library that it has only in memory."""
    return store(library, _fallback(), name)


def is_intact(library: Path) -> bool:
    """dlopen crashes on a truncated file, so this comes first."""
    return os.access(library, os.R_OK) and library.stem.endswith(digest(library.read_bytes()))


def write_atomically(path: Path, content: bytes) -> None:
    """Readers, and processes that have the old file mapped, never see a part of the new one."""
    partial = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _intact_library(entry: Path) -> Path | None:
    found = entry.glob("[!.]*.so") if os.access(entry, os.R_OK | os.X_OK) else ()
    return next(filter(is_intact, found), None)


def _home() -> Path:
    if chosen := os.environ.get("CODEGEN_CACHE"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("ocp-codegen")


def _writable(folder: Path) -> Path | None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@cache
def _fallback() -> Path:
    """Private to this process: another user could plant a library in a shared folder."""
    folder = tempfile.mkdtemp(prefix="codegen-cache-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
