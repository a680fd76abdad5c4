"""Ridge regression of every item on all the others, which one matrix inverse solves.

With G = X'X, a diagonal penalty L and P = (G + L)^-1, item i's weight for item j is -P[i, j] / P[j, j].
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import isqrt

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import spotrf, spotri
from scipy.sparse import csr_array, diags_array, vstack

from kgrec.models.arrays import Array, transposed
from kgrec.models.errors import KgrecError
from kgrec.models.numerics import index
from kgrec.models.numerics.neighbourhoods import neighbourhoods
from kgrec.models.numerics.products import dense_product
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.weights import (
    DENSE_ENTRY_BYTES,
    MEGABYTE,
    ItemWeights,
    entries_per_row,
    row_spans,
    stack_rows,
    strongest_of_product,
    strongest_rows,
)

SPARSE_BELOW = 0.03
"""The density under which a sparse matrix times a dense one beats BLAS."""
HEAD_SHARE = 0.6
"""Items are solved as a head and a tail if the head has this share of the entries, and by neighbourhood otherwise."""
NEIGHBOURHOOD, GROUP_SHARE = 2048, 1 / 4
"""The most items in one, and the share of them that it is solved for. Larger ones ranked no better on Gowalla."""
ROOM_IN_P = 2
"""Before the strongest overall are chosen, a group keeps this many times its share of the weights."""
SHORT_ROW = 20
LONGEST_ROW = 2000
"""A longer one, such as a broad category, costs its length squared and says little of any two rare items."""
SEARCHED_ITEMS = 3072
"""The penalty that suits so many of the most frequent items suits the rest."""
MOST_ROOM = 4
"""Towards the tail, an item of the head keeps this many times the mean number of weights."""


class ItemRegression(ABC):
    """The work that does not depend on the penalty, so that several penalties can be tried."""

    def __init__(self, rows: csr_array, sources: Array) -> None:
        self.rows = rows
        self.sources = sources

    @abstractmethod
    def solve(self, penalty: Array, megabytes: float) -> ItemWeights:
        """`penalty` is [n_items] and positive. The result takes at most `megabytes`."""

    def for_search(self) -> "ItemRegression":
        """A form that is quick enough to solve many times."""
        return self


def item_regression(rows: csr_array, memory_mb: float, rough: bool = False) -> ItemRegression:
    """The cheapest exact form whose two square matrices fit in `memory_mb`, or else a sparse form.

    A `rough` one is a few times quicker, and as good a signal in a blend.
    """
    limit = max(1, isqrt(int(memory_mb * MEGABYTE / DENSE_ENTRY_BYTES / 2)))
    counts = np.bincount(rows.indices, minlength=rows.shape[1])
    used = np.flatnonzero(counts)
    by_count = used[np.argsort(-counts[used], kind="stable")]
    if index.is_large(rows.shape[1]):
        head = np.sort(by_count[: index.LARGE_CATALOGUE])
        of_head = item_regression(rows[:, head], memory_mb, rough)
        return (Bounded if len(head) < len(used) else HeadAlone)(rows, head, of_head)
    n_linking_rows = np.count_nonzero(np.diff(rows.indptr) > 1)
    if n_linking_rows < len(used) and n_linking_rows <= limit:
        return Dual(rows, used)
    if len(used) <= limit:
        return Primal(rows, used)
    has_short_rows = rows.nnz < SHORT_ROW * rows.shape[0]
    if counts[by_count[:limit]].sum() < HEAD_SHARE * rows.nnz or (rough and has_short_rows):
        return Local(rows, used, min(limit, NEIGHBOURHOOD // 2 if rough else NEIGHBOURHOOD))
    return HeadAndTail(rows, np.sort(by_count[:limit]), np.sort(by_count[limit:]))


def usual_penalty(rows: csr_array) -> float:
    """Near the best on most data. It grows with the entries in a row and in a column, and not with their numbers."""
    n_used = np.count_nonzero(np.bincount(rows.indices))
    return float(np.ceil(16 * (rows.nnz / np.sqrt(rows.shape[0] * n_used)) ** 0.7))


class Primal(ItemRegression):
    """Inverts the item-by-item matrix of `sources`."""

    def __init__(self, rows: csr_array, sources: Array, gram: Array | None = None) -> None:
        super().__init__(rows, sources)
        self.gram = _gram(self.columns.T.tocsr()) if gram is None else gram

    @cached_property
    def columns(self) -> csr_array:
        return self.rows[:, self.sources]

    def for_search(self) -> ItemRegression:
        most = np.sort(np.argsort(-self.gram.diagonal(), kind="stable")[:SEARCHED_ITEMS])
        return Primal(self.rows, self.sources[most], self.gram[np.ix_(most, most)])

    def precision(self, penalty: Array) -> Array:
        return _inverse(self.gram.copy(), penalty[self.sources])

    def solve(self, penalty: Array, megabytes: float) -> ItemWeights:
        shape = (len(self.sources), self.rows.shape[1])
        return ItemWeights(self.sources, stack_rows(self.blocks(self.precision(penalty)), shape, megabytes))

    def blocks(self, precision: Array) -> Callable[[slice], Array]:
        scale = -1 / precision.diagonal()

        def block(span: slice) -> Array:
            weights = np.zeros((len(self.sources[span]), self.rows.shape[1]), np.float32)
            weights[:, self.sources] = precision[span] * scale
            return _without_self(weights, self.sources[span])

        return block


class Dual(ItemRegression):
    """Inverts a row-by-row matrix: with Z = X L^-1, P = L^-1 - Z'(I + Z X')^-1 Z (Woodbury).

    A row with one entry only adds to the diagonal of G, so it joins the penalty and costs nothing.
    """

    def solve(self, penalty: Array, megabytes: float) -> ItemWeights:
        links = np.diff(self.rows.indptr) > 1
        diagonal = (penalty + self.rows[~links].power(2).sum(0)).astype(np.float32)
        root = diags_array(diagonal**-0.5)
        whitened = self.rows[links] @ root
        kernel = _inverse(_gram(whitened), np.ones(whitened.shape[0], np.float32))
        z = (whitened @ root).T.tocsr()  # [n_items, linking rows]
        own = np.zeros(len(diagonal), np.float32)

        def block(span: slice) -> Array:
            items = self.sources[span]
            weights = transposed(z @ (z[items] @ kernel).T)
            own[items] = weights[np.arange(len(items)), items]
            return _without_self(weights, items)

        matrix = stack_rows(block, (len(self.sources), len(diagonal)), megabytes)
        scale = 1 / (1 / diagonal - own)
        if isinstance(matrix, csr_array):
            matrix.data *= scale[matrix.indices]
        else:
            matrix *= scale
        return ItemWeights(self.sources, matrix)


class HeadAndTail(ItemRegression):
    """Exact among the head, the most frequent items. Each tail item is regressed on the head.

    That gives P between head and tail if tail items are independent given the head. Between two tail items,
    the weight is their co-occurrence, shrunk by the share of each that the head already explains.
    """

    def __init__(self, rows: csr_array, head: Array, tail: Array) -> None:
        super().__init__(rows, np.concatenate([head, tail]))
        self.head = Primal(rows, head)
        self.tail = tail

    def for_search(self) -> ItemRegression:
        return self.head.for_search()

    def solve(self, penalty: Array, megabytes: float) -> ItemWeights:
        # Head to head gets half the space, and the three blocks with a tail side share the rest.
        k = entries_per_row(len(self.tail), megabytes / 6)
        precision = self.head.precision(penalty)
        tail_columns = self.rows[:, self.tail]
        tail_rows = tail_columns.T.tocsr()
        explained = np.empty(len(self.tail), np.float32)

        def on_head(span: slice) -> Array:
            overlap = dense_product(tail_rows[span], self.head.columns)
            is_sparse = np.count_nonzero(overlap) < SPARSE_BELOW * overlap.size
            coefficients = (csr_array(overlap) if is_sparse else overlap) @ precision
            explained[span] = np.vecdot(overlap, coefficients)
            return coefficients

        tail_on_head = strongest_rows(on_head, len(self.tail), k)
        tail_on_tail = strongest_of_product(tail_rows, tail_columns, max(k - 1, 1), own=np.arange(len(self.tail)))
        total = tail_rows.power(2).sum(1)
        left = np.maximum(total - explained, 0)
        own = (1 / (left + penalty[self.tail])).astype(np.float32)  # P[j, j] of the tail
        shrink = np.sqrt(left / total)
        to_head = diags_array(own) @ tail_on_head @ diags_array(1 / precision.diagonal())
        to_tail = diags_array(shrink) @ tail_on_tail @ diags_array(shrink * own)
        k, n_items = entries_per_row(len(precision), megabytes / 2), self.rows.shape[1]
        head_to_head = strongest_rows(self.head.blocks(precision), len(precision), k)
        head_rows = head_to_head + _spread(tail_on_head.T.tocsr(), self.tail, n_items)
        rest = _spread(to_head, self.head.sources, n_items) + _spread(to_tail, self.tail, n_items)
        return ItemWeights(self.sources, vstack([head_rows, rest], format="csr"))


class Local(ItemRegression):
    """Regresses each group of items on its own neighbourhood, for data with many niches and no dominant head.

    The idea is that of Steck, "Markov Random Fields for Collaborative Filtering", NeurIPS 2019.
    """

    def __init__(self, rows: csr_array, sources: Array, size: int) -> None:
        super().__init__(rows, sources)
        self.size, self.by_item, in_group = size, rows.T.tocsr(), max(1, int(size * GROUP_SHARE))
        self.neighbourhoods = list(neighbourhoods(rows, self.by_item, in_group, size - in_group))

    def for_search(self) -> ItemRegression:
        return Local(self.rows, self.sources, max(1, self.size // 3))

    def solve(self, penalty: Array, megabytes: float) -> ItemWeights:
        k, n_items = entries_per_row(len(self.sources), megabytes), self.rows.shape[1]
        diagonal = np.ones(n_items, np.float32)

        def regress(neighbourhood: tuple[Array, Array]) -> csr_array:
            """[group, n_items]: the strongest entries in the members' rows of P."""
            group, around = neighbourhood
            items, own = np.concatenate([around, group]), np.arange(len(group)) + len(around)
            factor = _cholesky(_gram(self.by_item[items]), penalty[items])
            # With the group last, its columns of P take one small inverse and one triangular solve.
            right = np.zeros((len(items), len(group)), np.float32, order="F")
            right[own] = solve_triangular(factor[len(around) :, len(around) :], np.eye(len(group), dtype=np.float32)).T
            precision = solve_triangular(factor, right, overwrite_b=True, check_finite=False).T
            diagonal[group] = precision[:, own].diagonal()
            sizes = np.abs(_without_self(precision, own)) / diagonal[group, None]
            rows, columns = np.nonzero(_are_largest(sizes, ROOM_IN_P * k * len(group)))
            starts = np.searchsorted(rows, np.arange(len(group) + 1)).astype(np.int32)
            return csr_array((precision[rows, columns], items[columns].astype(np.int32), starts), (len(group), n_items))

        targets = np.concatenate([group for group, _ in self.neighbourhoods])
        found = ItemWeights(targets, vstack(in_threads(regress, self.neighbourhoods), format="csr")).by_item
        # P is symmetric, so two items' neighbourhoods each estimate their entry, and either may miss it.
        found.sort_indices()
        mirrored = found.T.tocsr()
        matrix = found + mirrored
        matrix -= matrix.multiply((found != 0).multiply(mirrored != 0)) * np.float32(0.5)
        matrix.data /= -diagonal[matrix.indices]
        matrix.data *= _are_largest(np.abs(matrix.data), k * len(self.sources))
        matrix.eliminate_zeros()
        return ItemWeights(np.arange(n_items), matrix.copy())


