"""The expansion of a stage, to first order in the dynamics and to second.

With F = [A B], multipliers y and penalty weights w of the constraints g, and a costate:

    lz = grad l + G'y        H = hess l + G' diag(w) G        C = hess (costate'f + y'g)

H takes the running cost's Hessian at the integrator's points as if they were linear in z. C has the
rest, so H + C is the exact Hessian of the Lagrangian.
"""

from __future__ import annotations

import casadi as ca

from codegen.derive import looped
from codegen.derive.calculus import gradient, jacobian, lower_hessian
from codegen.derive.code import ModelCode, Routine
from codegen.derive.sparse import pack, panels, pattern_tables, stored
from codegen.derive.values import at_point, stage_excess, terminal_excess, unrolled_step
from codegen.model.graph import column
from codegen.model.problem import Problem

# Up to this many states and controls, a Riccati step in scalar registers beats vector rows.
_SCALAR_RICCATI_SIZE = 7
_UNROLLED_CONTROLS = 6
# From this many nonzeros in F on, loops over panels beat straight-line products.
_PANEL_NONZEROS = 250


def first_order(problem: Problem, is_looped: bool) -> ModelCode:
    z = problem.z
    lz, H, inputs = _expand_cost(problem, problem.stage_cost, stage_excess(problem))
    if is_looped:
        code, F = looped.first_order(problem)
        pattern = _pattern(problem, H, is_dense=problem.description.has_running_cost)
    else:
        end, points = unrolled_step(problem)
        whole = jacobian(end, z)
        code, F = ModelCode(), pack(whole, whole.nnz() < _PANEL_NONZEROS or whole.is_constant())
        for weight, x, fraction in points:
            slope, curvature, Z = _running_cost_at(problem, weight, x, fraction)
            lz, H = lz + Z.T @ slope, H + ca.tril(Z.T @ curvature @ Z)
        pattern = _pattern(problem, H, is_dense=False)

    stored_values = 1 + max((e.slot for e in F.entries if e.slot is not None), default=-1)
    code |= ModelCode(products=[F.times("jacobian_times", "out = F in", "vreal", "real")])
    if len(F.entries) >= _PANEL_NONZEROS:
        code |= panels(F, zero_slot=stored_values)
    else:
        product = F.transposed().times("jacobian_transposed_times", "out = F' in", "row", "real")
        code |= ModelCode({"PANEL": 0}, products=[product])

    outputs = {"lz": lz, "F": F.values, "H": stored(H, pattern)}
    return (
        code
        | _terminal(problem)
        | ModelCode(
            sizes={
                "NF": stored_values,
                "NH": pattern.nnz(),
                "SCALAR_RICCATI": z.numel() <= _SCALAR_RICCATI_SIZE,
                "FEW_CONTROLS": problem.u.numel() <= _UNROLLED_CONTROLS,
                "HAS_CURVATURE": 0,
            },
            tables=pattern_tables("hessian", "a stage's Hessian, below the diagonal", pattern),
            routines=[
                Routine(
                    "model_expand",
                    "A stage's cost gradient, packed Jacobian F = [A B] and cost Hessian.",
                    outputs,
                    inputs,
                )
            ],
        )
    )


def second_order(problem: Problem, is_looped: bool) -> ModelCode:
    """The curvature C, of a stage and of the terminal constraints."""
    z, costate = problem.z, ca.SX.sym("costate", problem.x.numel())
    excess = stage_excess(problem)
    y = ca.SX.sym("y", excess.numel())
    if is_looped:
        code, C = looped.second_order(problem), lower_hessian(ca.dot(y, excess), z)
    else:
        code, (end, points) = ModelCode(), unrolled_step(problem)
        # The running cost's gradient at each point acts as the costate of that point.
        frozen = [ca.SX.sym("slope", z.numel()) for _ in points]
        through_points = sum(
            ca.dot(slope[: x.numel()], x) for slope, (_, x, _) in zip(frozen, points, strict=True)
        )
        C = lower_hessian(ca.dot(costate, end) + ca.dot(y, excess) + through_points, z)
        slopes = [ca.densify(_running_cost_at(problem, *point)[0]) for point in points]
        C = ca.substitute(C, column(frozen), column(slopes))
    pattern = _pattern(problem, C, is_dense=is_looped)
    routine = Routine(
        "model_curvature",
        "What the curvature of the dynamics and constraints adds to a stage's Hessian.",
        {"C": stored(C, pattern)},
        {"z": z, "p": problem.p, "costate": costate, "y": y},
    )
    sizes = {"HAS_CURVATURE": 1, "NC": pattern.nnz()}
    tables = pattern_tables("curvature", "a stage's curvature, below the diagonal", pattern)
    return code | ModelCode(sizes, tables, [routine])


def _terminal(problem: Problem) -> ModelCode:
    excess = terminal_excess(problem)
    lz, H, inputs = _expand_cost(problem, problem.terminal_cost, excess)
    exact = ca.SX.sym("exact")
    H = H + exact * lower_hessian(ca.dot(inputs["y"], excess), problem.z)
    pattern = _pattern(problem, H, is_dense=False)
    routine = Routine(
        "model_terminal_expand",
        "The terminal cost's gradient and Hessian; with exact = 1, the constraints' curvature too.",
        {"lx": lz[: problem.x.numel()], "H": stored(H, pattern)},
        inputs | {"exact": exact},
    )
    tables = pattern_tables("terminal", "the terminal Hessian, below the diagonal", pattern)
    return ModelCode({"NH_TERMINAL": pattern.nnz()}, tables, [routine])


def _expand_cost(
    problem: Problem, cost: ca.SX, excess: ca.SX
) -> tuple[ca.SX, ca.SX, dict[str, ca.SX]]:
    z, cost = problem.z, problem.at_time(cost)
    y, w = ca.SX.sym("y", excess.numel()), ca.SX.sym("w", excess.numel())
    G = jacobian(excess, z)
    # A constraint that is slack adds nothing, even where its derivative is not finite.
    rows, _ = G.sparsity().get_triplet()
    is_held = [ca.logic_or(y[i] != 0, w[i] != 0) for i in range(excess.numel())]
    entries = [
        value if value.is_constant() else ca.if_else(is_held[row], value, 0)
        for row, value in zip(rows, G.nonzeros(), strict=True)
    ]
    G = ca.SX(G.sparsity(), column(entries))
    lz, H = gradient(cost, z), lower_hessian(cost, z)
    if excess.numel():
        lz, H = lz + G.T @ y, H + ca.tril(G.T @ ca.diag(w) @ G)
    return lz, H, {"z": z, "p": problem.p, "y": y, "w": w}


def _running_cost_at(
    problem: Problem, weight: ca.SX, x: ca.SX, fraction: float
) -> tuple[ca.SX, ca.SX, ca.SX]:
    """The weighted running cost's gradient and Hessian at a point, and the point's Jacobian."""
    cost = weight * problem.at_time(problem.running_cost, fraction)
    slope, curvature = gradient(cost, problem.z), ca.tril2symm(lower_hessian(cost, problem.z))
    return (
        at_point(problem, slope, x, fraction),
        at_point(problem, curvature, x, fraction),
        jacobian(ca.vertcat(x, problem.u), problem.z),
    )


def _pattern(problem: Problem, lower: ca.SX, is_dense: bool) -> ca.Sparsity:
    return ca.Sparsity.lower(problem.z.numel()) if is_dense else ca.sparsify(lower).sparsity()
