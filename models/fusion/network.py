"""The small network that turns signals into the log of how much likelier than average an item is, and its lists."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, entry_rows


@dataclass(frozen=True, eq=False)
class StackingNetwork:
    """A linear score, cheap enough for the whole catalogue, plus one hidden layer that corrects it."""

    linear: Array
    """[n_signals]"""
    first: Array
    """[n_signals, hidden]"""
    bias: Array
    """[hidden]"""
    second: Array
    """[hidden]"""

    def scores(self, standard: Array) -> Array:
        rows = standard.reshape(-1, len(self.linear))
        half = rows @ (self.first / 2)
        half += self.bias / 2
        # SiLU, by way of tanh, which cannot overflow.
        hidden = np.tanh(half)
        hidden += 1
        hidden *= half
        return (rows @ self.linear + hidden @ self.second).reshape(standard.shape[:-1])


def untrained_network(linear: Array, hidden: int, random: np.random.Generator) -> StackingNetwork:
    """`linear` should rank sensibly already, for data too thin to give any lists."""
    bound = len(linear) ** -0.5
    layer = random.uniform(-bound, bound, (len(linear) + 1, hidden)).astype(np.float32)
    return StackingNetwork(linear, layer[1:], layer[0], np.zeros(hidden, np.float32))


@dataclass(frozen=True, eq=False)
class TrainingLists:
    """Each list has `n_targets` places for hidden positives, and then the negatives."""

    inputs: Array
    """[n, places, n_signals]"""
    weights: Array
    """[n, places]: a target's weight in the loss, or how many items a negative stands for. 0 for padding."""
    n_targets: int

    @classmethod
    def joined(cls, pieces: list["TrainingLists"]) -> "TrainingLists":
        inputs, weights = [piece.inputs for piece in pieces], [piece.weights for piece in pieces]
        return cls(np.concatenate(inputs), np.concatenate(weights), pieces[0].n_targets)


def sampled_targets(targets: csr_array, n: int, masses: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """[batch, n] items of each row, and weights that add up to its one of `masses` [batch]."""
    rows, sizes = entry_rows(targets), np.diff(targets.indptr)
    shuffled = targets.indices[np.lexsort((random.random(targets.nnz), rows))]
    places = np.arange(targets.nnz) - targets.indptr[rows]
    rows, places, shuffled = rows[places < n], places[places < n], shuffled[places < n]
    items, weights = np.zeros((len(sizes), n), np.int32), np.zeros((len(sizes), n))
    items[rows, places], weights[rows, places] = shuffled, masses[rows] / np.minimum(sizes[rows], n)
    return items, weights


def arrays_of(name: str, holder: Any) -> State:
    return {f"{name}.{field.name}": getattr(holder, field.name) for field in fields(holder)}


def arrays_under(name: str, state: State) -> State:
    return {key.removeprefix(f"{name}."): array for key, array in state.items() if key.startswith(f"{name}.")}
