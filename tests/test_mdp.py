"""Finite decision processes, against known values, a linear program and exact arithmetic."""

import math
import pickle
from fractions import Fraction
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from codegen import MDP, SolveError
from codegen.library import read_model
from codegen.mdp import compiled, linear, policy_iteration
from tests.processes import (
    FOREST_VALUES,
    METHODS,
    exact_error,
    exact_optimum,
    exact_values,
    forest,
    forest_tables,
    gambler,
    linear_program,
    random_tables,
)
from tests.support import MODELS

every_method = pytest.mark.parametrize("method", METHODS)
seeds = st.integers(0, 2**32 - 1)


def listed(table, discount=1, **keywords):
    """From {state: {action: [(probability, next, reward), ...]}}; the state "end" is terminal."""
    return MDP.from_function(
        [*table, "end"], table.get, lambda s, a: table[s][a], discount, terminal=["end"], **keywords
    )


@every_method
@pytest.mark.parametrize(
    ("environment", "discount", "state", "expected"),
    [
        ("FrozenLake-v1", 0.99, 0, 0.5420259320),
        ("FrozenLake8x8-v1", 0.99, 0, 0.4146403618),
        ("FrozenLake-v1", 1, 0, 14 / 17),
        ("FrozenLake8x8-v1", 1, 0, 1),
        ("CliffWalking-v1", 0.9, 36, -7.458134172),
        ("CliffWalking-v1", 1, 36, -13),
    ],
)
def test_gymnasium(environment, discount, state, expected, method):
    mdp = MDP.from_gymnasium(gymnasium.make(environment), discount)
    best = mdp.solve(1e-10, method)
    assert best.error_bound <= 1e-10
    assert best.value[state] == pytest.approx(expected, abs=1e-9)
    assert_allclose(mdp.evaluate(best.policy), best.value, rtol=0, atol=1e-9)
    assert_allclose(best.q.max(axis=1), best.value, rtol=0, atol=1e-9)


@every_method
def test_forest(method):
    best = forest().solve(1e-9, method)
    assert_allclose(best.value, FOREST_VALUES, rtol=0, atol=1e-9)
    assert_array_equal(best.policy, [0, 0, 0])
    assert_allclose(best.q[:, 1], np.arange(3) + 0.96 * FOREST_VALUES[0])


@every_method
@pytest.mark.parametrize("least_stake", [0, 1])
def test_gambler_attains_its_values_though_staking_nothing_ties(method, least_stake):
    mdp = gambler(least_stake)
    best = mdp.solve(method=method)
    assert_allclose(best.value[[25, 50, 75]], [0.16, 0.4, 0.64], rtol=0, atol=1e-12)
    assert_allclose(mdp.evaluate(best.policy), best.value, rtol=0, atol=1e-12)
    assert best.action(50) == 50


@every_method
def test_the_span_counts_the_end_of_an_episode(method):
    mdp = MDP.from_function(1, 1, lambda s, a: [(0.5, 0, 1), (0.5, 0, 1, True)], 0.99)
    assert mdp.solve(method=method).value[0] == pytest.approx(1 / 0.505, abs=1e-8)


def test_the_shipped_lake_is_gymnasiums():
    ours = read_model(MODELS / "frozen_lake.py")
    theirs = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    values = np.random.default_rng(0).normal(size=16)
    assert_allclose(ours.q(values), theirs.q(values), atol=1e-15)
    assert (ours.layout, ours.actions) == (theirs.layout, theirs.actions)


def test_the_shipped_inventory_orders_up_to_one_level_below_another():
    best = read_model(MODELS / "inventory.py").solve()
    ordering = np.flatnonzero(best.policy)
    assert_array_equal(ordering, np.arange(len(ordering)))
    assert len(ordering) > 1 and len(set(ordering + best.policy[ordering])) == 1
    assert_allclose(best.q.min(axis=1), best.value, rtol=0, atol=1e-7)


@settings(max_examples=40)
@given(seeds, st.integers(2, 30), st.sampled_from([0, 0.5, 0.95, 0.999]), st.booleans())
def test_agrees_with_a_linear_program(seed, S, discount, minimises):
    random = np.random.default_rng(seed)
    matrices, R = random_tables(seed, S, 3, int(random.integers(1, 5)))
    R[:, 1:][random.random((S, 2)) < 0.3] = -np.inf
    terminal = list(range(random.integers(2)))
    expected = linear_program(np.array([m.toarray() for m in matrices]), R, discount, terminal)
    payoff = {"costs": -R} if minimises else {"rewards": R}
    mdp = MDP(matrices, discount=discount, terminal=terminal, **payoff)
    for method in METHODS:
        for tolerance in 1e-1, 1e-6:
            best = mdp.solve(tolerance, method)
            error = np.abs((-best.value if minimises else best.value) - expected).max()
            assert error - 1e-9 <= best.error_bound <= tolerance
            assert np.abs(mdp.evaluate(best.policy) - best.value).max() <= 3 * tolerance