class HeadAlone(ItemRegression):
    """For a large catalogue: only the most frequent items, the head, are regressed on each other."""

    def __init__(self, rows: csr_array, head: Array, of_head: ItemRegression) -> None:
        super().__init__(rows, np.arange(rows.shape[1]))
        self.head, self.of_head = head, of_head

    def for_search(self) -> ItemRegression:
        return HeadAlone(self.rows, self.head, self.of_head.for_search())

    def solve(self, penalty: Array, megabytes: float) -> ItemWeights:
        found = self.of_head.solve(penalty[self.head], megabytes)
        return ItemWeights(self.head[found.sources], _spread(csr_array(found.matrix), self.head, len(self.sources)))


class Bounded(HeadAlone):
    """Beyond the head, a weight is G[i, j] / (G + L)[i, i], as the exact one is where counts are far under L."""

    def solve(self, penalty: Array, megabytes: float) -> ItemWeights:
        short = self.rows[np.diff(self.rows.indptr) <= LONGEST_ROW]
        by_item, in_tail = short.T.tocsr(), ~np.isin(self.sources, self.head)
        tail, k = np.flatnonzero(in_tail), entries_per_row(len(self.sources), megabytes)
        from_head = strongest_of_product(by_item[self.head], short, MOST_ROOM * k, in_tail)
        from_tail = strongest_of_product(by_item[tail], short, k, own=tail)
        rest = ItemWeights(np.r_[self.head, tail], vstack([from_head, from_tail], format="csr")).by_item
        rest.data /= (by_item.power(2).sum(1) + penalty).astype(np.float32).repeat(np.diff(rest.indptr))
        return ItemWeights(self.sources, super().solve(penalty, megabytes).by_item + rest)


