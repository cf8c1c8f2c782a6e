"""What the applied control obeys under any budget, and the earlier controls in a model."""

import math
from functools import cache

import casadi as ca
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import codegen
from codegen import Model, SolveError, previous
from codegen.derive.angles import angles
from codegen.embedded.verify import verify
from tests.exports import Firmware, export

x, y, vx, vy, ax, ay, t = sp.symbols("x y vx vy ax ay t")
RATE, RADIUS = 0.3, 1.5
SOLVERS = {"ilqr": {}, "gnms": {}, "lqr": {}, "mppi": {"samples": 32}}
FAULTS = [math.nan, math.inf, -math.inf, 1e30, -1e6, 32767, 2**31, 1e3]


def puck():
    return Model(
        name="puck",
        states=[x, y, vx, vy],
        controls=[ax, ay],
        ode=[vx, vy, ax, ay],
        dt=0.1,
        horizon=12,
        stage_cost=x**2 + y**2 + vx**2 + vy**2 + 0.1 * (ax**2 + ay**2),
        u_min=[-1, -2],
        u_max=2,
        du_min=-RATE,
        du_max=RATE,
        x_max=[None, None, 1, 1],
        constraints=[ax**2 + ay**2 <= RADIUS**2],
        x0=[2, -1, 0, 0],
    )


def assert_within_limits(controls):
    u = np.array([[0, 0], *controls], float)
    assert np.isfinite(u).all() and u[:, 0].min() >= -1
    assert np.abs(np.diff(u, axis=0)).max() <= RATE * (1 + 1e-6)
    assert np.hypot(*u.T).max() <= RADIUS * (1 + 1e-6)


def faulty_loop(control, steps):
    """Jumps, and bursts of wild readings in one step of ten. Then the sensor is well again."""
    random, state, controls, burst = np.random.default_rng(0), np.array([2.0, -1, 0, 0]), [], 0
    for step in range(steps + 300):
        reading, dice = state.copy(), random.random() if step < steps else 1
        burst = random.integers(1, 6) if dice < 0.03 else max(burst - 1, 0)
        if burst:
            reading[random.integers(4)] = random.choice(FAULTS)
        controls.append(u := control(reading))
        state += np.r_[0.1 * state[2:] + 0.005 * u, 0.1 * u]
        if 0.99 < dice < 1:
            state = random.uniform(-2, 2, 4)
    return controls, state


@pytest.mark.parametrize(
    ("name", "precision", "iterations", "steps"),
    [
        ("ilqr", "float32", 1, 100_000),
        ("gnms", "float64", 2, 10_000),
        ("ilqr", "float64", 30, 3_000),
        ("lqr", "float32", 1, 10_000),
        ("mppi", "float32", 1, 10_000),
    ],
)
def test_no_fault_breaks_a_limit(name, precision, iterations, steps):
    solver = codegen.load(puck(), precision).solver(name, **SOLVERS[name])

    def control(reading):
        try:
            return solver.control(reading, iterations)
        except SolveError as error:
            return error.control

    controls, last = faulty_loop(control, steps)
    assert_within_limits(controls)
    assert np.abs(last).max() < (0.5 if name == "mppi" else 0.01)


def test_nor_in_an_export(tmp_path):
    export(puck(), tmp_path)
    assert verify(tmp_path, "host").passed
    solver = Firmware(tmp_path, "puck").solver()
    controls, last = faulty_loop(solver.control, 10_000)
    assert_within_limits(controls)
    assert np.abs(last).max() < 0.01
    solver.call("set_previous", [1, -1])
    assert_allclose(solver.control([5, -5, 0, 0]), [1 - RATE, RATE - 1], atol=0.01)
    assert np.hypot(*solver.read("feedback", 2, [-50, 50, 0, 0])) <= RADIUS * (1 + 1e-6)


@cache
def delayed(front_end):
    """A dead time of two stages, a move cost and a rate limit."""
    level, flow = (x, ax) if front_end == "sympy" else (ca.SX.sym("x"), ca.SX.sym("ax"))
    return Model(
        name="delayed",
        states=level,
        controls=flow,
        ode=previous(flow, 2),
        dt=0.5,
        horizon=8,
        stage_cost=(level - 1) ** 2 + 0.3 * (flow - previous(flow)) ** 2 + 0.01 * flow**2,
        du_max=0.4,
    )


