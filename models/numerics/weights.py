"""Item-to-item weights: dense while they are few, and each item's strongest otherwise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from kgrec.models.arrays import Array, State, sparse_from_state, sparse_to_state
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.products import dense_product, product_at, strongest_entries, strongest_product
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM, contenders
from kgrec.models.system.caching import shared_property

MEGABYTE = 2**20
DENSE_ENTRY_BYTES = 4
SPARSE_ENTRY_BYTES = 8
BLOCK_ROWS = 256
LEAST_ENTRIES = 16
"""What an item of a large catalogue keeps, whatever the room."""


@dataclass(frozen=True, eq=False)
class ItemWeights:
    sources: Array
    """[n]: the items that have a row."""
    matrix: Array | csr_array
    """[n, n_items] float32: what liking a source adds to each item's score."""

    def scores(self, history: csr_array) -> Array:
        """[batch, n_items] float32."""
        if isinstance(self.matrix, csr_array):
            return dense_product(history, self.by_item)
        return history[:, self.sources] @ self.matrix

    def at(self, history: csr_array, items: Array) -> Array:
        """[batch, places]: `scores` at `items` [batch, places]."""
        if isinstance(self.matrix, csr_array):
            return product_at(history, self.by_item, items)
        return np.take_along_axis(self.scores(history), items, 1)

    def nominees(self, history: csr_array, k: int, flags: Array | None) -> Array:
        """[batch, k] padded: those of the flagged items that score highest, in no order."""
        return strongest_product(history, self.by_item, k, flags)[0]

    @shared_property
    def by_item(self) -> csr_array:
        """[n_items, n_items], with an empty row for an item that is no source."""
        matrix, n_items = csr_array(self.matrix), self.matrix.shape[1]
        if (np.diff(self.sources) < 0).any():
            matrix = matrix[np.argsort(self.sources)]
        starts = matrix.indptr[np.searchsorted(np.sort(self.sources), np.arange(n_items + 1))]
        return csr_array((matrix.data, matrix.indices, starts), shape=(n_items, n_items))

    def rounded(self) -> "ItemWeights":
        """With dense weights that float16 holds exactly, so that they are saved in half the space."""
        if isinstance(self.matrix, csr_array):
            return self
        # numpy's own cast is ten times slower, since it signals an underflow for each tiny weight.
        half = np.finfo(np.float16)
        steps = np.ldexp(np.float32(1), np.maximum(np.frexp(self.matrix)[1] - 1, half.minexp) - half.nmant)
        return ItemWeights(self.sources, np.rint(self.matrix / steps) * steps)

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
    return max(LEAST_ENTRIES if is_large(n_rows) else 1, int(megabytes * MEGABYTE / SPARSE_ENTRY_BYTES / n_rows))


def stack_rows(block: Callable[[slice], Array], shape: tuple[int, int], megabytes: float) -> Array | csr_array:
    """One matrix of at most `megabytes`, from a function that gives any span of its rows in dense form."""
    if shape[0] * shape[1] * DENSE_ENTRY_BYTES <= megabytes * MEGABYTE:
        return np.concatenate(in_threads(block, row_spans(shape[0])))
    return strongest_rows(block, shape[0], entries_per_row(shape[0], megabytes))


def strongest_rows(block: Callable[[slice], Array], n_rows: int, k: int) -> csr_array:
    return vstack(in_threads(lambda span: strongest(block(span), k), row_spans(n_rows)), format="csr")


def strongest_of_product(
    left: csr_array, right: csr_array, k: int, flags: Array | None = None, own: Array | None = None
) -> csr_array:
    """`strongest_product` as a matrix, on every core. `own` [rows] is a column that each row leaves out."""
    k = min(k + (own is not None), right.shape[1])
    return _stacked(lambda span: strongest_product(left[span], right, k, flags), (left.shape[0], right.shape[1]), own)


def strongest_of_rows(matrix: csr_array, k: int) -> csr_array:
    """`strongest_entries` as a matrix, on every core."""
    return _stacked(lambda span: strongest_entries(matrix[span], min(k, matrix.shape[1])), matrix.shape)


def _stacked(
    entries: Callable[[slice], tuple[Array, Array]], shape: tuple[int, int], own: Array | None = None
) -> csr_array:
    def block(span: slice) -> csr_array:
        columns, values = entries(span)
        kept = (columns != NO_ITEM) & (columns != (NO_ITEM if own is None else own[span, None]))
        indptr = np.concatenate([[0], np.cumsum(kept.sum(1))]).astype(np.int32)
        return csr_array((values[kept], columns[kept], indptr), shape=(len(columns), shape[1]))

    return vstack(in_threads(block, row_spans(max(1, shape[0]))), format="csr")