def _are_largest(sizes: Array, n: int) -> Array:
    """Flags for the `n` largest `sizes`, less zeros and any that tie with one left out."""
    return sizes > (-np.partition(-sizes, n, axis=None)[n] if sizes.size > n else 0)


def _spread(matrix: csr_array, items: Array, n_items: int) -> csr_array:
    """Move the columns to their places in the catalogue."""
    arrays = (matrix.data, items[matrix.indices].astype(np.int32), matrix.indptr)
    return csr_array(arrays, shape=(matrix.shape[0], n_items))


def _without_self(block: Array, columns: Array) -> Array:
    block[np.arange(len(block)), columns] = 0
    return block


def _gram(vectors: csr_array) -> Array:
    """The rows' inner products, in blocks: the sparse product may be nearly full."""
    gram = np.zeros((vectors.shape[0], vectors.shape[0]), np.float32)
    columns = vectors.T.tocsr()
    in_threads(lambda span: dense_product(vectors[span], columns, gram[span]), row_spans(len(gram)))
    return gram


def _cholesky(gram: Array, diagonal: Array) -> Array:
    """The upper triangle U with U'U = gram + diagonal, in the memory of `gram`."""
    gram[np.diag_indices_from(gram)] += diagonal
    # The transpose is the same matrix in LAPACK's order, so nothing is copied.
    factor, failed = spotrf(gram.T, overwrite_a=True)
    if failed:
        raise KgrecError("the regularisation is too small for single precision on this data. Raise it.")
    return factor


def _inverse(gram: Array, diagonal: Array) -> Array:
    """(gram + diagonal)^-1, in the memory of `gram`."""
    if not len(gram):
        return gram
    inverse = spotri(_cholesky(gram, diagonal), overwrite_c=True)[0].T
    for span in row_spans(len(inverse)):
        inverse[span, span] += np.tril(inverse[span, span], -1).T
        inverse[span, span.stop :] = inverse[span.stop :, span].T
    return inverse
