"""Random convex problems in wild units, each checked against DAQP, an active-set QP solver."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import casadi as ca
import numpy as np

import codegen
from benchmarks import measure
from codegen import Model, Parameter, Soft, Solution
from codegen.arrays import Array

NX, NU, N, ROWS = 3, 2, 12, 3
# What a converged plan may miss the optimum by, and the share of feasible problems that may fail.
EXCESS = {"float64": 1e-4, "float32": 1e-2}
FAILURES = {"float64": 1e-3, "float32": 2e-2}
_OFFSET = {"float64": 5e6, "float32": 1e3}
# A plan that breaks a row by more is infeasible. It is in the problem's natural units, of order 1.
_BROKEN = {"float64": 1e-5, "float32": 5e-3}
_CHUNK = 2000
_PROXIMAL_ITERATIONS = 20
_SHAPES = {
    "A": (NX, NX), "B": (NX, NU), "origin": (NX, 1), "goal": (NX, 1), "Q": (NX, 1), "R": (NU, 1),
    "u_limit": (NU, 1), "x_limit": (NX, 1), "C": (ROWS, NX), "D": (ROWS, NU), "limit": (ROWS, 1),
    "E": (2, NX), "target": (2, 1), "S": (1, NX), "soft_limit": (1, 1), "prices": (2, 1),
}  # fmt: skip


class Case(NamedTuple):
    natural: dict[str, Array]  # the problem in units of order 1, about the origin
    start: Array
    parameters: dict[str, Array]  # as the solver gets it
    x0: Array
    x_unit: Array
    u_unit: Array
    cost_unit: float
    label: str


def model() -> Model:
    """Bounds, mixed rows, two equalities at the end and a soft row. Parameters turn each off."""
    x, u = ca.SX.sym("x", NX), ca.SX.sym("u", NU)
    p = {name: ca.SX.sym(name, *shape) for name, shape in _SHAPES.items()}
    e = x - p["origin"]
    miss = ca.dot(p["Q"], (e - p["goal"]) ** 2)
    return Model(
        states=x,
        controls=u,
        parameters=[Parameter(p[name], np.ones(shape), name) for name, shape in _SHAPES.items()],
        next_state=p["origin"] + p["A"] @ e + p["B"] @ u,
        horizon=N,
        stage_cost=miss + ca.dot(p["R"], u**2),
        terminal_cost=miss,
        u_min=-p["u_limit"],
        u_max=p["u_limit"],
        x_min=p["origin"] - p["x_limit"],
        x_max=p["origin"] + p["x_limit"],
        constraints=[
            p["C"] @ e + p["D"] @ u <= p["limit"],
            Soft(p["S"] @ e <= p["soft_limit"], p["prices"][0], linear=p["prices"][1]),
        ],
        terminal_constraints=[p["E"] @ e == p["target"]],
    )


def draw(seed: int, precision: str) -> Case:
    random = np.random.default_rng(seed)
    normal, uniform = random.normal, random.uniform

    def sometimes(share: float, values: Array, otherwise: float) -> Array:
        return np.where(random.random(np.shape(values)) < share, values, otherwise)

    p = {
        "A": np.eye(NX) + 0.15 * normal(size=(NX, NX)),
        "B": 0.3 * normal(size=(NX, NU)),
        "goal": 1.5 * normal(size=NX),
        "Q": 10 ** uniform(-2, 1, NX),
        "R": 10 ** uniform(-3, 0, NU),
        "u_limit": sometimes(0.8, uniform(0.3, 2, NU), np.inf),
        "x_limit": sometimes(0.6, uniform(0.5, 2, NX), np.inf),
        "C": normal(size=(ROWS, NX)),
        "D": normal(size=(ROWS, NU)) * (random.random((ROWS, 1)) < 0.7),
        "limit": sometimes(0.6, uniform(0.2, 2, ROWS), np.inf),
        "E": normal(size=(2, NX)) * (random.random((2, 1)) < 0.35),
        "S": normal(size=(1, NX)),
        "soft_limit": uniform(-0.3, 1, 1),
        "prices": sometimes(0.5, 10 ** uniform(-1, 2, 2), 0),
    }
    p["target"] = p["E"] @ uniform(-0.7, 0.7, NX)
    for names in (("C", "D", "limit"), ("E", "target")):
        if random.random() < 0.25:  # a redundant row
            p |= {name: np.concatenate([p[name][:1], p[name][:-1]]) for name in names}
    start = uniform(-0.8, 0.8, NX)

    label = ("plain", "units", "cost", "rows", "all three", "offset")[seed % 6]

    def units(kind: str, size: int) -> Array:
        return 10 ** uniform(-6, 6, size) if label in (kind, "all three") else np.ones(size)

    sx, su, sc, sr = units("units", NX), units("units", NU), units("cost", 1)[0], units("rows", 6)
    mixed, last, soft = sr[:ROWS], sr[ROWS:-1], sr[-1]
    given = {
        "A": sx[:, None] * p["A"] / sx,
        "B": sx[:, None] * p["B"] / su,
        "origin": _OFFSET[precision] * np.sign(normal(size=NX)) * (label == "offset"),
        "goal": sx * p["goal"],
        "Q": sc * p["Q"] / sx**2,
        "R": sc * p["R"] / su**2,
        "u_limit": su * p["u_limit"],
        "x_limit": sx * p["x_limit"],
        "C": mixed[:, None] * p["C"] / sx,
        "D": mixed[:, None] * p["D"] / su,
        "limit": mixed * p["limit"],
        "E": last[:, None] * p["E"] / sx,
        "target": last * p["target"],
        "S": soft * p["S"] / sx,
        "soft_limit": soft * p["soft_limit"],
        "prices": sc * p["prices"] / [soft**2, soft],
    }
    x0 = (given["origin"] + sx * start).astype(precision).astype(float)
    return Case(p, (x0 - given["origin"]) / sx, given, x0, sx, su, float(sc), label)


def _cost_and_rows(p: dict[str, ca.SX], x: ca.SX, u: ca.SX, excess: ca.SX) -> tuple[ca.SX, ca.SX]:
    cost = ca.sum2(p["Q"].T @ (x - p["goal"]) ** 2) + ca.sum2(p["R"].T @ u**2)
    cost += ca.sum2(p["prices"][0] * excess**2 + p["prices"][1] * excess)
    rows = u, x[:, 1:], p["C"] @ x[:, :-1] + p["D"] @ u, p["E"] @ x[:, -1]
    return cost, ca.veccat(*rows, p["S"] @ x[:, 1:] - excess, excess)


def _limits(p: dict[str, Array]) -> tuple[Array, Array]:
    u, x, none = np.tile(p["u_limit"], N), np.tile(p["x_limit"], N), np.full(N, np.inf)
    low = -u, -x, np.tile(-none, ROWS), p["target"], -none, np.zeros(N)
    high = u, x, np.tile(p["limit"], N), p["target"], np.tile(p["soft_limit"], N), none
    return np.concatenate(low), np.concatenate(high)


@cache
def _programs() -> tuple[ca.Function, ca.Function, ca.Function]:
    """The condensed QP's matrices, DAQP for them, and the cost and rows of a given plan."""
    p = {name: ca.SX.sym(name, *shape) for name, shape in _SHAPES.items() if name != "origin"}
    start, u, excess = ca.SX.sym("start", NX), ca.SX.sym("u", NU, N), ca.SX.sym("excess", 1, N)
    states = [start]
    for k in range(N):
        states.append(p["A"] @ states[-1] + p["B"] @ u[:, k])
    w, (cost, rows) = ca.veccat(u, excess), _cost_and_rows(p, ca.horzcat(*states), u, excess)
    parts = [*ca.hessian(cost, w), cost, ca.jacobian(rows, w), rows]
    at_zero = ca.substitute([ca.densify(part) for part in parts], [w], [ca.SX.zeros(w.shape)])
    data = ca.veccat(*p.values())
    x = ca.SX.sym("x", NX, N + 1)
    measured = _cost_and_rows(p, x, u, ca.fmax(p["S"] @ x[:, 1:] - p["soft_limit"], 0))
    defects = x[:, 1:] - p["A"] @ x[:, :-1] - p["B"] @ u
    pattern = {"h": at_zero[0].sparsity(), "a": at_zero[3].sparsity()}
    settings = {"error_on_fail": False, "daqp": {"primal_tol": 1e-9}}
    return (
        ca.Function("condensed", [data, start], at_zero),
        ca.conic("daqp", "daqp", pattern, settings),
        ca.Function("measured", [data, x, u], [*measured, defects]),
    )


