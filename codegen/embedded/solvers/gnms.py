"""GNMS, which is iLQR's code with the defects left in."""

from __future__ import annotations

from codegen.embedded.parts import Core, Request
from codegen.embedded.solvers import ilqr
from codegen.library import Library
from codegen.model.problem import Problem


def core(library: Library, problem: Problem, request: Request) -> Core:
    return ilqr.core(library, problem, request, "gnms")
