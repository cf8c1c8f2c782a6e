"""The optimal values at a discount below 1, with a bound on their error."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from codegen.mdp import compiled, policy_iteration
from codegen.mdp.process import EPSILON, Estimate, Process, largest
from codegen.mdp.request import Request
from codegen.solution import Status

# By default, a process that sweeps have not solved by then goes to policy iteration.
_SWEEP_ROUNDS = 300


def solve(process: Process, request: Request) -> Estimate:
    """It may stop short of the tolerance, but `error_bound` is true."""
    tolerance, watcher, policy = request.tolerance, request.watcher, request.policy
    if request.method != "policy_iteration":
        most = request.rounds_left if request.method else min(request.rounds_left, _SWEEP_ROUNDS)
        found, status = compiled.sweep(process, tolerance, most, request.evaluates, watcher)
        if status is Status.CONVERGED or not request.rounds_left:
            return found
        if status is Status.STALLED:
            return _refined(process, found, request, request.rounds_left, watcher)
        policy = found.policy

    policy = process.least(process.cost) if policy is None else policy
    found = policy_iteration.iterate(process, policy, request.rounds_left, watcher)
    most = _SWEEP_ROUNDS if request.rounds_left else 1
    bounded = _refined(process, found, request, most, compiled.unwatched())
    return replace(bounded, policy=found.policy)


def _refined(
    process: Process, found: Estimate, request: Request, most_rounds: int, watcher: compiled.Watcher
) -> Estimate:
    """Sweep for what is left of the error, which rounding in the values themselves would hide."""
    shaped, cost_error = process.shaped(found.value)
    floor = cost_error / (1 - process.discount) + EPSILON * largest(found.value)
    tolerance = max(request.tolerance - floor, floor / 8) * 0.99
    most = min(most_rounds, _SWEEP_ROUNDS) if request.method is None else most_rounds
    rest, _ = compiled.sweep(shaped, tolerance, most, request.evaluates, watcher)
    value = found.value + rest.value
    bound = np.nextafter(floor + rest.error_bound + EPSILON * largest(rest.value), np.inf)
    return Estimate(value, rest.policy, float(bound), found.iterations + rest.iterations)
