"""Check a Model's keywords and put them on one graph."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import casadi as ca
import numpy as np

from codegen import arrays, limits
from codegen.description import Description
from codegen.errors import ModelError, unknown_name
from codegen.model import graph
from codegen.model.audit import check_size, singular_operations
from codegen.model.constraints import Constraints
from codegen.model.from_casadi import CasadiFrontEnd
from codegen.model.front_end import FrontEnd, entries
from codegen.model.integrators import TABLEAUS, refuse_if_stiff
from codegen.model.mass import Mass, analyse
from codegen.model.parameters import declare_parameters, default_values
from codegen.model.problem import Problem

if TYPE_CHECKING:
    from codegen.model.model import Model


def assemble(model: Model) -> Problem:
    horizon = _count(model.horizon, "horizon", limits.MAX_HORIZON)
    scope = _Scope(model, horizon)
    integrator, substeps = _integration(model, scope.x.numel() + scope.free.numel())
    if model.mass_matrix is None:
        mass, dynamics = None, scope.dynamics(model)
    else:
        mass = scope.mass(model)
        dynamics = mass.rates()
    stage_cost = scope.scalar(model.stage_cost, "stage_cost")
    running_cost = scope.scalar(model.running_cost, "running_cost")
    terminal_cost = scope.scalar(model.terminal_cost, "terminal_cost")
    _forbid(terminal_cost, scope.u, "terminal_cost", "There is no control after the last stage.")
    if not integrator and not running_cost.is_zero():
        raise ModelError("running_cost needs an ode to integrate it. Use stage_cost instead.")
    u_min, u_max = scope.bounds(model.u_min, model.u_max, scope.u, "u")
    x_min, x_max = scope.bounds(model.x_min, model.x_max, scope.x, "x")

    constraints = Constraints(scope.front_end, scope.x, scope.u, scope.free, scope.at_defaults)
    constraints.add(_given(model.constraints, ()), "constraints")
    constraints.add(_given(model.terminal_constraints, ()), "terminal_constraints")
    constraints.add_state_bounds(x_min, x_max)
    control, state, terminal = constraints.control, constraints.state, constraints.terminal
    rows = control.rows + state.rows + terminal.rows

    functions = {
        "dynamics": dynamics,
        "stage cost": stage_cost + running_cost + control.cost + state.cost,
        "terminal cost": terminal_cost + state.cost + terminal.cost,
        "constraints": graph.column([row.excess for row in rows]),
    }
    prices = [row.price for row in rows if row.price is not None]
    parts = functions | {"bounds and weights": graph.column([u_min, u_max, *prices])}
    check_size({f"the {name}": value for name, value in parts.items()})

    # How a mass matrix is factored is none of the user's doing.
    written = parts | ({"dynamics": ca.veccat(mass.matrix, mass.forcing)} if mass else {})
    singular = {name: singular_operations(name, value) for name, value in written.items()}
    if mass and not mass.matrix.is_constant():
        singular["dynamics"].append("whether mass_matrix is singular")
    if integrator and TABLEAUS[integrator].is_implicit:
        singular["dynamics"].append("whether the implicit step needs more substeps")

    stage = ca.SX.sym("k")
    problem = Problem(
        description=Description(
            name=c_name(_given(model.name, "model")),
            states=_labels(scope.x),
            controls=_labels(scope.u),
            parameters=scope.parameter_infos,
            constraints=[row.text for row in rows],
            horizon=horizon,
            x0=_start(model.x0, scope.x.numel()),
            u_guess=_guess(model.u_guess, horizon, scope.u.numel()),
            uses_time=graph.depends(graph.column([*parts.values()]), scope.time),
            has_dt=model.dt is not None,
            has_running_cost=not running_cost.is_zero(),
            options=_options(_given(model.options, {})),
            singular={name: singular[name] for name in functions},
        ),
        x=scope.x,
        u=scope.u,
        parameters=scope.parameters,
        time=scope.time,
        stage=stage,
        start_time=ca.SX.sym("t0"),
        dynamics=dynamics,
        mass=mass,
        integrator=integrator,
        substeps=substeps,
        dt=scope.dt(model.dt),
        stage_cost=stage_cost + control.cost + ca.if_else(stage > 0, state.cost, 0),
        running_cost=running_cost,
        terminal_cost=functions["terminal cost"],
        u_min=u_min,
        u_max=u_max,
        x_min=x_min,
        x_max=x_max,
        control_constraints=control.rows,
        state_constraints=state.rows,
        terminal_constraints=terminal.rows,
    )
    if integrator and model.integrator is None and model.substeps is None:
        refuse_if_stiff(problem, scope.defaults)
    return problem


def c_name(text: object) -> str:
    """`text` as a C identifier."""
    plain = unicodedata.normalize("NFKD", str(text)).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", plain).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


class _Scope:
    """The declared symbols, and the user's expressions in terms of them."""

    def __init__(self, model: Model, horizon: int) -> None:
        self.front_end = _front_end(model.states)
        self.x = self.front_end.declare(model.states, "states", limits.MAX_STATES)
        self.u = self.front_end.declare(model.controls, "controls", limits.MAX_CONTROLS)
        declared = _given(model.parameters, ())
        infos, self.parameters = declare_parameters(self.front_end, declared, horizon)
        self.parameter_infos, self.defaults = infos, default_values(infos)
        pairs = list(zip(infos, self.parameters, strict=True))
        self.free = graph.column([symbols for info, symbols in pairs if info.bounds])
        self._shared = graph.column([symbols for info, symbols in pairs if not info.per_stage])
        self._per_stage = graph.column([symbols for info, symbols in pairs if info.per_stage])
        time = _given(model.time, self.front_end.implied_time())
        self.time = ca.SX.sym("t") if time is None else self.front_end.declare(time, "time", 1)

    def scalar(self, given: Any, what: str) -> ca.SX:
        value = self.front_end.translate(_given(given, 0), what)
        if value.numel() != 1:
            raise ModelError(f"{what} must be one expression, but has {value.numel()} entries.")
        return value

    def dynamics(self, model: Model) -> ca.SX:
        what = "next_state" if model.ode is None else "ode"
        value = self.front_end.translate(getattr(model, what), what)
        if value.numel() != self.x.numel():
            raise ModelError(
                f"{what} has {value.numel()} entries, but there are {self.x.numel()} states "
                f"({', '.join(_labels(self.x))}). Give one entry per state."
            )
        return value

    def mass(self, model: Model) -> Mass:
        matrix = ca.sparsify(self.front_end.matrix(model.mass_matrix, "mass_matrix"))
        forcing, nx = self.front_end.translate(model.ode, "ode"), self.x.numel()
        size = forcing.numel()
        # Lagrange's equations end in constraints, in which their multipliers do not appear.
        if matrix.shape != (size, size) or size < nx or matrix[nx:, nx:].nnz():
            raise ModelError(
                f"mass_matrix has shape {matrix.shape} and ode has {size} entries, but there are "
                f"{nx} states ({', '.join(_labels(self.x))}). Give a row and a column per state: "
                "from sympy.physics.mechanics, mass_matrix_full and forcing_full."
            )
        check_size({"mass_matrix": matrix, "ode": forcing})
        return analyse(matrix, forcing, nx, self._samples(matrix.nz[:], _start(model.x0, nx)))

    def _samples(self, expression: ca.SX, x0: list[float]) -> arrays.Array:
        """Its values at the start, and at points near and far. Parameters keep their sign."""
        symbols = ca.vertcat(self.x, self.u, self._shared, self._per_stage, self.time)
        start = np.concatenate([x0, np.zeros(self.u.numel()), np.ravel(self.defaults[:-1].full())])
        spread = np.linspace(0, 3, 32)[:, None] * np.random.default_rng(0).normal(
            size=(32, len(start))
        )
        is_scaled = (np.arange(len(start)) >= len(x0)) & (start != 0)
        with np.errstate(invalid="ignore"):
            moved = start + spread * (1 + np.abs(start))
        points = np.where(is_scaled, start * np.exp(spread), moved)
        return np.array(ca.Function("f", [symbols], [expression])(points.T).full().T)

    def dt(self, given: Any) -> ca.SX:
        dt = self.scalar(_given(given, 1), "dt")
        varying = ca.vertcat(self.x, self.u, self.time, self._per_stage)
        _forbid(dt, varying, "dt", "It may only depend on parameters that all stages share.")
        if not 0 < (value := self.at_defaults(dt)[0]) < math.inf:
            raise ModelError(f"dt must be positive and finite, not {value:g}.")
        self._refuse_backward_time(dt)
        return dt

    def _refuse_backward_time(self, dt: ca.SX) -> None:
        """A solver that is asked for the least time would take a negative one, if it could."""
        for info, symbols in zip(self.parameter_infos, self.parameters, strict=True):
            for side in info.bounds or ():
                if (value := self.at_defaults(ca.substitute(dt, symbols, ca.SX(side)))[0]) < 0:
                    raise ModelError(
                        f"the free parameter '{info.name}' can make dt {value:g}. Give it "
                        "bounds=(low, high) that keep dt positive."
                    )

    def bounds(self, low: Any, high: Any, bounded: ca.SX, letter: str) -> tuple[ca.SX, ca.SX]:
        low = self._bound(low, -math.inf, bounded, f"{letter}_min")
        high = self._bound(high, math.inf, bounded, f"{letter}_max")
        values = zip(_labels(bounded), self.at_defaults(low), self.at_defaults(high), strict=True)
        for name, least, most in values:
            if not (least <= most and least < math.inf and most > -math.inf):
                raise ModelError(
                    f"'{name}' has {letter}_min = {least:g} and {letter}_max = {most:g}, which "
                    f"leaves it no value. Make {letter}_min the smaller."
                )
        return low, high

    def _bound(self, given: Any, absent: float, bounded: ca.SX, what: str) -> ca.SX:
        bound = self.front_end.translate([_given(item, absent) for item in entries(given)], what)
        if bound.numel() not in (1, bounded.numel()):
            raise ModelError(
                f"{what} has {bound.numel()} entries. Give one for all, or one for each of "
                f"{', '.join(_labels(bounded))}."
            )
        unknowns = ca.vertcat(self.x, self.u, self.free)
        _forbid(bound, unknowns, what, "Write such a limit in `constraints`.")
        return bound + ca.SX.zeros(bounded.numel())

    def at_defaults(self, expression: ca.SX) -> arrays.Array:
        known = ca.vertcat(self._shared, self._per_stage, self.time)
        value = ca.Function("f", [known], [expression])(self.defaults[:-1])
        return np.ravel(value.full())


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


