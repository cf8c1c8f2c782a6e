"""The forms in which an MDP is given, and the errors for faulty ones."""

import gymnasium
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from codegen import MDP, ModelError
from tests.processes import FOREST_VALUES, forest, forest_tables, gambler

P, R = forest_tables()


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    "transitions",
    [
        P.tolist(),
        np.asfortranarray(P),
        P.astype(np.float32),
        [sp.csr_matrix(p) for p in P],
        (sp.csc_array(P[0]), sp.coo_array(P[1].astype(int))),
        [sp.lil_array(P[0]), P[1]],
        np.array([sp.dok_array(p) for p in P], object),
    ],
)
def test_forms_of_transitions(transitions):
    assert_allclose(MDP(transitions, R.tolist(), 0.96).solve().value, FOREST_VALUES, rtol=1e-6)


def test_forms_of_rewards():
    each = np.where(P > 0, R.T[:, :, None], np.nan)
    assert_allclose(MDP(P, each, 0.96).solve().value, FOREST_VALUES)
    assert_allclose(MDP(P, R[:, 0], 0.96).solve().value, FOREST_VALUES)
    cheapest = MDP(P, costs=-R, discount=0.96).solve()
    assert_allclose(-cheapest.value, FOREST_VALUES)
    assert_allclose(-cheapest.q, forest().solve().q)


def test_the_users_arrays_are_neither_changed_nor_kept():
    repeated = sp.csr_array(([0.5, 0.5, 1.0], [1, 1, 0], [0, 2, 3]), shape=(2, 2))
    rewards = np.ones((2, 1))
    mdp = MDP([repeated], rewards, 0.5)
    assert (repeated.shape, repeated.data.tolist()) == ((2, 2), [0.5, 0.5, 1])
    repeated.data[:], rewards[:] = 0, 0
    assert_allclose(mdp.solve().value, [2, 2])


def test_rows_of_lacking_actions_and_terminal_states_are_ignored():
    broken = changed(changed(P, (0, 1), np.nan), (slice(None), 2), 0)
    rewards = changed(changed(R, (1, 0), -np.inf), 2, np.nan)
    for terminal in [2], 2, {2}, np.array([False, False, True]):
        best = MDP(broken, rewards, 0.96, terminal=terminal).solve()
        assert_array_equal(best.policy[:2], [0, 1])
        assert (best.q[1, 0], best.value[2], *best.q[2]) == (-np.inf, 0, 0, 0)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"transitions": changed(P, (1, 2, 0), 0.999)}, "state 2, action 1: .* sum to 0.999,"),
        ({"transitions": changed(P, (1, 2), 0)}, "state 2, action 1: .* sum to 0, .*terminal="),
        ({"transitions": changed(P, (0, 1), [1.5, -0.5, 0])}, "state 1, action 0: .* is -0.5"),
        ({"transitions": changed(P, (0, 1, 2), np.nan)}, "state 1, action 0: .*state 2 is nan"),
        (
            {"transitions": [P[0], sp.csr_array(([1.0] * 3, [0, 7, 0], range(4)), shape=(3, 3))]},
            "state 1, action 1: .* state 7 is out of range",
        ),
        ({"transitions": P.swapaxes(0, 1)}, "swapaxes"),
        ({"transitions": P[0]}, r"not one matrix of shape \(3, 3\)"),
        ({"transitions": sp.csr_array(P[0])}, "a list of A sparse matrices"),
        ({"transitions": []}, "at least one action"),
        ({"rewards": changed(R, 1, -np.inf)}, "state 1 has no action"),
        ({"rewards": changed(R, (2, 1), np.nan)}, "state 2, action 1: the reward is nan"),
        ({"rewards": changed(R, (2, 1), np.inf)}, "state 2, action 1: the reward is inf"),
        ({"rewards": None, "costs": changed(R, (0, 1), -np.inf)}, "the cost is -inf"),
        ({"rewards": R.T}, "Transpose"),
        ({"costs": R}, "either rewards"),
        ({"discount": 1.01}, "discount must be"),
        ({"discount": np.nan}, "discount must be"),
        ({"terminal": [3]}, "terminal lists 3"),
        ({"states": ["young", "old"]}, "2 labels"),
        ({"actions": ["cut", "cut"]}, "'cut' twice"),
        ({"layout": ["ab"]}, "layout"),
    ],
)
def test_faulty_tables(keywords, message):
    with pytest.raises(ModelError, match=message):
        MDP(**{"transitions": P, "rewards": R} | keywords)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(1, "c", 0)], "next state 'c' is not among"),
        ([(0.5, "a", 0)], "probabilities sum to 0.5"),
        ([(1.5, "a", 0), (-0.5, "a", 0)], "probability of 'a' is -0.5"),
        ([("a", 1, 0)], "each outcome must be"),
        ((1, "a", 0), "each outcome must be"),
    ],
)
def test_faulty_outcomes_are_named_by_their_labels(outcomes, message):
    with pytest.raises(ModelError, match=f"state 'b', action 'go': .*{message}"):
        MDP.from_function("ab", ["go"], lambda s, a: outcomes if s == "b" else [(1, "b", 0)])


