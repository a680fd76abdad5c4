"""The items with the largest inner products, found without reading the whole catalogue."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, spans, sparse_matrix, unit_rows
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM, best_with_scores, empty_lists

LARGE_CATALOGUE = 100_000
"""With more items than this, no model scores them all for each user."""
HEAD_SHARE = 1 / 128
"""Of the items, those furthest from the mean, which every query reads."""
BAND_GROWTH = 4
NARROW_SHARE = 1 / 32
"""A filter that allows no more of the items than this has them all read."""
FIRST_CELLS = 16
OPTIMISM = 5.0
"""A cell promises its mean score and this many deviations. With 3, poorly clustered vectors lose 6% of the top ten."""
LEAST_PLACES = 24
SETTLED_SHARE = 0.02
SCORES_PER_PASS = 1_000_000
POINTS_PER_PASS = 512
POINTS_PER_CLUSTER = 48
CLUSTERING_ROUNDS = 6

_building = Lock()


def is_large(n_items: int) -> bool:
    return n_items > LARGE_CATALOGUE


class VectorIndex:
    """An inverted file, built at the first search that needs it. Threads may share it.

    A query reads the head, and then the most promising cells, twice as many each round. It stops when a round adds next
    to nothing to its best and no cell promises to. So the effort follows the query, the filter and the vectors.
    """

    def __init__(self, vectors: Array, typical: Array | None = None) -> None:
        """Some `typical` queries say how much each column matters. Without them, all matter alike."""
        self.vectors = np.ascontiguousarray(vectors, np.float32)
        """[n_items, dim]"""
        self._scales = np.ones(vectors.shape[1]) if typical is None else np.sqrt(np.square(typical).mean(0))
        self._cells: _Cells | None = None

    def search(self, queries: Array, k: int, flags: Array | None = None) -> tuple[Array, Array]:
        """[batch, min(k, n_items)] items, best first and padded with `NO_ITEM`, and their inner products.

        `flags` [n_items] are the items allowed.
        """
        queries, k = np.ascontiguousarray(queries, np.float32), min(k, len(self.vectors))
        if flags is not None and np.count_nonzero(flags) <= max(k, NARROW_SHARE * len(flags)):
            items = np.flatnonzero(flags)
            return _scan(queries, items, self.vectors.take(items, 0), k)
        with _building:
            cells = self._cells = self._cells or _Cells(self.vectors, self._scales.astype(np.float32))
        items, scores = cells.search(queries, max(k, LEAST_PLACES), flags)
        return items[:, :k], scores[:, :k]

    def products(self, queries: Array, items: Array) -> Array:
        """[batch, places]: each query's inner products with its own `items`."""
        products = np.empty(items.shape, np.float32)
        for span in spans(len(items), SCORES_PER_PASS // 8 // (1 + items.shape[1] * queries.shape[1])):
            products[span] = (self.vectors.take(items[span], 0) @ queries[span, :, None])[..., 0]
        return products


class _Cells:
    """Beyond the head, a cell holds the items of one direction from the mean and one band of distances.

    faiss holds and reads the cells. None of the calls made here starts its OpenMP or its BLAS, whose threads would
    compete with torch's and do not survive a fork.
    """

    def __init__(self, vectors: Array, scales: Array) -> None:
        import faiss

        (n_items, dim), mean = vectors.shape, vectors.mean(0, dtype=np.float64).astype(np.float32)

        def points(items: Array | slice) -> Array:
            return (vectors[items] - mean) * scales

        distances = np.concatenate([np.square(points(span)).sum(1) for span in spans(n_items, POINTS_PER_PASS)])
        by_distance = np.argsort(-distances, kind="stable")
        n_head = max(1, int(HEAD_SHARE * n_items))
        self.head, rest = np.sort(by_distance[:n_head]), by_distance[n_head:]
        self.head_vectors = vectors[self.head]
        bands = (np.log(np.arange(n_head, n_items) / n_head) / np.log(BAND_GROWTH)).astype(np.int64)
        cells = np.full(n_items, -1)
        cells[rest] = bands * n_items + directions(points, by_distance, int(n_items**0.5 / 2))[rest]
        order = np.argsort(cells, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)[1:]

        self.index: Any = faiss.IndexIVFFlat(faiss.IndexFlatIP(dim), dim, len(members) or 1, faiss.METRIC_INNER_PRODUCT)
        self.index.is_trained = True  # Its own quantiser is never asked.
        lists: Any = self.index.invlists
        self.means, self.variances = np.empty((2, len(members), dim), np.float32)
        for cell, items in enumerate(members):
            own = vectors.take(items, 0)
            lists.add_entries(cell, len(items), faiss.swig_ptr(items), faiss.swig_ptr(own.view(np.uint8)))
            self.means[cell], self.variances[cell] = own.mean(0), own.var(0)

    def search(self, queries: Array, k: int, flags: Array | None) -> tuple[Array, Array]:
        in_head = slice(None) if flags is None else flags[self.head]
        items, scores = _scan(queries, self.head[in_head], self.head_vectors[in_head], k)
        bits = None if flags is None else np.packbits(flags, bitorder="little")
        promises = queries @ self.means.T + OPTIMISM * np.sqrt(np.square(queries) @ self.variances.T)
        order, pending, start = np.argsort(-promises), np.arange(len(queries)), 0
        while len(pending) and start < len(self.means):
            stop = max(FIRST_CELLS, 2 * start)
            found = self._read(queries[pending], order[pending, start:stop], k, bits)
            both = [np.hstack([old[pending], new]) for old, new in zip((items, scores), found, strict=True)]
            best = np.argsort(-both[1], kind="stable")[:, :k]
            items[pending], scores[pending] = (np.take_along_axis(each, best, 1) for each in both)
            next_cells = order[pending, min(stop, len(self.means) - 1)]
            is_promising = promises[pending, next_cells] > scores[pending, -1]
            pending, start = pending[((best >= k).mean(1) > SETTLED_SHARE) | is_promising], stop
        return items, scores

    def _read(self, queries: Array, cells: Array, k: int, bits: Array | None) -> tuple[Array, Array]:
        import faiss

        options = faiss.SearchParametersIVF()
        options.nprobe = cells.shape[1]
        if bits is not None:
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))  # Named, since faiss would not keep it.
            options.sel = selector
        items, scores = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
        arrays = (np.ascontiguousarray(cells), np.zeros(cells.shape, np.float32), scores, items)
        self.index.search_preassigned_c(
            len(queries), faiss.swig_ptr(queries), k, *map(faiss.swig_ptr, arrays), False, options
        )
        return items, np.where(items == NO_ITEM, np.float32(-np.inf), scores)


