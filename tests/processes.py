"""Decision processes with known answers, and exact solvers to check others by."""

import itertools
import math
from fractions import Fraction

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from codegen import MDP

METHODS = [None, "value_iteration", "policy_iteration", "modified_policy_iteration"]
FOREST_VALUES = [74.6496, 78.1056, 82.1056]


def forest_tables():
    wait = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]
    return np.array([wait, [[1, 0, 0]] * 3]), np.array([[0.0, 0], [0, 1], [4, 2]])


def forest(discount=0.96):
    return MDP(*forest_tables(), discount=discount)


def gambler(least_stake=1, goal=100, win=0.4):
    def outcomes(capital, stake):
        yield win, capital + stake, capital + stake == goal
        yield 1 - win, capital - stake, 0

    def stakes(capital):
        return range(least_stake, min(capital, goal - capital) + 1)

    return MDP.from_function(goal + 1, stakes, outcomes, discount=1, terminal=[0, goal])


def random_tables(seed, S, A, successors):
    """A list of sparse matrices, and rewards."""
    random = np.random.default_rng(seed)
    rows = np.repeat(np.arange(S), successors)
    chances = random.dirichlet(np.ones(successors), (A, S)).reshape(A, -1)
    matrices = [sp.csr_array((p, (rows, random.integers(S, size=len(p)))), (S, S)) for p in chances]
    return matrices, random.normal(size=(S, A))


def linear_program(P, R, discount, terminal=()):
    """The least V with V >= r + discount P V for each action that there is."""
    A, S, _ = P.shape
    pairs = [(s, a) for s in range(S) for a in range(A) if s not in terminal and R[s, a] > -np.inf]
    left = [discount * P[a, s] - np.eye(S)[s] for s, a in pairs]
    bounds = [(0, 0) if s in terminal else (None, None) for s in range(S)]
    return linprog(np.ones(S), left, [-R[pair] for pair in pairs], bounds=bounds).x


def exact_values(P, R, discount, policy):
    """In fractions. At discount 1, a loop that pays nothing is worth 0 and others ±inf or NaN."""
    S = len(policy)
    chain = np.array([P[a, s] for s, a in enumerate(policy)])
    paid = R[np.arange(S), policy]
    reaches = np.linalg.matrix_power((chain > 0) | np.eye(S, dtype=bool), S)
    is_recurrent = (reaches <= reaches.T).all(axis=1) & (discount == 1)
    rows = [
        [
            (s == j) - (0 if is_recurrent[s] else Fraction(discount) * Fraction(chain[s, j]))
            for j in range(S)
        ]
        + [Fraction(paid[s])]
        for s in range(S)
    ]
    for i in range(S):
        rows[i] = [entry / Fraction(rows[i][i]) for entry in rows[i]]
        for k in set(range(S)) - {i}:
            rows[k] = [x - rows[k][i] * y for x, y in zip(rows[k], rows[i], strict=True)]

    def gain(s):
        inside = np.flatnonzero(reaches[s])
        system = np.vstack([chain[np.ix_(inside, inside)].T - np.eye(len(inside)), inside * 0 + 1])
        share = np.linalg.lstsq(system, np.eye(len(inside) + 1)[-1], rcond=None)[0]
        return share @ paid[inside]

    gains = {s: gain(s) for s in np.flatnonzero(is_recurrent) if paid[reaches[s]].any()}
    ends = [[g for j, g in gains.items() if reaches[s, j]] for s in range(S)]
    return [
        (math.inf if max(met) > 1e-12 else -math.inf) if met else row[-1]
        for row, met in zip(rows, ends, strict=True)
    ]


def exact_optimum(P, R, discount):
    """By trying every policy."""
    choices = [np.flatnonzero(row > -np.inf) for row in R]
    values = [exact_values(P, R, discount, policy) for policy in itertools.product(*choices)]
    return [max(column) for column in zip(*values, strict=True)]


def exact_error(values, exact):
    return max(abs(Fraction(value) - true) for value, true in zip(values, exact, strict=True))
