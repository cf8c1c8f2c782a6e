"""Long closed loops, with disturbances and a sensor that now and then gives nonsense."""

import itertools
import math
import sys

import numpy as np
import psutil
import pytest

from codegen import SolveError
from tests.loops import MOST_FORCE, MOST_SPEED, A, B, cart
from tests.support import example

NONSENSE = [math.nan, math.inf, 1e300, 1e6, -math.inf, -1e6, 1e3]


def control_or_fallback(solver, x, iterations):
    try:
        return solver.control(x, iterations)
    except SolveError as error:
        return error.control


@pytest.mark.parametrize(
    ("name", "precision", "has_limit", "steps"),
    [
        ("ilqr", "float64", True, 100_000),
        ("gnms", "float32", True, 100_000),
        ("ilqr", "float32", False, 20_000),
        ("gnms", "float64", False, 20_000),
        ("lqr", "float64", True, 20_000),
        ("lqr", "float32", False, 20_000),
    ],
)
def test_a_long_loop_stays_sound_and_takes_no_more_memory(name, precision, has_limit, steps):
    solver, fresh = (cart(precision, has_limit).solver(name) for _ in range(2))
    pushes = np.random.default_rng(0).normal(0, [0.002, 0.01], (steps, 2))
    nonsense, x, fastest = itertools.cycle(NONSENSE), np.zeros(2), 0
    for step, push in enumerate(pushes):
        if step == 5000:
            blocks, resident = sys.getallocatedblocks(), psutil.Process().memory_info().rss
        if step % 500 == 0:
            solver.parameters["goal"] = fresh.parameters["goal"] = (-1) ** (step // 500)
        if step % 97 == 96:
            measured = x.copy()
            measured[step % 2] = next(nonsense)
            u = control_or_fallback(solver, measured, 30)
        else:
            u = solver.control(x, 30)
        assert abs(u[0]) <= MOST_FORCE
        if step % 97 == 0:
            # Not pytest.approx, which would show in the count of blocks.
            assert abs(u - fresh.solve(x, check=False).u[0]) <= 0.05, step
        x = A @ x + B @ u + push
        fastest = max(fastest, abs(x[1]))
    assert sys.getallocatedblocks() - blocks < 500
    assert psutil.Process().memory_info().rss - resident < 2**20
    if has_limit and name != "lqr":
        # One step on nonsense may push at full force.
        assert fastest < MOST_SPEED + B[1, 0] * MOST_FORCE + 0.1


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("name", ["ilqr", "gnms"])
@pytest.mark.parametrize("iterations", [1, 5])
def test_the_pendulum_stays_up_through_nonsense(name, precision, iterations):
    lib, rng = example("pendulum", precision), np.random.default_rng(0)
    solver, fresh, x = lib.solver(name), lib.solver(name), np.zeros(2)
    solver.solve(x)
    for bad, entry in itertools.product(NONSENSE, range(2)):
        measured = x.copy()
        measured[entry] = bad
        u = control_or_fallback(solver, measured, iterations)
        for step in range(20):
            assert abs(u) <= 5
            x = lib.next_state(x, u) + rng.normal(0, 0.002, 2)
            u = solver.control(x, iterations)
            if step == 0:
                best = fresh.solve(x, u_guess=solver.solution.u, x_guess=np.zeros(2))
                assert solver.solution.cost == pytest.approx(best.cost, rel=0.01, abs=1e-4), bad
                assert u == pytest.approx(best.u[0], abs=0.02), bad
        assert abs(x[0]) < 0.05
        x = lib.next_state(x, u)


@pytest.mark.parametrize("name", ["ilqr", "gnms"])
def test_one_iteration_recovers_from_a_modest_outlier(name):
    lib = example("pendulum")
    solver, x = lib.solver(name), np.array([0.2, 0])
    solver.solve(x)
    for step in range(21):
        x = lib.next_state(x, solver.control([1, x[1]] if step == 20 else x, 1))
    assert solver.control(x, 1) == pytest.approx(lib.ilqr().solve(x).u[0], abs=0.05)