def test_an_environment_with_no_table():
    with pytest.raises(ModelError, match="CartPoleEnv has no transition table"):
        MDP.from_gymnasium(gymnasium.make("CartPole-v1"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: forest().solve(method="value-iteration"), "Did you mean 'value_iteration'"),
        (lambda: forest().solve(tolerance=0), "tolerance must be"),
        (lambda: forest().evaluate([0, 2, 0]), "has 2 for state 1"),
        (lambda: forest().evaluate([0, 0.5, 0]), "has 0.5 for state 1"),
        (lambda: forest().evaluate([0, 0]), "3 entries"),
        (lambda: forest().evaluate(np.full((3, 2), 0.4)), "state 0 must sum to 1"),
        (lambda: gambler().evaluate(np.full(101, 1)), "state 1, action 2: .* lacks"),
        (lambda: gambler().evaluate(np.full((101, 50), 0.02)), "state 1, action 2: .* lacks"),
        (lambda: forest().backward_induction(-1), "horizon must be"),
        (lambda: forest().backward_induction(2 * 10**9), "GiB"),
        (lambda: forest().backward_induction(2, np.nan), "terminal_value must be finite"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_sparse_and_masked_rewards():
    each = (P > 0) * R.T[:, :, None]
    for rewards in (sp.csr_array(R), [sp.csc_matrix(r) for r in each], np.ma.masked_equal(R, 1)):
        assert_allclose(MDP(P, rewards, 0.96).solve().value, FOREST_VALUES)
    assert MDP(P, np.ma.masked_equal(R, 4)).solve().policy[2] == 1
    assert_allclose(MDP(sp.coo_array(P), sp.coo_array(each), 0.96).solve().value, FOREST_VALUES)
    with pytest.raises(ModelError, match="2 matrices of shape"):
        MDP(P, [sp.csr_array(each[0])])


def test_outcomes_as_an_array():
    mdp = MDP.from_function(2, 1, lambda state, action: np.array([[0.5, 0, 1], [0.5, 1, 2]]), 0.9)
    assert_allclose(mdp.solve().value, 15)


def test_terminal_states_are_never_guessed_at():
    cells = [(0, 0), (0, 1), (1, 1)]
    assert MDP(P, R, states=cells, terminal=(0, 1)).is_terminal.tolist() == [False, True, False]
    assert MDP(P, R, terminal=(0, 1)).is_terminal.tolist() == [True, True, False]
    for terminal, message in (([0, 0, 1], "a 0 or a 1 for each"), ([False, True], "2 truth")):
        with pytest.raises(ModelError, match=message):
            MDP(P, R, terminal=terminal)
