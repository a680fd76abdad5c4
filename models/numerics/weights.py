"""Item-to-item weights: dense while they are few, and each item's strongest otherwise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from kgrec.models.arrays import Array, State, product_at, sparse_from_state, sparse_to_state
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import contenders

MEGABYTE = 2**20
DENSE_ENTRY_BYTES = 4
SPARSE_ENTRY_BYTES = 8
BLOCK_ROWS = 256
COLUMN_COST = 2
"""What a weight costs in `product_at`, in weights of a sparse product."""


@dataclass(frozen=True, eq=False)
class ItemWeights:
    sources: Array
    """[n]: the items that have a row."""
    matrix: Array | csr_array
    """[n, n_items] float32: what liking a source adds to each item's score."""

    def scores(self, history: csr_array) -> Array:
        """[batch, n_items] float32."""
        scores = self._of_sources(history) @ self.matrix
        return scores.toarray() if isinstance(scores, csr_array) else scores

    def pair_scores(self, history: csr_array, positions: Array, items: Array) -> Array:
        """[n] of `scores`, by way of the histories' rows or the items' columns, whichever hold fewer weights."""
        if isinstance(self.matrix, csr_array):
            liked = self._of_sources(history)
            in_rows = np.diff(self.matrix.indptr)[liked.indices].sum()
            if COLUMN_COST * self._column_sizes[items].sum() < in_rows:
                return product_at(liked, self._by_item, positions, items)
        return self.scores(history)[positions, items]

    def _of_sources(self, history: csr_array) -> csr_array:
        return history if self._has_every_row else history[:, self.sources]

    @cached_property
    def _has_every_row(self) -> bool:
        return np.array_equal(self.sources, np.arange(self.matrix.shape[1]))

    @cached_property
    def _column_sizes(self) -> Array:
        return np.bincount(csr_array(self.matrix).indices, minlength=self.matrix.shape[1])

    @cached_property
    def _by_item(self) -> csr_array:
        return csr_array(self.matrix.T)

    def rounded(self) -> "ItemWeights":
        """With dense weights that float16 holds exactly, so that they are saved in half the space."""
        if isinstance(self.matrix, csr_array):
            return self
        return ItemWeights(self.sources, self.matrix.astype(np.float16).astype(np.float32))

    def state(self, name: str) -> State:
        if isinstance(self.matrix, csr_array):
            arrays = sparse_to_state(name, self.matrix)
        else:
            halves = self.matrix.astype(np.float16)
            arrays = {name: halves if np.array_equal(halves, self.matrix) else self.matrix}
        return {f"{name}.sources": self.sources, **arrays}

    @classmethod
    def from_state(cls, name: str, state: State) -> "ItemWeights":
        matrix = state[name].astype(np.float32, copy=False) if name in state else sparse_from_state(name, state)
        return cls(state[f"{name}.sources"], matrix)


def row_spans(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS))


def strongest(block: Array, k: int) -> csr_array:
    """The `k` entries of largest magnitude in each row, less any that tie with one left out."""
    columns, sizes = contenders(np.abs(block), min(k, block.shape[1]))
    cutoff = -np.partition(-sizes, k, axis=1)[:, [k]] if k < block.shape[1] else 0
    kept = sizes > cutoff
    rows, columns = np.nonzero(kept)[0], columns[kept].astype(np.int32)
    indptr = np.searchsorted(rows, np.arange(len(block) + 1)).astype(np.int32)
    return csr_array((block[rows, columns], columns, indptr), shape=block.shape)


def entries_per_row(n_rows: int, megabytes: float) -> int:
    return max(1, int(megabytes * MEGABYTE / SPARSE_ENTRY_BYTES / n_rows))


def stack_rows(block: Callable[[slice], Array], shape: tuple[int, int], megabytes: float) -> Array | csr_array:
    """One matrix of at most `megabytes`, from a function that gives any span of its rows in dense form."""
    if shape[0] * shape[1] * DENSE_ENTRY_BYTES <= megabytes * MEGABYTE:
        return np.concatenate(in_threads(block, row_spans(shape[0])))
    return strongest_rows(block, shape[0], entries_per_row(shape[0], megabytes))


def strongest_rows(block: Callable[[slice], Array], n_rows: int, k: int) -> csr_array:
    return vstack(in_threads(lambda span: strongest(block(span), k), row_spans(n_rows)), format="csr")
