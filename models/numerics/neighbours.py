"""Each item's most similar items, by ratings or by vectors, with no item-by-item matrix in memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM, best_items
from kgrec.models.system.progress import progress_bar

ITEMS_PER_PASS = 256
MAX_USER_RATINGS = 10_000
"""A user's ratings cost their number squared, so a longer list is thinned evenly to this many."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    items: Array
    """[n_items, k] int32: best first, the lower number on a tie, padded with `NO_ITEM`. Never the item itself."""
    similarities: Array
    """[n_items, k] float32, 0 for padding."""

    def matrix(self) -> csr_array:
        """[n_items, n_items]: row i holds the similarities of i's neighbours."""
        return list_matrix(self.items, self.similarities, len(self.items))


def list_matrix(lists: Array, weights: Array, n_items: int) -> csr_array:
    """[len(lists), n_items] from padded lists of items and a weight for each place. Zeros are left out."""
    weights = np.broadcast_to(weights, lists.shape)
    kept = (lists != NO_ITEM) & (weights != 0)
    return sparse_matrix(np.nonzero(kept)[0], lists[kept], (len(lists), n_items), weights[kept].astype(np.float32))


def rating_neighbours(ratings: csr_array, k: int, shrinkage: float = 0.0, min_similarity: float = 0.0) -> Neighbours:
    """Cosines of the columns of `ratings` [n_users, n_items], times n / (n + shrinkage) for n co-raters.

    Only similarities over `min_similarity` make neighbours.
    """
    from kgrec.models.numerics.topk_kernels import keep_most_corated  # Scoring never pays for numba.

    k = _list_length(k, ratings.shape[1])
    by_user = _unit_columns(_thinned(ratings))
    by_item = by_user.tocsc()
    both = [(matrix.indptr, matrix.indices, matrix.data) for matrix in (by_item, by_user)]

    def fill(span: slice, items: Array, values: Array) -> None:
        keep_most_corated(both[0], both[1], float(shrinkage), span.start, items, values)

    items, values = _best_lists("Rating neighbours", ratings.shape[1], k, min_similarity, fill)
    return Neighbours(items, np.where(items == NO_ITEM, np.float32(0), values))


def vector_neighbours(vectors: Array, k: int, editions: Array) -> Neighbours:
    """1 / (1 + Euclidean distance) between the rows of `vectors` [n_items, dim].

    An item whose vector is all zeros has no facts, so it neither has neighbours nor is one. Items with one
    value in `editions` are the same thing, and not each other's neighbours.
    """
    k = _list_length(k, len(vectors))
    known = np.flatnonzero(vectors.any(1))
    points, groups = vectors[known].astype(np.float32), np.unique(editions[known], return_inverse=True)[1]
    members = sparse_matrix(groups, np.arange(len(known)), (len(known), len(known)))
    squares, ones = np.square(points).sum(1, keepdims=True), np.ones((len(known), 1), np.float32)
    # One product gives -|a - b|^2 = 2 a.b - |a|^2 - |b|^2.
    left, right = np.hstack([2 * points, -squares, -ones]), np.hstack([points, ones, squares])

    def fill(span: slice, items: Array, values: Array) -> None:
        closeness = left[span] @ right.T
        closeness[members[groups[span]].nonzero()] = -np.inf
        best = best_items(closeness, k)
        items[:, : best.shape[1]] = best
        values[:, : best.shape[1]] = np.where(best == NO_ITEM, -np.inf, np.take_along_axis(closeness, best, 1))

    places, closeness = _best_lists("Semantic neighbours", len(known), k, -np.inf, fill)
    shape = (len(vectors), k)
    items, similarities = np.full(shape, NO_ITEM, np.int32), np.zeros(shape, np.float32)
    items[known] = np.where(places == NO_ITEM, NO_ITEM, known[places])
    similarities[known] = 1 / (1 + np.sqrt(np.maximum(-closeness, 0)))
    return Neighbours(items, similarities)


def _list_length(k: int, n_items: int) -> int:
    return max(1, min(k, n_items - 1))


def _best_lists(
    description: str, n_items: int, k: int, floor: float, fill: Callable[[slice, Array, Array], None]
) -> tuple[Array, Array]:
    """[n_items, k] items and values, best first. `fill` gets some of their rows, full of `NO_ITEM` and `floor`."""
    shape = (n_items, k)
    items, values = np.full(shape, NO_ITEM, np.int32), np.full(shape, floor, np.float32)

    def finish(start: int) -> None:
        span = slice(start, start + ITEMS_PER_PASS)
        fill(span, items[span], values[span])

    starts = range(0, n_items, ITEMS_PER_PASS)
    with progress_bar(description, len(starts)) as advance:
        in_threads(finish, starts, advance)
    return items, values


def _thinned(ratings: csr_array) -> csr_array:
    sizes = np.diff(ratings.indptr)
    if sizes.max(initial=0) <= MAX_USER_RATINGS:
        return ratings
    kept = np.repeat(sizes <= MAX_USER_RATINGS, sizes)
    for user in np.flatnonzero(sizes > MAX_USER_RATINGS):
        kept[ratings.indptr[user] + np.arange(MAX_USER_RATINGS) * sizes[user] // MAX_USER_RATINGS] = True
    return sparse_matrix(entry_rows(ratings)[kept], ratings.indices[kept], ratings.shape, ratings.data[kept])


def _unit_columns(ratings: csr_array) -> csr_array:
    lengths = np.sqrt(np.bincount(ratings.indices, np.square(ratings.data, dtype=np.float64)))
    scaled = ratings.data / np.where(lengths > 0, lengths, 1)[ratings.indices]
    return csr_array((scaled.astype(np.float32), ratings.indices, ratings.indptr), shape=ratings.shape)