def _data(case: Case) -> Array:
    return np.concatenate([case.natural[n].ravel("F") for n in _SHAPES if n != "origin"])


def optimum(case: Case) -> float:
    """The least cost, or infinity if no plan is feasible."""
    condensed, daqp, _ = _programs()
    H, g, constant, A, at_zero = (part.full() for part in condensed(_data(case), case.start))
    low, high = (np.clip(limit - at_zero.ravel(), -1e30, 1e30) for limit in _limits(case.natural))
    # An excess with no quadratic price leaves H singular, so it takes proximal iterations.
    w, pull = np.zeros_like(g), np.diag(1e-3 * (np.diag(H) == 0))
    for _ in range(_PROXIMAL_ITERATIONS):
        found = daqp(h=H + pull, g=g - pull @ w, a=A, lba=low - 1e-10, uba=high + 1e-10)
        before, w = w, found["x"].full()
        if np.abs(pull @ (w - before)).max() < 1e-9:
            break
    rows = (A @ w).ravel()
    is_feasible = daqp.stats()["success"] and np.maximum(low - rows, rows - high).max() < 1e-7
    return float((constant + w.T @ (g + H @ w / 2)).item()) if is_feasible else np.inf


def verdict(case: Case, plan: Solution, best: float, precision: str) -> str:
    if not plan.converged:
        return "failed" if best < np.inf else "refused"
    x, u = (plan.x - case.parameters["origin"]) / case.x_unit, plan.u / case.u_unit
    cost, rows, defects = (part.full() for part in _programs()[2](_data(case), x.T, u.T))
    low, high = _limits(case.natural)
    broken = max((low - rows.ravel()).max(), (rows.ravel() - high).max(), np.abs(defects).max())
    is_right = broken <= _BROKEN[precision] and cost.item() <= best * (1 + EXCESS[precision])
    return "solved" if is_right else "wrongly converged"


