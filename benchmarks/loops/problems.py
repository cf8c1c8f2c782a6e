"""Closed loops with active constraints, and what MPC solved by IPOPT at every step does in each.

This file also runs under the first release, which is the yardstick for time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import casadi as ca
import numpy as np
from scipy.linalg import expm, solve_discrete_are

from codegen import Model, Parameter

SEEDS = range(5)


class Outcome(NamedTuple):
    cost: float  # the mean over the seeds
    violation: float  # the worst


@dataclass(frozen=True)
class Loop:
    keywords: dict[str, Any]  # of the model
    steps: int
    converged: Outcome
    noise: Sequence[float] = (0,)  # the spread of what is added to each state after each step
    goals: Sequence[Any] = ()  # of the parameter `goal`, each for an equal share of the steps
    iterations: int = 1
    # What a real-time loop may cost beyond the converged one, and may break a constraint by.
    excess: float = 0.01
    violation: float | None = None

    def model(self) -> Model:
        return Model(**self.keywords)

    def is_good(self, outcome: Outcome) -> bool:
        most = self.violation or 2 * self.converged.violation + 2e-3
        return outcome.cost <= (1 + self.excess) * self.converged.cost and outcome.violation <= most

    def goal_at(self, step: int) -> Any:
        return self.goals[step * len(self.goals) // self.steps] if self.goals else []

    def prepare(self, solver: Any, step: int) -> None:
        """Set a new goal, and at first find a converged plan."""
        if self.goals and (step == 0 or self.goal_at(step) != self.goal_at(step - 1)):
            solver.parameters["goal"] = self.goal_at(step)
        if step == 0:
            solver.solve()

    def drive(self, solver: Any, control: Callable[[Any], Any], seed: int) -> Outcome:
        """One run, against a plant that CasADi evaluates."""
        x, cost, violation = np.array(self.keywords["x0"], float), 0.0, 0.0
        gusts = np.random.default_rng(seed).normal(size=(self.steps, len(x))) * self.noise
        for step, gust in enumerate(gusts):
            self.prepare(solver, step)
            after, stage_cost, broken = self._plant(x, control(x), self.goal_at(step))
            x = after.full().ravel() + gust
            cost, violation = cost + float(stage_cost), max(violation, float(broken))
        return Outcome(cost, violation)

    def outcome(self, solver: Any) -> Outcome:
        runs = np.array(
            [self.drive(solver, lambda x: solver.control(x, self.iterations), s) for s in SEEDS]
        )
        return Outcome(runs[:, 0].mean(), runs[:, 1].max())

    @cached_property
    def _plant(self) -> ca.Function:
        """A row of states alone is judged at the next state, before its disturbance."""
        given = self.keywords
        x, u, after = given["states"], given["controls"], given["next_state"]
        rows = [u - given["u_max"], given["u_min"] - u]
        for relation in given["constraints"]:
            row = relation.dep(0) - relation.dep(1)
            rows.append(row if ca.depends_on(row, u) else ca.substitute(row, x, after))
        goal = given["parameters"][0].symbol if self.goals else ca.SX(0, 1)
        outputs = [after, given["stage_cost"], ca.mmax(ca.vertcat(*rows))]
        return ca.Function("plant", [x, u, goal], outputs)


def _energy(error: ca.SX, weights: Any) -> ca.SX:
    return ca.sum1(ca.DM(weights) * error**2) / 2


def _within(values: ca.SX, low: Any, high: Any) -> list[ca.SX]:
    count = values.numel()
    limits = zip(
        ca.vertsplit(values), *(np.broadcast_to(s, count) for s in (low, high)), strict=True
    )
    return [row for v, least, most in limits for row in (v <= float(most), v >= float(least))]


def _rk4(rates: ca.SX, x: ca.SX, dt: float, count: int = 1) -> ca.SX:
    point, h = x, dt / count
    for _ in range(count):
        slopes = [ca.substitute(rates, x, point)]
        for share in (0.5, 0.5, 1):
            slopes.append(ca.substitute(rates, x, point + share * h * slopes[-1]))
        point = point + h / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
    return point


def masses() -> Loop:
    """Wang and Boyd, IEEE Trans. Control Syst. Technol. 18 (2010). The goal is out of bounds."""
    x, u = ca.SX.sym("x", 12), ca.SX.sym("u", 3)
    stiffness = 2 * np.eye(6) - np.eye(6, k=1) - np.eye(6, k=-1)
    pulls = np.eye(6)[:, [0, 2, 3]] - np.eye(6)[:, [1, 4, 5]]
    generator = np.zeros((15, 15))
    generator[:6, 6:12], generator[6:12, :6], generator[6:12, 12:] = np.eye(6), -stiffness, pulls
    rest = np.linalg.solve(stiffness, 0.55 * pulls.sum(axis=1))
    miss = _energy(x - np.r_[rest, np.zeros(6)], [10] * 6 + [1] * 6)
    keywords = dict(
        states=x, controls=u, next_state=ca.DM(expm(generator / 2)[:12]) @ ca.vertcat(x, u),
        horizon=20, stage_cost=miss + _energy(u, 1), terminal_cost=miss, u_min=-0.5, u_max=0.5,
        constraints=_within(x[:6], -0.4, 0.4), x0=[-0.2, 0.1, -0.3, -0.2, 0.1, 0.1, *[0] * 6],
    )  # fmt: skip
    return Loop(keywords, 100, Outcome(123.979, 0), noise=[0] * 6 + [0.02] * 6)


def car() -> Loop:
    """On a winding road, within a friction circle."""
    x, u = ca.SX.sym("x", 4), ca.SX.sym("u", 2)
    (distance, offset, heading, speed), (push, curvature) = ca.vertsplit(x), ca.vertsplit(u)
    bend = 0.04 * ca.sin(distance / 20)
    along = speed * ca.cos(heading) / (1 - bend * offset)
    rates = ca.vertcat(along, speed * ca.sin(heading), speed * curvature - bend * along, push)
    error = x - ca.DM([0, 0, 0, 20])
    keywords = dict(
        states=x, controls=u, next_state=_rk4(rates, x, 0.1), horizon=30, x0=[0, 0, 0, 12],
        stage_cost=_energy(error, [0, 0.1, 1, 1]) + _energy(u, [0.1, 500]),
        terminal_cost=_energy(error, [0, 1, 50, 1]), u_min=[-8, -0.2], u_max=[4, 0.2],
        constraints=[*_within(offset, -1, 1), (push**2 + (speed**2 * curvature) ** 2) / 64 <= 1],
    )  # fmt: skip
    return Loop(keywords, 120, Outcome(967.839, 3.1e-3), noise=[0, 0, 0.002, 0.03])


def cart_track() -> Loop:
    """A cart swings its pole up on a short track. The loop has several outcomes."""
    x, force = ca.SX.sym("x", 4), ca.SX.sym("force")
    sine, cosine = ca.sin(x[1]), ca.cos(x[1])
    net, mass = force - 0.08 * sine * x[3] ** 2, 1 + 0.1 * sine**2
    rates = ca.vertcat(
        x[2:],
        (net + 0.981 * cosine * sine) / mass,
        (net * cosine + 1.1 * 9.81 * sine) / (0.8 * mass),
    )
    keywords = dict(
        states=x, controls=force, next_state=_rk4(rates, x, 0.04), horizon=50,
        stage_cost=_energy(x, [2, 2, 0.1, 0.1]) + _energy(force, 0.02), u_min=-25, u_max=25,
        terminal_cost=_energy(x, [200, 200, 20, 20]), constraints=_within(x[0], -0.4, 0.4),
        x0=[0, math.pi, 0, 0],
    )  # fmt: skip
    noise = [0, 0, 0.02, 0.02]
    return Loop(keywords, 80, Outcome(519.975, 0), noise, iterations=2, excess=0.05, violation=1e-2)


def obstacles() -> Loop:
    """A bicycle passes two discs under a speed limit."""
    x, u = ca.SX.sym("x", 4), ca.SX.sym("u", 2)
    heading, speed = x[2], x[3]
    turn = 2 * speed * ca.tan(u[1])
    rates = ca.vertcat(speed * ca.cos(heading), speed * ca.sin(heading), turn, u[0])
    error = x - ca.DM([6, 0, 0, 0])
    clear = [ca.sumsqr(x[:2] - ca.DM(centre)) >= 0.36 for centre in ([2, 0.2], [4.2, -0.6])]
    keywords = dict(
        states=x, controls=u, next_state=_rk4(rates, x, 0.1), horizon=60, x0=[0] * 4,
        stage_cost=_energy(error, [0.2, 0.2, 0, 0.1]) + _energy(u, 0.5), u_min=[-2, -0.6],
        u_max=[2, 0.6], terminal_cost=_energy(error, 100), constraints=[*clear, speed <= 1.6],
    )  # fmt: skip
    return Loop(keywords, 70, Outcome(76.2791, 0), noise=[0, 0, 0.01, 0.02])


def motor() -> Loop:
    """The currents of a synchronous motor within its voltage circle, in amperes and volts."""
    current, voltage, goal = (ca.SX.sym(name, 2) for name in ("current", "voltage", "goal"))
    inductance, limit, dt = ca.DM([0.37e-3, 1.2e-3]), 173.2, 1e-4
    flux = inductance * current + ca.DM([0.066, 0])
    rates = (voltage - 0.018 * current + 1200 * ca.vertcat(flux[1], -flux[0])) / inductance
    miss, load = ca.sumsqr((current - goal) / 250), ca.sumsqr(voltage / limit)
    keywords = dict(
        states=current, controls=voltage, parameters=[Parameter(goal, [0, 0], "goal")], horizon=4,
        next_state=current + dt * ca.substitute(rates, current, current + dt / 2 * rates),
        stage_cost=miss + 1e-4 * load, terminal_cost=5 * miss, u_min=-limit, u_max=limit,
        constraints=[load <= 1], x0=[0, 0],
    )  # fmt: skip
    goals = [[0, 0], [-130, 110], [-130, -110], [-20, 50]]
    return Loop(keywords, 200, Outcome(10.186, 0), goals=goals)


def linear_quadrotor() -> Loop:
    """TinyMPC's Crazyflie at 20 Hz (Nguyen and others, ICRA 2024), at its speed limits."""
    x, u = ca.SX.sym("x", 12), ca.SX.sym("u", 4)
    A = np.eye(12) + np.diag([0.05] * 3 + [0.025] * 3, k=6)
    tilt = np.array([[0.024525, 0.0002044], [0.981, 0.0122625]])
    A[np.ix_([0, 6], [4, 10])], A[np.ix_([1, 7], [3, 9])] = tilt, -tilt
    B = np.array([
        [-0.0007069, 0.0007773, 0.0007091, -0.0007795],
        [0.0007034, 0.0007747, -0.0007042, -0.0007739],
        [0.0052554] * 4,
        [-0.1720966, -0.1895213, 0.1722891, 0.1893288],
        [-0.1729419, 0.1901740, 0.1734809, -0.1907131],
        [0.0123423, -0.0045148, -0.0174024, 0.0095748],
        [-0.0565520, 0.0621869, 0.0567283, -0.0623632],
        [0.0562756, 0.0619735, -0.0563386, -0.0619105],
        [0.2102143] * 4,
        [-13.7677303, -15.1617018, 13.7831318, 15.1463003],
        [-13.8353509, 15.2139209, 13.8784751, -15.2570451],
        [0.9873856, -0.3611820, -1.3921880, 0.7659845],
    ])  # fmt: skip
    weights = [100, 100, 100, 4, 4, 400, 4, 4, 4, 2.0408163, 2.0408163, 4]
    to_go, most = solve_discrete_are(A, B, np.diag(weights), 4 * np.eye(4)), np.full(12, 5.0)
    most[6:9] = 0.5
    keywords = dict(
        states=x, controls=u, next_state=ca.DM(A) @ x + ca.DM(B) @ u, horizon=10, u_min=-0.5,
        u_max=0.5, stage_cost=_energy(x, weights) + _energy(u, 4),
        terminal_cost=ca.bilin(ca.DM(to_go), x, x) / 2, constraints=_within(x, -most, most),
        x0=[0, 1, -2, 0.2, 0, 0, 0.1, *[0] * 5],
    )  # fmt: skip
    return Loop(keywords, 120, Outcome(6417.18, 0))


