"""Derivatives of the ode alone, which runtime/sensitivities.h chains through the integrator."""

from __future__ import annotations

import casadi as ca
import numpy as np

from codegen.derive.calculus import lower_hessian
from codegen.derive.code import Entry, ModelCode, Routine, Table
from codegen.derive.slopes import Slope
from codegen.derive.sparse import Packed, pack, pattern_tables, stored
from codegen.model.integrators import TABLEAUS
from codegen.model.problem import Problem


def first_order(problem: Problem) -> tuple[ModelCode, Packed]:
    """The code, and the step's Jacobian, whose values the runtime fills in."""
    nx, nz, slope = problem.x.numel(), problem.z.numel(), Slope(problem)
    J, pattern = pack(slope.jacobian), _step_pattern(problem, slope.jacobian[:nx, :].sparsity())
    rows, columns = pattern.get_triplet()
    colour = list(range(nz)) if problem.description.has_running_cost else _colours(pattern)

    code = ModelCode(
        sizes={"NJ": J.values.numel(), "COLOURS": max(colour) + 1},
        tables=[
            *pattern_tables("jacobian", "F", pattern),
            Table("colour", "Columns of F with one colour share no row, and so a tangent.", colour),
        ],
        routines=[
            Routine(
                "model_slope_jacobian",
                "The slope and its packed Jacobian J.",
                {"slope": slope.value, "J": J.values},
                slope.inputs,
            )
        ],
        products=[
            J.times("slope_jacobian_times", "out = J in", "vreal", "vreal"),
            J.transposed().times(
                "slope_jacobian_transposed_times", "out = J' in", "vreal", "vreal"
            ),
        ],
    )
    if problem.description.has_running_cost:
        hessian = lower_hessian(slope.value[nx], problem.z)
        code |= _hessian_code("running", "the running cost's slope", hessian, slope.inputs)
    entries = [Entry(*place, slot) for slot, place in enumerate(zip(rows, columns, strict=True))]
    return code, Packed((nx, nz), ca.SX(0, 1), entries)


def second_order(problem: Problem) -> ModelCode:
    slope, adjoint = Slope(problem), ca.SX.sym("adjoint", problem.x.numel())
    inputs = slope.inputs | {"adjoint": adjoint}
    return _hessian_code("slope", "adjoint' slope", slope.hessian(adjoint), inputs)


def _hessian_code(name: str, what: str, hessian: ca.SX, inputs: dict[str, ca.SX]) -> ModelCode:
    pattern = hessian.sparsity()
    outputs = {"H": stored(hessian, pattern)}
    return ModelCode(
        {f"NH_{name.upper()}": pattern.nnz()},
        pattern_tables(name, f"the Hessian of {what}, below the diagonal", pattern),
        [Routine(f"model_{name}_hessian", f"The Hessian of {what}.", outputs, inputs)],
    )


def _step_pattern(problem: Problem, slope: ca.Sparsity) -> ca.Sparsity:
    """Each evaluation of the slope carries a dependence one link further."""
    nx, nz = slope.shape
    links = np.eye(nz)
    links[:nx] += ca.DM(slope, 1).full()
    reach = np.eye(nz)
    for _ in range(len(TABLEAUS[str(problem.integrator)].nodes) * problem.substeps):
        reach, before = np.sign(links @ reach), reach
        if (reach == before).all():
            break
    return ca.sparsify(ca.DM(reach[:nx])).sparsity()


def _colours(pattern: ca.Sparsity) -> list[int]:
    colour = [0] * pattern.size2()
    for column, group in zip(*pattern.uni_coloring().get_triplet(), strict=True):
        colour[column] = group
    return colour
