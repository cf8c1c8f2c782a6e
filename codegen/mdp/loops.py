"""Where a process can go: loops that a policy can stay in for ever, and ways to a goal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from codegen.arrays import Array
from codegen.mdp import compiled
from codegen.mdp.process import Indices, Mask, Matrix, Process


def distances(process: Process, goals: Indices, is_usable: Mask | None = None) -> Array:
    """The fewest steps in which each state, and last the end, may reach a goal."""
    backward = _graph(process, is_usable).T
    steps: Array = dijkstra(backward, indices=goals, unweighted=True, min_only=True)
    return steps


def toward(process: Process, steps: Array, is_usable: Mask | None = None) -> Indices:
    """For each state that has one, a row that may bring it closer: the best of them on average."""
    matrix, steps = process.transitions, np.minimum(steps, len(steps))
    is_closer = (
        np.minimum.reduceat(steps[matrix.indices], matrix.indptr[:-1]) < steps[process.owner]
    )
    score = np.where(is_closer, matrix @ steps, 2.0 * len(steps))
    return process.least(score if is_usable is None else np.where(is_usable, score, np.inf))


@dataclass(frozen=True, eq=False)
class Loops:
    """The largest groups of states that some rows never leave, and can go anywhere within."""

    process: Process
    group: Indices  # of each state; one that is in no loop has a group to itself
    is_inner: Mask  # whether a row is one of those

    @classmethod
    def among(cls, process: Process, is_usable: Mask) -> Loops:
        matrix, owner, is_inner = process.transitions, process.owner, is_usable.copy()
        starts, source = matrix.indptr[:-1], np.repeat(owner, np.diff(matrix.indptr))
        moves = np.logical_or.reduceat(matrix.indices != source, starts)
        by_column = matrix.tocsc()
        while True:
            exits = np.bincount(owner[is_inner & moves], minlength=process.states + 1)
            compiled.prune(is_inner, exits, owner, by_column)
            _, group = connected_components(_graph(process, is_inner), connection="strong")
            leaves = np.logical_or.reduceat(group[matrix.indices] != group[source], starts)
            if not (is_inner & leaves).any():
                return cls(process, _in_order(group[:-1]), is_inner)
            is_inner &= ~leaves

    def merged(self, may_stay: bool) -> tuple[Process, Indices]:
        """The process with a state per group and no inner rows, and each row's former index.

        Staying for ever, where it `may_stay`, is a row that ends at no cost: one that was inner.
        """
        process, groups = self.process, int(self.group.max()) + 1
        if not self.is_inner.any():
            return process, np.arange(len(process.owner))
        owner, inner = self.group[process.owner], np.flatnonzero(self.is_inner)
        stays = inner[np.unique(owner[inner], return_index=True)[1]] if may_stay else inner[:0]
        outer = np.flatnonzero(~self.is_inner)

        column = np.append(self.group, groups)
        merge = _ones(np.arange(len(column)), column, (len(column), groups + 1))
        ending = _ones(np.arange(len(stays)), np.full(len(stays), groups), (len(stays), groups + 1))
        matrix = sp.vstack([process.transitions[outer] @ merge, ending], format="csr")
        former = np.concatenate([outer, stays])
        cost = np.concatenate([process.cost[outer], np.zeros(len(stays))])
        order = np.argsort(owner[former], kind="stable")
        former = former[order]
        return Process(owner[former], matrix[order], cost[order], process.discount), former

    def spread(self, chosen: Indices) -> Indices:
        """The policy that heads, within each group, for the state that has its chosen row."""
        process, goals = self.process, self.process.owner[chosen]
        if not self.is_inner.any():
            return chosen
        policy = toward(process, distances(process, goals, self.is_inner), self.is_inner)
        policy[goals] = chosen
        return policy


def _graph(process: Process, is_usable: Mask | None) -> Matrix:
    rows = np.arange(len(process.owner)) if is_usable is None else np.flatnonzero(is_usable)
    gather = _ones(process.owner[rows], rows, (process.states + 1, len(process.owner)))
    graph = gather @ process.transitions
    # SciPy's graph routines take 32-bit indices.
    indices, indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    return sp.csr_array((graph.data, indices, indptr), shape=graph.shape)


def _ones(rows: Indices, columns: Indices, shape: tuple[int, int]) -> Matrix:
    return sp.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)


def _in_order(labels: Indices) -> Indices:
    """Numbered as they first appear, which keeps neighbours together for sweeps in place."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