@settings(max_examples=25)
@given(seeds, st.sampled_from([0.3, 0.99, 0.9999]), st.sampled_from([1e-9, 1, 1e7]))
def test_the_bound_is_true_down_to_the_last_digit(seed, discount, scale):
    matrices, R = random_tables(seed, 4, 2, 1 + seed % 3)
    P, R = np.array([m.toarray() for m in matrices]), scale * (R + seed % 5)
    mdp, exact = MDP(P, R, discount), exact_optimum(P, R, discount)
    for method in METHODS:
        for tolerance in None, 1e-8, 1e-300:
            try:
                best = mdp.solve(tolerance, method)
            except SolveError as error:
                assert "float64 allows no better" in str(error)
                assert tolerance == 1e-300 or (tolerance, scale) == (1e-8, 1e7)
                best = error.solution
            assert exact_error(best.value, exact) <= best.error_bound


@settings(max_examples=150)
@given(seeds)
def test_undiscounted_values_are_exact_or_refused(seed):
    random = np.random.default_rng(seed)
    P = random.multinomial(2, np.full(4, 0.25), (2, 4)) / 2
    R = random.choice([0, 0, 0, -1, -2, -math.pi, 1], (4, 2)).astype(float)
    if seed % 4:
        P[:, 0], R[0] = np.eye(4)[0], 0
    mdp, exact = MDP(P, R, 1), exact_optimum(P, R, 1)
    for method in METHODS:
        if math.inf in map(abs, exact):
            with pytest.raises(SolveError, match="no finite value"):
                mdp.solve(method=method)
        else:
            best = mdp.solve(method=method)
            assert exact_error(best.value, exact) <= best.error_bound <= 1e-12
            assert exact_error(best.value, exact_values(P, R, 1, best.policy)) <= 1e-12


@every_method
@pytest.mark.parametrize("discount", [0.99, 1])
def test_stopping_short_raises_with_a_true_bound(method, discount):
    mdp = MDP.from_gymnasium(gymnasium.make("FrozenLake8x8-v1"), discount)
    if discount == 1:
        mdp = gambler(goal=60, win=0.55)
    worst = np.argmin(np.where(np.isfinite(q := mdp.solve().q), q, np.inf), axis=1)
    start = {"initial_policy": worst} if method == "policy_iteration" else {}
    with pytest.raises(SolveError, match="max_iterations=1,") as caught:
        mdp.solve(method=method, max_iterations=1, **start)
    stopped = caught.value.solution
    assert 1e-8 < np.abs(stopped.value - mdp.solve().value).max() <= stopped.error_bound


@every_method
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"a": {"stay": [(1, "a", 1e-20)], "go": [(1, "end", 5)]}}, "'a' a loop gains"),
        (
            {"a": {0: [(1, "b", 2)], 1: [(1, "end", 0)]}, "b": {0: [(1, "a", -1.999)]}},
            "'a' a loop gains",
        ),
        ({"a": {0: [(1, "end", 1)]}, "b": {0: [(1, "b", -1)]}}, "'b' the episode never ends"),
    ],
)
def test_an_infinite_value_is_an_error(method, table, cause):
    with pytest.raises(SolveError, match=cause):
        listed(table).solve(method=method)


@every_method
def test_a_loop_whose_rewards_cancel_is_no_gain(method):
    table = {
        "a": {"on": [(1, "b", 0.1)], "off": [(1, "end", 0.3)]},
        "b": {"on": [(1, "a", -0.1)], "off": [(1, "end", 0.25)]},
    }
    assert_allclose(listed(table).solve(method=method).value, [0.35, 0.25, 0])


@every_method
def test_a_long_walk_is_certified(method):
    n = 400
    walk = sp.diags([0.5, 0.5], [-1, 1], shape=(n + 1, n + 1))
    best = MDP([walk], costs=np.ones(n + 1), discount=1, terminal=[0, n]).solve(1e-8, method)
    assert np.abs(best.value - np.arange(n + 1) * np.arange(n, -1, -1)).max() <= best.error_bound