def delayed_optimum(before):
    def cost(u):
        flows = np.r_[before, u]
        levels = 0.5 * np.r_[0, np.cumsum(flows[:7])]
        return ((levels - 1) ** 2).sum() + 0.3 * (np.diff(flows[1:]) ** 2).sum() + 0.01 * u @ u

    rate = {"type": "ineq", "fun": lambda u: 0.4 - np.diff(np.r_[before[-1], u])}
    return minimize(cost, np.zeros(8), constraints=rate, options={"ftol": 1e-13})


@pytest.mark.parametrize("front_end", ["sympy", "casadi"])
def test_earlier_controls_are_no_states_of_the_users(front_end):
    solver = codegen.load(delayed(front_end)).ilqr()
    for before in ([0.2, -0.5], [0, 0]):
        plan = solver.solve([0], previous=before if any(before) else None)
        best = delayed_optimum(before)
        assert plan.x.shape == (9, 1) and plan.K.shape == (8, 1, 1)
        assert plan.cost == pytest.approx(best.fun, rel=1e-6)
        assert_allclose(plan.u[:, 0], best.x, atol=1e-3)


def test_only_control_remembers():
    solver = codegen.load(delayed("sympy")).ilqr()
    first, second = (solver.control([0])[0] for _ in range(2))
    assert second == pytest.approx(delayed_optimum([0, first]).x[0], abs=1e-3)
    assert solver.solve([0]).u[0, 0] == pytest.approx(first, abs=1e-6)
    told = solver.control([0], previous=[0.2, -0.5])
    assert told == pytest.approx(delayed_optimum([0.2, -0.5]).x[0], abs=1e-3)


def test_batches_and_built_folders_take_earlier_controls(tmp_path):
    codegen.load(delayed("sympy")).build(tmp_path, "ilqr")
    before = np.array([[0.2, -0.5], [0, 0], [1, 1]])
    batch = codegen.load(tmp_path).ilqr().solve_batch([[0]] * 3, previous=before[..., None])
    assert_allclose(batch.cost, [delayed_optimum(rows).fun for rows in before], rtol=1e-6)


@pytest.mark.parametrize("name", SOLVERS)
def test_a_wrapped_heading_changes_nothing(name):
    model = Model(
        states=[y, x, vx],
        controls=ax,
        ode=[2 * sp.sin(x), vx, ax],
        dt=0.1,
        horizon=30,
        stage_cost=y**2 + 0.1 * vx**2 + 0.1 * ax**2 + 2 * (1 + sp.cos(x)),
        u_min=-3,
        u_max=3,
    )
    lib, state = codegen.load(model), np.array([1, 2.9, 0])
    options = {"lqr": {"x_ref": [0, math.pi, 0]}, "mppi": {}}.get(name, {"max_iterations": 1})
    solver = lib.solver(name, **options)
    for _ in range(100):
        reading = [state[0], (state[1] + math.pi) % (2 * math.pi) - math.pi, state[2]]
        state = lib.next_state(state, solver.control(reading))
    assert_allclose(state, [0, math.pi, 0], atol=0.3 if name == "mppi" else 0.01)


TURN = np.linspace(0, 2 * math.pi, 13)


@pytest.mark.parametrize(
    ("cost", "is_angle"),
    [
        (sp.sin(x / 2) ** 2, True),
        (sp.Mod(x + 1, 2 * sp.pi) ** 2, True),
        (codegen.lookup(x, TURN, np.cos(TURN), periodic=True), True),
        (sp.sin(x / 2), False),
        (sp.sin(x) + x**2, False),
        (sp.Mod(x, 5) ** 2, False),
        (sp.floor(x / (2 * sp.pi)), False),
    ],
)
def test_an_angle_is_a_state_whose_whole_turn_changes_nothing(cost, is_angle):
    model = Model(states=x, controls=ax, ode=ax, dt=0.1, horizon=2, stage_cost=cost + ax**2)
    assert angles(model.problem) == [0] * is_angle


def test_float32_tracks_a_sine_after_a_week(tmp_path):
    cost = (x - sp.sin(2 * sp.pi * t)) ** 2 + 1e-4 * ax**2
    model = Model(
        name="sine", states=x, controls=ax, ode=ax, time=t, dt=0.01, horizon=20, stage_cost=cost
    )
    expected = codegen.load(model).ilqr().solve([0], t0=0.37).u[0]
    late = codegen.load(model, "float32").ilqr().control([0], t=7 * 86400 + 0.37)
    solver = Firmware(export(model, tmp_path, steps=2), "sine").solver()
    solver.call("set_clock", 7 * 86400, 0.37)
    assert_allclose([late, solver.control([0])], [expected] * 2, rtol=1e-4)
