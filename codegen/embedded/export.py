"""From a model file to the text of its export."""

from __future__ import annotations

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType

from codegen.derive.clock import clocked
from codegen.embedded import controller, solvers
from codegen.embedded.names import checked_name
from codegen.embedded.parts import Export, Request
from codegen.errors import unknown_name
from codegen.library import as_mdp, from_model, read_model
from codegen.model.assemble import c_name
from codegen.model.model import Model
from codegen.native.source import PRECISIONS
from codegen.solvers import options

MAX_RECORDED_STEPS = 10_000


def export_file(path: Path, request: Request) -> Export:
    path = path.expanduser()
    if path.is_dir():
        raise ValueError(
            f"{path} is a folder. An export is derived afresh for its target, so give the model "
            "file, not a build of it."
        )
    return export_model(read_model(path), request, path)


def export_model(model: object, request: Request, file: Path | None = None) -> Export:
    options.one_of(*PRECISIONS)(request.precision, "precision")
    options.one_of("speed", "size")(request.optimize, "optimisation")
    options.whole(1, MAX_RECORDED_STEPS)(request.steps, "steps")
    if request.name is not None:
        checked_name(request.name)
    if mdp := as_mdp(model, None, file):
        from codegen.embedded import process

        return process.assemble(mdp, request, checked_name(request.name or c_name(mdp.name)))
    library = from_model(model, "float64", file)
    assert isinstance(model, Model)
    name = checked_name(request.name or library.name)
    problem = clocked(model.problem, request.precision)
    core = _exporter(request.solver or "ilqr").core(library, problem, request)
    return controller.assemble(core, request, name)


def _exporter(solver: str) -> ModuleType:
    known = [module.name for module in pkgutil.iter_modules(solvers.__path__)]
    if solver not in known:
        raise ValueError(unknown_name("solver", solver, known))
    return importlib.import_module(f"{solvers.__name__}.{solver}")
