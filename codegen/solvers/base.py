"""What all solvers share: options, parameters, `solve` and `control`."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from codegen import arrays
from codegen.arrays import Array
from codegen.description import Description, ParameterInfo
from codegen.errors import SolveError
from codegen.limits import MAX_HORIZON
from codegen.native.source import Source
from codegen.solution import Solution, Status
from codegen.solvers import exchange, options
from codegen.solvers.exchange import Exchange
from codegen.solvers.failures import explain
from codegen.solvers.options import Option
from codegen.solvers.parameters import Parameters, for_horizon

Callback = Callable[[dict[str, float]], None]

_STATUSES = list(Status)
_FIRST_FAILURE = _STATUSES.index(Status.BAD_STATE)
_RUNNING = _STATUSES.index(Status.RUNNING)
_FLOAT64 = np.dtype(np.float64)
_check_iterations = options.whole(1)

COMMON_OPTIONS = {
    "horizon": Option(None, options.whole(1, MAX_HORIZON)),
    "max_iterations": Option(1, _check_iterations),
    "tolerance": Option(None, options.positive),
    "constraint_tolerance": Option(None, options.positive),
    "time_limit": Option(math.inf, options.or_infinite(options.positive)),
    "shift": Option(True, options.flag),
}


class Solver:
    """A solver owns its parameters and memory. Calls from several threads take turns."""

    name: ClassVar[str]
    option_table: ClassVar[Mapping[str, Option]]
    # The names of the numbers that the C reports about an iteration.
    figures: ClassVar[tuple[str, ...]] = ()
    optimises_parameters: ClassVar[bool] = False

    def __init__(self, source: Source, **given: Any) -> None:
        self.source = source
        self.description = about = source.description
        chosen = options.resolve(
            self.option_table, self.name, about.options.get(self.name, {}), given
        )
        chosen["horizon"] = chosen["horizon"] or about.horizon
        self.options: Mapping[str, Any] = MappingProxyType(chosen)
        self.horizon: int = about.horizon if chosen["horizon"] == math.inf else chosen["horizon"]

        self._free = [p for p in about.parameters if p.bounds and self.optimises_parameters]
        free = sum(info.size for info in self._free)
        self._lock = threading.RLock()
        self._exchange = Exchange(source.library(self.program), about, self.sizes, free)
        self._solution: Solution | None = None
        self._unpublished: int | None = None  # the status of a plan that is still in the C
        self._parameters = Parameters(about, self.horizon, self._set)
        self._set("u_guess", for_horizon(np.array(about.u_guess), self.horizon))
        for name, value in self.settings().items():
            self._set(name, value)

    @classmethod
    def programs(cls, description: Description) -> list[str]:
        """The programs that a built folder needs for this solver."""
        return [cls.name]

    @property
    def program(self) -> str:
        return self.name

    @property
    def sizes(self) -> list[int]:
        """What the C lays its memory out for."""
        return [self.horizon]

    def settings(self) -> dict[str, Any]:
        """The numbers and arrays that the C is given by name."""
        given = {name: value for name, value in self.options.items() if value is not None}
        return {name: value for name, value in given.items() if name != "horizon"}

    def __repr__(self) -> str:
        return f"<{self.name} solver for {self.description.name}, horizon {self.horizon}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the options and parameters, and no plan."""
        return _rebuild, (type(self), self.source, dict(self.options), dict(self.parameters))

    @property
    def parameters(self) -> Parameters:
        return self._parameters

    @parameters.setter
    def parameters(self, values: Mapping[str, Any]) -> None:
        self._parameters.update(values)

    @property
    def planned_parameters(self) -> dict[str, Any]:
        """The parameters, with the free ones as the last plan chose them."""
        plan = self.solution if self._free else None
        return {**self._parameters, **(plan.parameters if plan else {})}

    @property
    def solution(self) -> Solution | None:
        """The last plan, from `solve` or `control`."""
        with self._lock:
            if self._unpublished is not None:
                self._exchange.library.codegen_publish(self._exchange.driver)
                self._solution, self._unpublished = self._collect(self._unpublished), None
            return self._solution

    def reset(self) -> None:
        """Forget the last plan, so that the next `control` starts cold."""
        with self._lock:
            self._exchange.library.codegen_reset(self._exchange.driver)
            self._solution = self._unpublished = None

    def solve(
        self,
        x0: Any = None,
        u_guess: Any = None,
        x_guess: Any = None,
        t0: float | None = None,
        check: bool = True,
        callback: Callback | None = None,
    ) -> Solution:
        """Plan from x0, by default the model's start.

        Raises SolveError unless it converges; with `check=False`, returns the plan regardless.
        `callback` is given a dict of figures after each iteration.
        """
        with self._lock:
            io = self._exchange
            self._write_state(self.description.x0 if x0 is None else x0, "x0")
            if not (u_guess is None and x_guess is None and t0 is None and callback is None):
                self._write_arguments(u_guess, x_guess, t0, callback is not None)
            self._unpublished = None
            status = io.library.codegen_solve(io.driver)
            if status == _RUNNING or callback:
                status = self._resume(status, callback)
            self._solution = solution = self._collect(status)
            if status and (check or solution.status is Status.BAD_BOUNDS):
                raise self._error(solution)
            return solution

    def control(self, x: Any, iterations: int | None = None, t: float | None = None) -> Array:
        """Shift the last plan, improve it from the state x, and return its first control.

        The control is finite and inside the bounds. `iterations=1` is the real-time iteration.
        After a failure, SolveError.control has the last good plan's next control.
        """
        with self._lock:
            io = self._exchange
            self._write_state(x, "x")
            if iterations is not None and not (type(iterations) is int and 0 < iterations < 2**31):
                iterations = _check_iterations(iterations, "iterations")
            if t is not None:
                io.header[exchange.START_TIME] = _time(t, "t")
            elif self.description.uses_time:
                raise ValueError(f"{self.description.name} depends on time, so control needs t=.")
            if iterations:
                io.header[exchange.ITERATIONS_ALLOWED] = iterations
            status = io.library.codegen_control(io.driver)
            if status == _RUNNING:
                status = self._resume(status, None)
            self._unpublished = status
            if status >= _FIRST_FAILURE:
                raise self._error(self.solution, io.control.copy())
            return io.control.copy()

    def _set(self, name: str, values: Any) -> None:
        with self._lock:
            self._exchange.set(name, values)

    def _write_state(self, x: Any, what: str) -> None:
        state = self._exchange.state
        is_plain = type(x) is np.ndarray and x.shape == state.shape and x.dtype is _FLOAT64
        state[...] = x if is_plain else arrays.vector(x, len(state), what)

    def _write_arguments(self, u_guess: Any, x_guess: Any, t0: Any, is_watched: bool) -> None:
        io, about, N = self._exchange, self.description, self.horizon
        if u_guess is not None:
            io.u[...] = arrays.finite(arrays.rows(u_guess, (N,), about.nu, "u_guess"), "u_guess")
        if x_guess is not None:
            io.x[...] = arrays.finite(
                arrays.rows(x_guess, (N + 1,), about.nx, "x_guess"), "x_guess"
            )
        # Last, so that a bad argument leaves nothing set for the next call.
        io.header[exchange.START_TIME] = 0 if t0 is None else _time(t0, "t0")
        io.header[exchange.HAS_U_GUESS] = u_guess is not None
        io.header[exchange.HAS_X_GUESS] = x_guess is not None
        io.header[exchange.IS_WATCHED] = is_watched

    def _resume(self, status: int, callback: Callback | None) -> int:
        """The C pauses now and then, which is when Python sees a Ctrl-C."""
        io = self._exchange
        while True:
            cost, iterations, violation, _ = io.result.tolist()
            if callback and iterations:
                own = dict(zip(self.figures, io.header[exchange.FIGURES].tolist(), strict=False))
                callback(
                    {"iteration": int(iterations), "cost": cost, "violation": violation, **own}
                )
            if status != _RUNNING:
                return status
            status = io.library.codegen_resume(io.driver)

    def _collect(self, status: int) -> Solution:
        io = self._exchange
        cost, iterations, violation, seconds = io.result.tolist()
        free = _by_name(self._free, io.free) if self._free else {}
        return Solution(
            io.x.copy(), io.u.copy(), io.K.copy(), cost, int(iterations), violation,
            _STATUSES[status], status == 0, seconds, free,
        )  # fmt: skip

    def _error(self, solution: Any, control: Array | None = None) -> Exception:
        fault = self._exchange.header[exchange.FAULT].tolist()
        cause = explain(
            self.description, solution.status, fault, solution.iterations, solution.violation
        )
        message = f"{self.description.name}: {self.name}: {cause}"
        if solution.status is Status.BAD_BOUNDS and control is None:
            return ValueError(message)
        return SolveError(message, solution, control)


def _time(value: Any, what: str) -> float:
    is_plain = isinstance(value, float) and math.isfinite(value)
    return value if is_plain else arrays.finite(arrays.vector(value, 1, what), what)[0]  # type: ignore[no-any-return]


def _by_name(infos: list[ParameterInfo], values: Array) -> dict[str, float | Array]:
    parts = arrays.split(values.copy(), [(info.size,) for info in infos])
    return {
        i.name: part if i.size > 1 else float(part[0]) for i, part in zip(infos, parts, strict=True)
    }


def _rebuild(
    kind: type[Solver], source: Source, chosen: dict[str, Any], parameters: dict[str, Any]
) -> Solver:
    solver = kind(source, **chosen)
    solver.parameters.update(parameters)
    return solver
