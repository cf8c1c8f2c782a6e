"""A built folder: a manifest, and the sources and a library for each program.

Format 1 is this layout together with the C interface in runtime/desktop/. A change to either that
an existing folder would not survive needs a new format, and a migration from this one.
"""

from __future__ import annotations

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from codegen.description import Description
from codegen.errors import BuildError
from codegen.native import cache, cpu
from codegen.native.program import Program, digest
from codegen.native.source import Source

FORMAT = 1
MANIFEST = "codegen-manifest.json"
_REBUILD = "Run `codegen build` again."


def write(folder: Path, description: Description, precision: str, programs: list[Program]) -> None:
    """Build into `folder`. Of what is there, only an earlier build's unchanged files are removed.

    Every path carries a hash and the manifest comes last, so readers see the old build or the new.
    """
    from filelock import FileLock

    with ThreadPoolExecutor() as pool:
        libraries = list(pool.map(cache.compiled, programs))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".codegen-lock"):
            earlier = _files_of_earlier_build(folder)
            entries = {
                program.name: _write_program(folder, program, library)
                for program, library in zip(programs, libraries, strict=True)
            }
            manifest = {
                "format": FORMAT,
                "precision": precision,
                "cpu": sorted(cpu.features()),
                "description": asdict(description),
                "programs": entries,
            }
            cache.write_atomically(folder / MANIFEST, json.dumps(manifest, indent=1).encode())
            _remove(folder, {p: d for p, d in earlier.items() if p not in _files(manifest)})
    except OSError as error:
        raise BuildError(f"Could not write to {folder}: {error.strerror}.") from None


class Folder(Source):
    """All of it is read at once, since a rebuild may replace the files later."""

    def __init__(self, path: Path) -> None:
        self._path = path = path.absolute()
        manifest = _read_manifest(path)
        try:
            description = Description.from_json(manifest["description"])
            super().__init__(description, manifest["precision"])
            self._binaries: dict[str, bytes] = {}
            runs_here = set(manifest["cpu"]) <= cpu.features()
            for name, entry in manifest["programs"].items():
                self._programs[name] = _read_program(path, name, entry)
                if runs_here and cache.is_intact(path / entry["library"]):
                    self._binaries[name] = (path / entry["library"]).read_bytes()
        except (KeyError, TypeError, AttributeError):
            raise BuildError(f"{path / MANIFEST} is damaged. {_REBUILD}") from None
        self._entries = manifest["programs"]

    def _compiled(self, name: str) -> Path:
        if name in self._binaries:
            library = self._path / self._entries[name]["library"]
            return library if cache.is_intact(library) else cache.keep(self._binaries[name], name)
        self.program(name)
        try:
            return super()._compiled(name)
        except BuildError as error:
            raise BuildError(
                f"The {name} library in {self._path} is damaged or was built for another CPU, so "
                f"it has to be compiled again. {error}"
            ) from None


def _write_program(folder: Path, program: Program, library: Path) -> dict[str, Any]:
    sources = f"src/{program.name}-{program.digest[:12]}"
    program.write(folder / sources)
    return {
        "library": cache.store(library.read_bytes(), folder, program.name).name,
        "sources": sources,
        "files": {path: digest(text.encode()) for path, text in program.files.items()},
    }


def _read_program(folder: Path, name: str, entry: dict[str, Any]) -> Program:
    files = {}
    for path, expected in entry["files"].items():
        file = folder / entry["sources"] / path
        # As text, since a checkout may have changed the line endings.
        files[path] = file.read_text("utf-8", "replace") if file.is_file() else ""
        if digest(files[path].encode()) != expected:
            raise BuildError(f"{file} is missing or has been edited. {_REBUILD}")
    return Program(name, files)


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads((folder / MANIFEST).read_bytes()))
    except FileNotFoundError:
        raise ValueError(f"{folder} is not a built folder: it has no {MANIFEST}.") from None
    except (OSError, ValueError, TypeError) as error:
        raise BuildError(f"{folder / MANIFEST} cannot be read: {error}. {_REBUILD}") from None
    if manifest.get("format") != FORMAT:
        raise BuildError(
            f"{folder} has format {manifest.get('format')}, and this codegen reads format "
            f"{FORMAT}. Upgrade codegen, or build the folder again."
        )
    return manifest


def _files(manifest: dict[str, Any]) -> dict[str, str]:
    """Each file of a build, with the digest of its content."""
    files = {}
    for entry in manifest["programs"].values():
        files[entry["library"]] = Path(entry["library"]).stem.rpartition("-")[2]
        files |= {f"{entry['sources']}/{path}": known for path, known in entry["files"].items()}
    return files


def _files_of_earlier_build(folder: Path) -> dict[str, str]:
    try:
        return _files(_read_manifest(folder))
    except (ValueError, BuildError, KeyError, TypeError, AttributeError):
        return {}


def _remove(folder: Path, files: dict[str, str]) -> None:
    for path, known in files.items():
        file = folder / path
        is_ours = file.resolve().is_relative_to(folder.resolve()) and file.is_file()
        if is_ours and digest(file.read_bytes()) == known:
            file.unlink()
            with suppress(OSError):  # stops at the first folder that is not empty
                for parent in Path(path).parents[:-1]:
                    (folder / parent).rmdir()