def check(seeds: Sequence[int], precision: str, solver: str = "ilqr") -> list[tuple[str, str, int]]:
    """For each seed the verdict, the status and the iterations."""
    cases = [draw(seed, precision) for seed in seeds]
    batch = (
        _library(precision)
        .solver(solver)
        .solve_batch([case.x0 for case in cases], [case.parameters for case in cases], threads=1)
    )
    return [
        (verdict(case, plan, optimum(case), precision), str(plan.status), plan.iterations)
        for case, plan in zip(cases, batch, strict=True)
    ]


@cache
def _library(precision: str) -> codegen.Library:
    library: codegen.Library = codegen.load(model(), precision)
    return library


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks convex", description=__doc__)
    parser.add_argument("--solves", type=int, default=1_000_000, help="half in each precision")
    count, rows, verdicts = parser.parse_args().solves // 2, [], []
    for first, precision in zip((0, count), EXCESS, strict=True):
        seeds = range(first, first + count)
        chunks = [seeds[start : start + _CHUNK] for start in range(0, count, _CHUNK)]
        with ProcessPoolExecutor() as pool:
            found = [
                each
                for part in pool.map(partial(check, precision=precision), chunks)
                for each in part
            ]
        if wrong := [
            s for s, (outcome, _, _) in zip(seeds, found, strict=True) if "wrong" in outcome
        ]:
            print(f"Wrongly converged in {precision}: the seeds {wrong[:100]}")
        counts = Counter(outcome for outcome, _, _ in found)
        refusals = [(status, its) for outcome, status, its in found if outcome == "refused"]
        named = [iterations for status, iterations in refusals if status == "infeasible"]
        solved = np.median([its for outcome, _, its in found if outcome == "solved"])
        failed = counts["failed"] / (counts["failed"] + counts["solved"])
        rows.append([
            precision, f"{counts['solved']:,} ({solved:g})", f"{counts['failed']:,} ({failed:.3%})",
            f"{len(named):,} ({np.median(named):g})", len(refusals) - len(named),
            counts["wrongly converged"],
        ])  # fmt: skip
        verdicts += [
            (f"{precision}: none wrongly converged", not counts["wrongly converged"]),
            (f"{precision}: at most {FAILURES[precision]:.1%} fail", failed <= FAILURES[precision]),
            (f"{precision}: infeasible in a median of 50 iterations", np.median(named) <= 50),
        ]
    header = [
        "Precision",
        "Solved",
        "Feasible, failed",
        "Called infeasible",
        "Infeasible, other status",
    ]
    measure.table("Solves, with the median iterations", [*header, "Wrongly converged"], rows)
    for claim, is_met in verdicts:
        measure.verdict(claim, bool(is_met))