def test_a_discount_next_to_1_takes_few_iterations():
    ring = np.roll(np.eye(50), 7, axis=1)
    R, discount = np.arange(50.0) % 3, 1 - 1e-7
    best = MDP([ring], R, discount).solve()
    lap = sum(Fraction(discount) ** k * Fraction(R[7 * k % 50]) for k in range(50))
    assert exact_error(best.value[:1], [lap / (1 - Fraction(discount) ** 50)]) <= best.error_bound
    assert best.iterations < 1000


def test_policy_iteration_never_worsens_and_keeps_ties():
    process = MDP(*random_tables(1, 60, 4, 2), discount=0.95)._process
    rounds = list(policy_iteration.rounds(process, process.first[:-1], compiled.unwatched()))
    assert len(rounds) > 2
    assert all((b.value <= a.value + 1e-12).all() for a, b in pairwise(rounds))

    P, R = forest_tables()
    twice = MDP([P[0], P[0], P[1]], R[:, [0, 0, 1]], 0.96)
    best = twice.solve(method="policy_iteration", initial_policy=[1, 0, 1])
    assert (best.policy.tolist(), best.iterations) == ([1, 0, 1], 1)


@pytest.mark.parametrize("method", ["direct", "iterative"])
@pytest.mark.parametrize("discount", [0.9, 1])
def test_evaluates_plain_and_stochastic_policies(method, discount):
    matrices, R = random_tables(2, 12, 3, 6)
    P, random = np.array([m.toarray() for m in matrices]), np.random.default_rng(3)
    mdp, actions = MDP(matrices, R, discount, terminal=[11]), random.integers(3, size=12)
    for policy in actions, random.dirichlet(np.ones(3), 12):
        chances = np.eye(3)[policy] if policy.ndim == 1 else policy
        chain = np.einsum("sa,asj->sj", chances, P)[:11, :11]
        expected = np.linalg.solve(np.eye(11) - discount * chain, (chances * R).sum(axis=1)[:11])
        assert_allclose(mdp.evaluate(policy, method), [*expected, 0], rtol=0, atol=1e-8)


@pytest.mark.parametrize("method", ["direct", "iterative"])
def test_a_policy_that_never_ends(method):
    assert not gambler(least_stake=0).evaluate(np.zeros(101), method).any()
    cliff = MDP.from_gymnasium(gymnasium.make("CliffWalking-v1"), 1)
    with pytest.raises(SolveError, match="under this policy, from state 0 the episode never ends"):
        cliff.evaluate(np.zeros(48), method)


def test_backward_induction():
    matrices, R = random_tables(4, 9, 3, 3)
    R[2, 0] = -np.inf
    P, V = np.array([m.toarray() for m in matrices]), np.arange(9.0)
    plan = MDP(P, R, 0.9, terminal=[8]).backward_induction(5, terminal_value=V)
    assert (plan.value.shape, plan.policy.shape) == ((6, 9), (5, 9))
    for k in reversed(range(5)):
        V[8] = 0
        assert_allclose(plan.value[k + 1], V)
        Q = R + 0.9 * (P @ V).T
        V = Q.max(axis=1)
        assert_array_equal(plan.policy[k, :8], Q.argmax(axis=1)[:8])
    assert_allclose(plan.value[0, :8], V[:8])
    assert_allclose(forest().backward_induction(800).value[0], FOREST_VALUES)
    assert_array_equal(forest().backward_induction(0, 2).value, [[2, 2, 2]])


def test_a_large_tangled_process_is_neither_made_dense_nor_factored():
    matrices, R = random_tables(5, 30_000, 2, 4)
    mdp = MDP(matrices, R, 0.95)
    best = mdp.solve(method="policy_iteration")
    Q = R + 0.95 * np.column_stack([m @ best.value for m in matrices])
    assert_allclose(Q.max(axis=1), best.value, rtol=0, atol=1e-9)
    assert_allclose(mdp.solve().value, best.value, rtol=0, atol=2e-8)


def test_a_callback_sees_each_round_and_can_stop_the_run():
    seen = []
    best = forest().solve(method="value_iteration", callback=seen.append)
    assert [row["iteration"] for row in seen] == list(range(1, best.iterations + 1))
    assert seen[-1]["error"] == best.error_bound


def test_overflow_is_an_error():
    for method in METHODS:
        with pytest.raises(SolveError, match="overflow"):
            MDP([[[1]]], [[1e308]], 0.99).solve(method=method)


def test_pickles():
    best = pickle.loads(pickle.dumps(forest().solve()))
    assert_allclose(best.mdp.solve().q, best.q)


def test_another_discount_leaves_the_original():
    mdp = forest(0.5)
    assert_allclose(mdp.with_discount(0.96).solve().value, FOREST_VALUES, atol=1e-8)
    assert mdp.discount == 0.5