def _front_end(states: Any) -> FrontEnd:
    for kind in (ca.SX, ca.MX):
        if any(isinstance(state, kind) for state in entries(states)):
            return CasadiFrontEnd(kind)
    from codegen.model.from_sympy import SympyFrontEnd  # sympy is slow to import

    return SympyFrontEnd()


def _count(value: Any, what: str, limit: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= limit:
        raise ModelError(f"{what} must be a whole number from 1 to {limit:,}, not {value!r}.")
    return int(value)


def _integration(model: Model, nx: int) -> tuple[str | None, int]:
    if (model.ode is None) == (model.next_state is None):
        raise ModelError("give exactly one of next_state (discrete) and ode (continuous).")
    if model.ode is None:
        for keyword in ("integrator", "substeps", "mass_matrix"):
            if getattr(model, keyword) is not None:
                raise ModelError(f"{keyword} applies to an ode, not to next_state.")
        return None, 1
    if model.dt is None:
        raise ModelError("an ode needs dt, the duration of one stage.")
    integrator = str(_given(model.integrator, "rk4"))
    if integrator not in TABLEAUS:
        raise ModelError(unknown_name("integrator", integrator, TABLEAUS))
    if TABLEAUS[integrator].is_implicit and nx > limits.MAX_IMPLICIT_STATES:
        raise ModelError(
            f"there are {nx} states and free parameters; the limit for {integrator} is "
            f"{limits.MAX_IMPLICIT_STATES}. Use rk4 with more substeps."
        )
    return integrator, _count(_given(model.substeps, 1), "substeps", limits.MAX_SUBSTEPS)


def _forbid(expression: ca.SX, symbols: ca.SX, what: str, reason: str) -> None:
    if graph.depends(expression, symbols):
        used = next(s for s in ca.vertsplit(symbols) if graph.depends(expression, s))
        raise ModelError(f"{what} uses '{used}'. {reason}")


def _labels(symbols: ca.SX) -> list[str]:
    """Their names, numbered where different symbols share one."""
    seen: Counter[str] = Counter()
    labels = []
    for symbol in ca.vertsplit(symbols):
        seen[name := symbol.name()] += 1
        labels.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return labels


def _start(given: Any, nx: int) -> list[float]:
    start = arrays.vector(_given(given, 0), nx, "x0", broadcast=True)
    return list(arrays.finite(start, "x0").tolist())


def _guess(given: Any, horizon: int, nu: int) -> list[list[float]]:
    guess = arrays.finite(arrays.rows(_given(given, 0), (horizon,), nu, "u_guess"), "u_guess")
    return list((guess[:1] if (guess == guess[0]).all() else guess).tolist())


def _options(given: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        raise ModelError('options must map solvers to their options, as {"ilqr": {"horizon": 9}}.')
    plain = {str(solver): {str(k): v for k, v in each.items()} for solver, each in given.items()}
    as_json = json.dumps(plain, default=_plain_numbers)
    return dict(json.loads(as_json))


def _plain_numbers(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return (
        int(value) if isinstance(value, Integral) else arrays.numbers(value, "an option").tolist()
    )
