"""A user's transitions and rewards, checked and turned into a Process."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from codegen import arrays
from codegen.arrays import Array
from codegen.errors import ModelError
from codegen.mdp.process import EPSILON, Indices, Mask, Matrix, Process

# Wide enough for probabilities that were once float32. What is within it is scaled to sum to 1.
SUM_TOLERANCE = 5e-7
MAX_ENTRIES = 2**31 - 1
_SHAPES = "an array of shape (A, S, S), or a list of A sparse matrices of shape (S, S)"


@dataclass(frozen=True)
class Names:
    states: Sequence[Hashable]
    actions: Sequence[Hashable]

    def state(self, index: int) -> str:
        return f"state {_shown(self.states[index])}"

    def pair(self, state: int, action: int) -> str:
        return f"{self.state(state)}, action {_shown(self.actions[action])}"


@dataclass(frozen=True)
class Stacked:
    """Transitions with row a S + s for state s and action a, and a last column for the end."""

    matrix: Matrix
    states: int
    actions: int


def stack(transitions: Any) -> Stacked:
    if isinstance(transitions, Stacked):
        return transitions
    transitions = _by_action(transitions)
    is_list = isinstance(transitions, list | tuple)
    if sp.issparse(transitions) or not (is_list or getattr(transitions, "ndim", 0) in (1, 3)):
        shape = getattr(transitions, "shape", None)
        given = f"one matrix of shape {shape}" if shape else f"a {type(transitions).__name__}"
        raise ModelError(f"transitions must be {_SHAPES}, not {given}.")
    blocks = [_block(given, action) for action, given in enumerate(transitions)]
    if not blocks or not (states := blocks[0].shape[0]):
        raise ModelError("transitions must have at least one action and one state.")
    for action, block in enumerate(blocks):
        if block.shape != (states, states):
            is_state_first = block.shape[1] == len(blocks)
            hint = " For (S, A, S), pass transitions.swapaxes(0, 1)." if is_state_first else ""
            raise ModelError(
                f"transitions must be {_SHAPES}, but action {action} has shape {block.shape}.{hint}"
            )
    if sum(block.nnz for block in blocks) + states > MAX_ENTRIES:
        raise ModelError(f"transitions may have {MAX_ENTRIES:,} nonzero entries at most.")
    matrix: Matrix = sp.csr_array(sp.vstack(blocks, format="csr"))
    matrix.resize((matrix.shape[0], states + 1))
    return Stacked(matrix, states, len(blocks))


def _is_sparse(given: Any) -> bool:
    """SciPy's own test narrows to a type that has no attributes."""
    return sp.issparse(given)


def _by_action(given: Any) -> Any:
    """A sparse (A, S, S) array as a list of matrices; anything else as it is."""
    if not (_is_sparse(given) and given.ndim == 3):
        return given
    A, S, _ = given.shape
    rows = given.reshape(A * S, -1).tocsr()
    return [rows[action * S : (action + 1) * S] for action in range(A)]


def _block(given: Any, action: int) -> Matrix:
    if not sp.issparse(given):
        given = arrays.numbers(given, f"The transitions of action {action}")
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise ModelError(f"transitions must be real numbers: {_SHAPES}.")
    # SciPy does not check the indices that a compressed matrix was built from.
    if getattr(given, "format", None) in ("csr", "csc"):
        by_row = given.format == "csr"
        is_outside = (given.indices < 0) | (given.indices >= given.shape[by_row])
        if is_outside.any():
            entry = np.argmax(is_outside)
            ends = [np.searchsorted(given.indptr, entry, "right") - 1, given.indices[entry]]
            state, successor = ends if by_row else ends[::-1]
            raise ModelError(
                f"state {state}, action {action}: the transition to state {successor} is out of "
                f"range, since there are {given.shape[0]} states."
            )
    return sp.csr_array(given, dtype=np.float64)


