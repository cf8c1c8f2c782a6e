"""IPOPT and Fatrop on the multiple-shooting program, with compiled stage functions.

The variables are w = (x_0, u_0, ..., x_N). Stage k has the rows x_{k+1} - step and path(x_k).
"""

from __future__ import annotations

from typing import Any

import casadi as ca
import numpy as np

from benchmarks.peers import build
from benchmarks.peers.stages import Outcome, Stages
from codegen.arrays import Array

_QUIET: dict[str, dict[str, Any]] = {
    "ipopt": {"print_level": 0, "sb": "yes"},
    "fatrop": {"print_level": 0},
}


class Nlp:
    def __init__(self, stages: Stages, method: str, **options: Any) -> None:
        self.stages = stages
        nx, paths, N = stages.x.numel(), stages.path.numel(), stages.horizon
        is_equality = np.r_[np.tile([True] * nx + [False] * paths, N), [False] * paths] > 0
        # The path constraints do not hold at the start.
        rows = np.delete(np.arange(len(is_equality)), np.s_[nx : nx + paths])
        program, derivatives = _transcribe(stages, rows.tolist(), method)
        settings = {method: _QUIET[method] | options, "print_time": False, "cache": derivatives}
        settings |= {"show_eval_warnings": False, "calc_lam_p": False}
        if method == "fatrop":
            settings |= {"structure_detection": "auto", "equality": is_equality[rows].tolist()}
        self._solver = ca.nlpsol(method, method, program, settings)
        self._arguments = {"lbg": ca.DM(np.where(is_equality[rows], 0, -np.inf)), "ubg": ca.DM(0)}
        self.start_from(stages.roll_out(stages.x0), stages.u_guess)

    def start_from(self, x: Array, u: Array) -> None:
        stages, x0 = self.stages, x[0]

        def interleave(states: Array, controls: Array) -> ca.DM:
            each = np.hstack([states[:-1], np.broadcast_to(controls, u.shape)])
            return ca.DM(np.r_[each.ravel(), states[-1]])

        unbounded = np.full((len(u), len(x0)), np.inf)
        self._arguments |= {
            "x0": interleave(x, u),
            "lbx": interleave(np.vstack([x0, -unbounded]), stages.u_min),
            "ubx": interleave(np.vstack([x0, unbounded]), stages.u_max),
        }

    def solve(self) -> Any:
        return self._solver.call(self._arguments)

    def outcome(self) -> Outcome:
        w, stats = self.solve()["x"].full().ravel(), self._solver.stats()
        nx, (N, nu) = len(self.stages.x0), self.stages.u_guess.shape
        z = np.r_[w, np.zeros(nu)].reshape(N + 1, nx + nu)
        return self.stages.judge(z[:, :nx], z[:-1, nx:], stats["iter_count"], stats["success"])


class Referee(Nlp):
    """IPOPT, set to stay near the plan that it is given and to solve tightly."""

    def __init__(self, stages: Stages) -> None:
        super().__init__(stages, "ipopt", tol=1e-10, bound_relax_factor=0, mu_init=1e-8)

    def improvement(self, plan: Outcome) -> float:
        """The share of the plan's cost that it saves, or NaN if it does not converge."""
        self.start_from(plan.x, plan.u)
        found = self.outcome()
        return (plan.cost - found.cost) / abs(plan.cost) if found.converged else np.nan


def _stage_functions(name: str, z: ca.SX, cost: ca.SX, rows: ca.SX) -> list[ca.Function]:
    weight, multipliers = ca.SX.sym("weight"), ca.SX.sym("multipliers", rows.numel())
    hessian, slope = ca.hessian(weight * cost + ca.dot(multipliers, rows), z)
    return [
        build.function(f"{name}_cost", [z], [cost]),
        build.function(f"{name}_gradient", [z], [ca.densify(ca.gradient(cost, z))]),
        build.function(f"{name}_rows", [z], [rows]),
        build.function(f"{name}_jacobian", [z], [rows, ca.jacobian(rows, z)]),
        build.function(f"{name}_hessian", [z, weight, multipliers], [ca.densify(slope), hessian]),
    ]


def _transcribe(
    stages: Stages, rows: list[int], method: str
) -> tuple[dict[str, ca.MX], dict[str, ca.Function]]:
    """The program, and the derivatives that CasADi would otherwise take of the whole horizon."""
    z, N = ca.vertcat(stages.x, stages.u), stages.horizon
    functions = _stage_functions("stage", z, stages.cost, ca.vertcat(-stages.step, stages.path))
    functions += _stage_functions("end", stages.x, stages.terminal, stages.path)
    library = str(build.compiled(build.generate(functions), build.GCC))

    nx, nz, per_stage = stages.x.numel(), z.numel(), stages.x.numel() + stages.path.numel()
    w, p, weight = ca.MX.sym("w", N * nz + nx), ca.MX.sym("p", 0), ca.MX.sym("weight")
    multipliers = ca.MX.sym("multipliers", len(rows))
    all_multipliers = ca.MX.zeros(N * per_stage + stages.path.numel())
    all_multipliers[rows] = multipliers

    def over_horizon(what: str, *vectors: tuple[ca.MX, int]) -> list[ca.MX]:
        """Vectors come back stacked, and a last output that is a matrix block-diagonal."""
        stage, end = ca.external(f"stage_{what}", library), ca.external(f"end_{what}", library)
        columns = [ca.reshape(v[: N * n], n, N) if n else v for v, n in vectors]
        outputs = stage.map(N).call(columns), end.call([v[N * n :] for v, n in vectors])
        joined = [
            ca.vertcat(a.nz[:].reshape((-1, 1)), b.nz[:].reshape((-1, 1)))
            for a, b in zip(*outputs, strict=True)
        ]
        if len(joined) > 1:
            blocks = ca.diagcat(*[stage.sparsity_out(1)] * N, end.sparsity_out(1))
            joined[1] = ca.sparsity_cast(joined[1], blocks)
        return joined

    stage, state = np.divmod(np.arange(N * nx), nx)
    next_states = ca.DM.triplet(
        (stage * per_stage + state).tolist(),
        ((stage + 1) * nz + state).tolist(),
        ca.DM.ones(N * nx),
        all_multipliers.numel(),
        w.numel(),
    )[rows, :]
    f = ca.sum1(over_horizon("cost", (w, nz))[0])
    g = over_horizon("rows", (w, nz))[0][rows] + next_states @ w
    (gradient,) = over_horizon("gradient", (w, nz))
    values, jacobian = over_horizon("jacobian", (w, nz))
    slope, hessian = over_horizon("hessian", (w, nz), (weight, 0), (all_multipliers, per_stage))
    slope += next_states.T @ multipliers
    values, jacobian = values[rows] + next_states @ w, jacobian[rows, :] + next_states

    is_ipopt = method == "ipopt"
    derivatives = {
        "nlp_grad_f": ([w, p], [f, gradient] if is_ipopt else [gradient]),
        "nlp_jac_g": ([w, p], [values, jacobian]),
        "nlp_grad": (
            [w, p, weight, multipliers],
            [f, values, weight * gradient + jacobian.T @ multipliers, p],
        ),
        "nlp_hess_l": (
            [w, p, weight, multipliers],
            [ca.triu(hessian)] if is_ipopt else [slope, hessian],
        ),
    }
    return {"x": w, "f": f, "g": g}, {n: ca.Function(n, *io) for n, io in derivatives.items()}
