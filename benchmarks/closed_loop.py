"""The quadrotor's real-time iteration, beside Crocoddyl's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

import codegen
from benchmarks import measure, problems
from benchmarks.contenders import Ours, stages
from benchmarks.peers.crocoddyl import Crocoddyl
from codegen.arrays import Array

_STEPS = 200
_GUST = 0.05  # m/s and rad/s added at each step, so that the plan never settles


def report(seconds: float) -> None:
    ours, peer = Ours("quadrotor", "ilqr"), Crocoddyl(stages("quadrotor"))
    states = _fly(ours)
    our_steps = peer_steps = np.full(_STEPS, np.inf)
    peer_solve, deadline = np.inf, perf_counter() + seconds
    while np.isinf(peer_solve) or perf_counter() < deadline:
        ours.solve()
        replay = _replay(lambda x: ours.solver.control(x, iterations=1), states)
        our_steps = np.minimum(our_steps, replay)
        peer_solve = min(peer_solve, measure.fastest({0: peer.solve}, 0, 1, is_serial=True)[0])
        peer_steps = np.minimum(peer_steps, _replay(peer.control, states))
    plan = ours.solver.solution
    assert plan is not None
    gap = abs(plan.u[0] - peer.plan()[1][0]).max()

    ours_mean, iteration = our_steps.mean(), peer_solve / peer.outcome().iterations
    rows = {
        "Our `control(x, iterations=1)`": (ours_mean, measure.duration(our_steps.max())),
        "Crocoddyl: shift, then one iteration": (
            peer_steps.mean(),
            measure.duration(peer_steps.max()),
        ),
        "Crocoddyl: an iteration of a whole solve": (iteration, ""),
    }
    measure.table(
        f"The quadrotor's real-time iteration, over {_STEPS} steps in gusts",
        ["Step", "Mean", "Slowest", "Mean over ours"],
        [
            [what, measure.duration(mean), slowest, measure.ratio(mean / ours_mean)]
            for what, (mean, slowest) in rows.items()
        ],
    )
    measure.verdict(f"The last thrusts of the two agree (within {gap:.1e} N)", gap < 0.01)
    shorter = min(iteration, peer_steps.mean())
    measure.at_least("The shorter of Crocoddyl's iterations over ours", shorter / ours_mean, 5)


def _fly(ours: Ours) -> list[Array]:
    """The states that our closed loop visits after its start."""
    plant, random = codegen.load(problems.model("quadrotor")), np.random.default_rng(0)
    states, u = [plant.x0], ours.outcome().u[0]
    for _ in range(_STEPS):
        x = plant.next_state(states[-1], u)
        x[7:] += random.normal(0, _GUST, 6)
        states.append(x)
        u = ours.solver.control(x, iterations=1)
    return states[1:]


def _replay(control: Callable[[Array], object], states: Sequence[Array]) -> Array:
    times = []
    for x in states:
        start = perf_counter()
        control(x)
        times.append(perf_counter() - start)
    return np.array(times)