def payoffs(given: Any, stacked: Stacked, what: str, maximises: bool) -> Array:
    """The (S, A) table of mean rewards or costs, from that, from (S,) or from (A, S, S)."""
    S, A = stacked.states, stacked.actions
    given = _by_action(given)
    if isinstance(given, list | tuple) and any(map(sp.issparse, given)):
        return _sparse_payoffs(given, stacked, what)
    if _is_sparse(given):
        if given.shape not in ((S, A), (S,)):
            raise ModelError(f"{what} must have shape (S, A) = {(S, A)}, not {given.shape}.")
        given = given.toarray()
    if np.ma.is_masked(given):
        given = given.astype(float).filled(-np.inf if maximises else np.inf)
    table = arrays.numbers(given, what)
    if table.shape == (S, A):
        return table
    if table.shape == (S,):
        return np.repeat(table[:, None], A, axis=1)
    if table.shape == (A, S, S):
        entries = stacked.matrix.tocoo()
        paid = np.where(entries.data != 0, table.reshape(A * S, S)[entries.row, entries.col], 0)
        mean = np.bincount(entries.row, entries.data * paid, A * S).reshape(A, S)
        lacks = np.isinf(table).all(axis=2)
        return np.where(lacks, table[:, :, 0], mean).T.copy()
    hint = " Transpose them." if table.shape == (A, S) else ""
    raise ModelError(f"{what} must have shape (S, A) = {(S, A)}, not {table.shape}.{hint}")


def _sparse_payoffs(blocks: Sequence[Any], stacked: Stacked, what: str) -> Array:
    S, A = stacked.states, stacked.actions
    if len(blocks) != A or any(np.shape(block) != (S, S) for block in blocks):
        raise ModelError(f"{what} by transition must be {A} matrices of shape {(S, S)}.")
    paid: Matrix = sp.vstack([sp.csr_array(block, dtype=np.float64) for block in blocks], "csr")
    entries = stacked.matrix.tocoo()
    row, column, chance = (a[entries.data != 0] for a in (entries.row, entries.col, entries.data))
    return np.bincount(row, chance * paid[row, column], A * S).reshape(A, S).T.astype(np.float64)


def assemble(
    stacked: Stacked, cost: Array, is_terminal: Mask, discount: float, names: Names, maximises: bool
) -> tuple[Process, Indices]:
    """The process, and the action of each of its rows. A terminal state has one row, which ends."""
    S, A = cost.shape
    word, lacking = ("reward", "-inf") if maximises else ("cost", "inf")
    is_bad = ~(cost > -np.inf) & ~is_terminal[:, None]
    if is_bad.any():
        state, action = np.argwhere(is_bad)[0]
        given = -cost[state, action] if maximises else cost[state, action]
        raise ModelError(
            f"{names.pair(state, action)}: the {word} is {given}. It must be finite, or {lacking} "
            "for an action that the state lacks."
        )
    has_action = np.isfinite(cost)
    has_action[is_terminal] = np.arange(A) == has_action[is_terminal].argmax(axis=1)[:, None]
    if not has_action.any(axis=1).all():
        raise ModelError(
            f"{names.state(int(np.argmin(has_action.any(axis=1))))} has no action. Give it one "
            f"with a finite {word}, or list it in terminal=."
        )

    owner, action_of = np.nonzero(has_action)

    def name_row(row: int) -> str:
        return names.pair(owner[row], action_of[row])

    ends = is_terminal[owner]
    ending = sp.csr_array(([1.0], ([0], [S])), shape=(1, S + 1))
    matrix = sp.vstack([stacked.matrix, ending], format="csr")
    matrix = sp.csr_array(matrix[np.where(ends, A * S, action_of * S + owner)])
    _normalise(matrix, name_row, names, lacking)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    row_cost = np.where(ends, 0, cost[owner, action_of])
    return Process(owner.astype(np.int32), matrix, row_cost, discount), action_of


def _normalise(matrix: Matrix, name_row: Callable[[int], str], names: Names, lacking: str) -> None:
    is_bad = ~((matrix.data >= 0) & (matrix.data < np.inf))
    if is_bad.any():
        entry = int(np.argmax(is_bad))
        row, column = int(np.searchsorted(matrix.indptr, entry, "right")) - 1, matrix.indices[entry]
        outcome = names.state(column) if column < len(names.states) else "the end"
        raise ModelError(f"{name_row(row)}: the probability of {outcome} is {matrix.data[entry]}.")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    sums = matrix @ np.ones(matrix.shape[1])
    excess = np.abs(sums - 1)
    if (is_off := excess > SUM_TOLERANCE).any():
        row = int(np.argmax(is_off))
        hint = f" Mark an action that the state lacks by {lacking}, or list the state in terminal=."
        raise ModelError(
            f"{name_row(row)}: the probabilities sum to {sums[row]:.10g}, not 1."
            + (hint if sums[row] == 0 else "")
        )
    matrix.data /= np.repeat(np.where(excess > 2 * EPSILON, sums, 1), np.diff(matrix.indptr))


def _shown(label: Hashable) -> str:
    return repr(label.item() if isinstance(label, np.generic) else label)
