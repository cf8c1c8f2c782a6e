"""Solvers under threads, Ctrl-C and callbacks, and the parallel loop in C."""

import gc
import math
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.loops import assert_same, cart, ctrl_c_after, starts
from tests.support import ROOT, example, require


def closed_loop(solver, x0):
    return [solver.solve(x0).u[0], *(solver.control(x0 * k / 50, 2) for k in range(50))]


@pytest.mark.parametrize("name", ["ilqr", "gnms", "lqr"])
def test_eight_threads_with_a_solver_each_equal_a_serial_run(name):
    lib = example("pendulum")
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda x0: closed_loop(lib.solver(name), x0), starts(8)))
    assert_array_equal(runs, [closed_loop(lib.solver(name), x0) for x0 in starts(8)])


def test_threads_that_share_a_solver_take_turns():
    solver, x0s = example("pendulum").ilqr(), starts(200)
    with ThreadPoolExecutor(2) as pool:
        batch, plans = pool.submit(solver.solve_batch, x0s), list(pool.map(solver.solve, x0s))
    for plan, item, x0 in zip(plans, batch.result(), x0s, strict=True):
        assert_same(plan, solver.solve(x0))
        assert_same(plan, item)


def slow_solver():
    """Some tenths of a second, which is several pauses."""
    return example("pendulum").ilqr(horizon=50_000, max_iterations=40)


def test_a_solve_releases_the_gil():
    solver, interval = slow_solver(), sys.getswitchinterval()
    thread = threading.Thread(target=solver.solve, kwargs={"check": False})
    try:
        sys.setswitchinterval(100)  # so that the thread has to give the GIL up by itself
        thread.start()
        assert solver._solution is None
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert solver.solution.iterations > 1


@pytest.mark.parametrize("call", ["solve", "control"])
def test_ctrl_c_stops_a_long_call_and_the_solver_goes_on(call):
    solver = slow_solver()
    with ctrl_c_after(0.02):
        getattr(solver, call)([math.pi, 0])
    assert solver.solution is None
    assert abs(solver.control([math.pi, 0], 1)) <= 5
    with ThreadPoolExecutor(1) as pool:
        assert_same(pool.submit(solver.solve, [0, 0]).result(60), slow_solver().solve([0, 0]))


@pytest.mark.parametrize("name", ["ilqr", "gnms", "lqr"])
def test_a_callback_sees_every_iteration_and_changes_nothing(name):
    solver, rows = example("pendulum").solver(name), []
    plan = solver.solve(callback=rows.append)
    assert [row["iteration"] for row in rows] == list(range(1, plan.iterations + 1))
    assert rows[-1]["cost"] == plan.cost
    assert_same(plan, solver.solve())


@pytest.mark.parametrize("name", ["ilqr", "gnms"])
def test_a_callback_that_raises_leaves_the_solver_as_new(name):
    def give_up(row):
        if row["iteration"] == 7:
            raise LookupError

    solver, fresh = example("obstacles").solver(name), example("obstacles").solver(name)
    solver.solve()
    with pytest.raises(LookupError):
        solver.solve(callback=give_up, t0=3, u_guess=0.1)
    assert solver.solution is None
    assert_array_equal(solver.control(np.zeros(4), 2), fresh.control(np.zeros(4), 2))
    assert_same(solver.solve(), fresh.solve())


def test_a_callback_cannot_run_or_change_its_own_solver():
    solver, other = example("pendulum").ilqr(), example("pendulum").ilqr()

    def meddle(row):
        for call in (
            solver.solve,
            solver.reset,
            lambda: solver.control([0, 0]),
            lambda: solver.solve_batch([[0, 0]]),
            lambda: solver.parameters.update(damping=5),
        ):
            with pytest.raises(RuntimeError, match="middle of a solve"):
                call()
        assert solver.parameters["damping"] == 0.1
        assert other.solve([0.1, 0]).converged

    assert_same(solver.solve(callback=meddle), other.solve())


def test_solvers_can_be_collected():
    plans = [cart().ilqr().solve([1, 0]) for _ in range(300)]
    gc.collect()
    assert_same(plans[0], plans[-1])


LOOP_PROBE = r"""
#include <pthread.h>
#ifdef NO_THREADS
#define pthread_create(thread, attributes, start, argument) ((void)(thread), (void)(start), 11)
#endif
#include "desktop/threads.h"

enum { THREADS = 4, MOST = 300 };
typedef struct { int visits[MOST], by_worker[THREADS]; } Counts;

static void count(void *context, int worker, int64_t item) {
  Counts *counts = context;
  counts->visits[item]++, counts->by_worker[worker]++;
  for (volatile int delay = 0; delay < 500; delay++) continue;
}

int main(void) {
  for (int items = 0; items < MOST; items++) {
    Counts counts = {0};
    parallel_for(THREADS, items, count, &counts);
    for (int i = 0; i < MOST; i++)
      if (counts.visits[i] != (i < items)) return 1;
    for (int i = 0; i < THREADS; i++) counts.by_worker[0] += i ? counts.by_worker[i] : 0;
    if (counts.by_worker[0] != items) return 2;
  }
}
"""


@pytest.mark.parametrize("flag", ["-fsanitize=address", "-DNO_THREADS"])
def test_the_parallel_loop_does_each_item_once_even_with_no_threads_to_be_had(tmp_path, flag):
    require("gcc")
    (tmp_path / "probe.c").write_text(LOOP_PROBE)
    build = ["gcc", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{ROOT / 'runtime'}", flag]
    subprocess.run([*build, "probe.c", "-o", "probe"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "probe"], timeout=120).returncode == 0
