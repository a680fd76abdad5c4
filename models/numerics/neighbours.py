"""Each item's most similar items, by ratings or by vectors, with no item-by-item matrix in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows, spans, sparse_matrix
from kgrec.models.numerics.index import directions, is_large
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM, best_with_scores
from kgrec.models.system.progress import progress_bar

T = TypeVar("T")

ITEMS_PER_PASS = 256
MOST_PASSES = 256
"""Each clears a row of sums as long as the catalogue."""
CLUSTER_SIZE = 512
COMPARED = 8192
"""On a large catalogue, an item is compared with about this many: those of the clusters nearest its own."""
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

    n_items = ratings.shape[1]
    items, values = np.full((n_items, k), NO_ITEM, np.int32), np.full((n_items, k), min_similarity, np.float32)

    def fill(span: slice) -> None:
        keep_most_corated(both[0], both[1], float(shrinkage), span.start, items[span], values[span])

    _in_passes("Rating neighbours", fill, list(spans(n_items, max(ITEMS_PER_PASS, n_items // MOST_PASSES))))
    values[items == NO_ITEM] = 0
    return Neighbours(items, values)


def vector_neighbours(vectors: Array, k: int, editions: Array) -> Neighbours:
    """1 / (1 + Euclidean distance) between the rows of `vectors` [n_items, dim].

    An item whose vector is all zeros has no facts, so it neither has neighbours nor is one. Items with one
    value in `editions` are the same thing, and not each other's neighbours. On a large catalogue the lists are
    approximate: an item meets `COMPARED` others.
    """
    shape, known = (len(vectors), _list_length(k, len(vectors))), np.flatnonzero(vectors.any(1))
    items, similarities = np.full(shape, NO_ITEM, np.int32), np.zeros(shape, np.float32)
    has_sibling = np.bincount(editions)[editions] > 1

    def extended(some: Array) -> Array:
        points = vectors[some].astype(np.float32, copy=False)
        return np.hstack([points, -np.einsum("ij,ij->i", points, points)[:, None] / 2])

    everything = None if is_large(len(known)) else extended(known)

    def fill(own: Array) -> None:
        others = known if everything is not None else nearby(own[0])
        right, siblings = extended(others) if everything is None else everything, np.flatnonzero(has_sibling[others])
        for span in spans(len(own), ITEMS_PER_PASS):
            rows, left = own[span], extended(own[span])
            halves, left[:, -1] = left[:, -1:].copy(), 1
            closeness = left @ right.T  # a.b - |b|^2 / 2 = (|a|^2 - |a - b|^2) / 2
            closeness[np.arange(len(rows)), np.searchsorted(others, rows)] = -np.inf
            twinned = np.flatnonzero(has_sibling[rows])
            ours, theirs = np.nonzero(editions[rows[twinned], None] == editions[others[siblings]])
            closeness[twinned[ours], siblings[theirs]] = -np.inf
            best, values = best_with_scores(closeness, shape[1])
            items[rows, : best.shape[1]] = np.where(best == NO_ITEM, NO_ITEM, others[best])
            similarities[rows, : best.shape[1]] = 1 / (1 + np.sqrt(np.maximum(-2 * (values + halves), 0)))

    if everything is None:
        groups, nearby = _clusters(vectors, known)
    else:
        groups = [known[span] for span in spans(len(known), ITEMS_PER_PASS)]
    _in_passes("Semantic neighbours", fill, groups)
    return Neighbours(items, similarities)


def _clusters(vectors: Array, known: Array) -> tuple[list[Array], Callable[[int], Array]]:
    """The `known` items in groups, and what gives the sorted items that an item's group is compared with."""
    mean, labels = vectors.sum(0, dtype=np.float64).astype(np.float32) / len(known), np.zeros(len(vectors), np.int64)
    found = directions(lambda some: vectors[known[some]] - mean, np.arange(len(known)), len(known) // CLUSTER_SIZE)
    labels[known] = np.unique(found, return_inverse=True)[1]
    members = sparse_matrix(labels[known], known, (labels.max() + 1, len(vectors)))
    sizes, groups = np.diff(members.indptr), np.split(members.indices, members.indptr[1:-1])
    centres = members @ vectors / sizes[:, None]

    def nearby(item: int) -> Array:
        distances = np.square(centres - centres[labels[item]]).sum(1)
        distances[labels[item]] = -1
        order = np.argsort(distances, kind="stable")
        return np.sort(members[order[: np.searchsorted(sizes[order].cumsum(), COMPARED) + 1]].indices)

    return groups, nearby


def _list_length(k: int, n_items: int) -> int:
    return max(1, min(k, n_items - 1))


def _in_passes(description: str, fill: Callable[[T], None], tasks: list[T]) -> None:
    with progress_bar(description, len(tasks)) as advance:
        in_threads(fill, tasks, advance)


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