def test_episodes_average_to_the_value():
    def outcomes(state, action):
        yield from [(0.25, "far", 1), (0.25, "near", 1), (0.3, "goal", 1), (0.2, None, 1, True)]

    mdp = MDP.from_function(["near", "far", "goal"], 1, outcomes, 0.9, terminal=["goal"])
    episodes = [mdp.simulate([0, 0, 0], "far", 100, seed) for seed in range(1000)]
    assert all(episode.has_ended and episode.states[0] == 1 for episode in episodes)
    assert np.mean([episode.total for episode in episodes]) == pytest.approx(1 / 0.55, abs=0.1)
    assert np.mean([episode.states[-1] == 2 for episode in episodes]) == pytest.approx(
        0.6, abs=0.05
    )
    assert len(mdp.simulate([0, 0, 0], "goal", 5).actions) == 0


@pytest.mark.parametrize("successors", [1, 2, 3, 4, 5, 8])
def test_rows_of_each_length_solve_bellmans_equation(successors):
    matrices, rewards = random_tables(0, 2000, 3, successors)
    best = MDP(matrices, rewards, 0.95).solve(1e-9)
    q = rewards + 0.95 * np.column_stack([matrix @ best.value for matrix in matrices])
    assert_allclose(q.max(axis=1), best.value, atol=2e-9, rtol=0)
    assert_allclose(q[np.arange(2000), best.policy], best.value, atol=2e-9, rtol=0)


@every_method
def test_a_goal_that_every_policy_reaches_is_certified(method):
    """All actions tie, and a policy that heads away from the goal lingers for 10²⁰ steps."""

    def outcomes(place, step):
        for chance, reached in ((0.9, place + step), (0.1, place - step)):
            yield chance, max(reached, 0), reached == 25

    best = MDP.from_function(26, [1, -1], outcomes, discount=1, terminal=[25]).solve(method=method)
    assert np.abs(best.value[:25] - 1).max() <= best.error_bound < 1e-12


@pytest.mark.parametrize("seed", [29, 59, 230, 250])
def test_sweeps_that_rounding_stalls_hand_over(seed):
    random, discount = np.random.default_rng(seed), 1 - 1e-9
    P, R = random.multinomial(4, [0.2] * 5, (2, 5)) / 4, random.normal(size=(5, 2))
    P[:, 0], R[0] = np.eye(5)[0], 0
    best = MDP(P, R, discount, terminal=[0]).solve()
    assert exact_error(best.value, exact_optimum(P, R, discount)) <= best.error_bound


def test_a_penalty_that_rules_an_action_out_does_not_loosen_the_default_tolerance():
    P, R = forest_tables()
    best = MDP(P, np.where(R == 1, -1e9, 1e-10 * R), 0.96).solve()
    assert_allclose(best.value, 1e-10 * np.array(FOREST_VALUES), rtol=1e-7)


def test_a_long_queue_goes_to_policy_iteration_early():
    S = 3000
    chains = [sp.diags([down, 0.7 - down, 0.3], [-1, 0, 1], (S, S), "lil") for down in (0.3, 0.5)]
    for chain in chains:
        chain[0, 0], chain[-1, -1] = 0.7, 1 - chain[-1, -2]
    best = MDP(chains, costs=np.add.outer(range(S), [0, 50]), discount=0.9999).solve(1e-3)
    assert best.iterations < 40
    assert_allclose(best.q.min(axis=1), best.value, atol=1e-3)


@pytest.mark.parametrize("discount", [0.9999, 1 - 1e-7])
def test_clusters_that_seldom_meet_are_not_factored(monkeypatch, discount):
    random, S, size = np.random.default_rng(0), 6000, 300
    rows = np.repeat(np.arange(S), 5)
    columns = rows // size * size + random.integers(size, size=len(rows))
    columns[::5] = random.integers(S, size=S)
    P = sp.csr_array((np.tile([1e-4, *[0.9999 / 4] * 4], S), (rows, columns)))
    monkeypatch.delattr(linear, "splu")
    for rewards in (np.arange(S) // size, np.eye(1, S)[0]):
        value = MDP([P], rewards, discount).evaluate(np.zeros(S))
        assert_allclose(rewards + discount * (P @ value), value, rtol=1e-13)


def test_solve_time_leaves_out_compiling(monkeypatch):
    uses, library = [], compiled.library
    monkeypatch.setattr(compiled, "library", lambda: uses.append(1) or library())
    # A clock that moves only during the library's first use.
    monkeypatch.setattr("time.perf_counter", lambda: 60.0 if uses else 0.0)
    assert MDP([[[1.0]]], rewards=[1], discount=0.5).solve().solve_time == 0
    assert uses