def cstr() -> Loop:
    """Klatt and Engell's reactor, Comput. Chem. Eng. 22 (1998), in raw units and with rate limits.

    The last controls are states here, so that the first release can run it too.
    """
    x, u, goal = ca.SX.sym("x", 6), ca.SX.sym("u", 2), ca.SX.sym("goal")
    (raw, product, inside, jacket), (feed, cooling) = ca.vertsplit(x[:4]), ca.vertsplit(u)
    main = 1.287e12 * ca.exp(-9758.3 / (inside + 273.15))
    side = 9.043e9 * ca.exp(-8560 / (inside + 273.15)) * raw**2
    released, conducted = (
        main * (11 * product - 4.2 * raw) + 41.85 * side,
        866.88 * (jacket - inside),
    )
    rates = ca.vertcat(
        feed * (5.1 - raw) - main * raw - side,
        main * (raw - product) - feed * product,
        feed * (130 - inside) + (released + conducted / 10.01) / (0.9342 * 3.01),
        (cooling - conducted) / 10,
    )
    move, miss = u - x[4:], (product - goal) ** 2
    keywords = dict(
        states=x, controls=u, parameters=[Parameter(goal, 0.6, "goal")], horizon=20,
        next_state=ca.vertcat(_rk4(rates, x[:4], 0.005, 2), u), terminal_cost=miss,
        stage_cost=miss + _energy(move, [2e-5, 5e-10]), u_min=[5, -8500], u_max=[100, 0],
        constraints=[
            *_within(x[:4], [0.1, 0.1, 50, 50], [2, 2, 140, 140]),
            *_within(move, [-5, -500], [5, 500]),
        ],
        x0=[0.8, 0.5, 134.14, 130, 20, -1000], u_guess=[20, -1000],
    )  # fmt: skip
    noise = [0.003, 0.003, 0.05, 0.05, 0, 0]
    return Loop(keywords, 150, Outcome(1.35904, 0), noise, goals=[0.6, 0.9, 1.2])


LOOPS = {
    make.__name__: make
    for make in (masses, car, cart_track, obstacles, motor, linear_quadrotor, cstr)
}