def _scan(queries: Array, items: Array, vectors: Array, k: int) -> tuple[Array, Array]:
    """The exact best of `items`, whose vectors are given, in `k` places."""
    best, scores = empty_lists(len(queries), k)
    if width := min(k, len(items)):
        for span in spans(len(queries), SCORES_PER_PASS // len(items)):
            places, scores[span, :width] = best_with_scores(queries[span] @ vectors.T, k)
            best[span, :width] = np.where(places == NO_ITEM, NO_ITEM, items[places])
    return best, scores


def directions(points: Callable[[Array | slice], Array], ranked: Array, n_clusters: int) -> Array:
    """[n_items]: each item's cluster under spherical k-means. `points` gives the vectors of some items.

    The centres are fitted on a sample that favours the first of `ranked`, which holds every item.
    """
    n_clusters = max(1, n_clusters)
    ranks = np.random.default_rng(0).random(n_clusters * POINTS_PER_CLUSTER) ** 2 * len(ranked)
    sample = unit_rows(points(ranked[ranks.astype(np.int64)]))
    centres = sample[:n_clusters]

    def nearest(some: Callable[[slice], Array], size: int) -> Array:
        return np.concatenate(in_threads(lambda span: (some(span) @ centres.T).argmax(1), spans(size, POINTS_PER_PASS)))

    for _ in range(CLUSTERING_ROUNDS):
        clusters = nearest(sample.__getitem__, len(sample))
        centres = unit_rows(sparse_matrix(clusters, np.arange(len(sample)), (n_clusters, len(sample))) @ sample)
    return nearest(points, len(ranked))
