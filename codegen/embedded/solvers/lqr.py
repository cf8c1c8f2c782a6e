"""LQR. Firmware designs a finite horizon's law itself, and gets an infinite one's as constants."""

from __future__ import annotations

import numpy as np

from codegen.derive.code import ModelCode, Table
from codegen.derive.recipes import RECIPES
from codegen.derive.values import values
from codegen.embedded.parts import Core, Request
from codegen.embedded.solvers import distinct_rows, reference
from codegen.emit.literals import literal
from codegen.library import Library
from codegen.model.problem import Problem
from codegen.solvers.lqr import LQR


def core(library: Library, problem: Problem, request: Request) -> Core:
    make = reference(library, "lqr", request)
    solver = make()
    assert isinstance(solver, LQR)
    points = distinct_rows(solver.reference)
    tables = [
        Table("exported_reference", "(x_ref, u_ref) by stage.", points.ravel().tolist(), True)
    ]
    setup = [f"store_reference(s, (StageTable){{exported_reference, {len(points)}}})"]
    if tolerance := solver.options["constraint_tolerance"]:
        setup.append(f"s->options.constraint_tolerance = {literal(tolerance, request.precision)}")

    horizon, is_constant = solver.horizon, solver.is_stationary
    if is_constant:
        law = np.concatenate([solver.law.k, solver.law.K.ravel()]).tolist()
        tables.append(Table("exported_law", "k, and then K row by row.", law, True))
        setup.append("store_law(s, exported_law)")
        # A longer plan would change no control. It serves only to tell of a broken constraint.
        horizon = horizon if problem.constraints else 1
    code = (values if is_constant else RECIPES["lqr"])(problem, request.precision)
    return Core(
        title="Infinite-horizon LQR" if is_constant else "LQR",
        reference=make,
        code=code | ModelCode({"HORIZON": horizon, "CONSTANT_LAW": is_constant}, tables),
        includes=["embedded/lqr.h"],
        setup=setup,
        iterates=False,
        probe_iterations=[1],
        has_setters=not is_constant,
        compares_cost=not is_constant,
    )
