"""A rough score for the whole catalogue, from which static fusion draws the items that it scores in full."""

import numpy as np

from kgrec.models.arrays import Array, sparse_matrix
from kgrec.models.data import Allowed
from kgrec.models.fusion.nominees import Draws, nominees
from kgrec.models.fusion.signals import Signals, SignalValues
from kgrec.models.fusion.standardiser import SPREAD, Standardiser, linear_queries
from kgrec.models.numerics.index import VectorIndex, is_large
from kgrec.models.numerics.topk import NO_ITEM, select_items
from kgrec.models.system.caching import shared_property

TYPICAL_HISTORIES, LENGTHS = 128, (1, 2, 4, 8, 16, 32, 64)
VECTOR_ERROR = 0.08
"""The deviation that shortening the vectors may add to a typical history's scores."""


class Screen:
    """About `standardiser.apply(inputs) @ linear`, less a constant for each user, without making the inputs."""

    def __init__(self, signals: Signals, standardiser: Standardiser, linear: Array) -> None:
        self.signals, self.units, self.weights = signals, standardiser.units, linear / standardiser.deviations

    def scores(self, values: SignalValues) -> Array:
        """[batch, n_items]"""
        to_short, short = self._short_vectors
        scores = linear_queries(values, self.weights) @ to_short @ short
        for spread, unit, weight in zip(values.spreads, self.units, self.weights[SPREAD], strict=True):
            spread.add_roughly(scores, unit, weight)
        return scores

    def candidates(self, values: SignalValues, allowed: Allowed, k: int, shortlist: int) -> Array:
        """[batch, places] distinct allowed items in rising order, and padding. They fill `k` places if any could."""
        if not is_large(len(self.signals.items)):
            return select_items(allowed.mask(self.scores(values)), max(k, shortlist))
        return nominees(allowed, k, self._index, linear_queries(values, self.weights), values.spreads, values.history)

    @shared_property
    def _short_vectors(self) -> tuple[Array, Array]:
        return _shortened(self.signals.vectors, linear_queries(_typical_values(self.signals), self.weights))

    @shared_property
    def _index(self) -> VectorIndex:
        return VectorIndex(self.signals.vectors, linear_queries(_typical_values(self.signals), self.weights))


def _typical_values(signals: Signals) -> SignalValues:
    """Of made-up histories of many lengths: each is a drawn item and those that its fans like most."""
    n_items, rows = len(signals.items), np.arange(TYPICAL_HISTORIES)
    draws = Draws(np.expm1(signals.item_signal("popularity"), dtype=np.float64))
    firsts = draws.of((len(rows), 1), np.random.default_rng(0))[0]
    alone = sparse_matrix(rows, firsts[:, 0], (len(rows), n_items))
    items = np.hstack([firsts, signals.walk.nominees(alone, max(LENGTHS) - 1, None)])
    is_liked = (np.arange(items.shape[1]) < np.resize(LENGTHS, (len(rows), 1))) & (items != NO_ITEM)
    return SignalValues(signals, sparse_matrix(np.nonzero(is_liked)[0], items[is_liked], alone.shape).sign())


def _shortened(vectors: Array, queries: Array) -> tuple[Array, Array]:
    """[width, rank] and [rank, n_items], whose product such `queries` can hardly tell from the centred `vectors.T`."""
    centred, moments = vectors - vectors.mean(0), queries.T.astype(np.float64) @ queries / len(queries)
    # The queries are too few to show every direction, so each column counts on its own too.
    root = np.linalg.cholesky(moments + np.diag(np.diag(moments) / 2 + 1e-9))
    variances, axes = np.linalg.eigh(root.T @ (centred.T @ centred / len(centred)) @ root)
    axes = axes[:, variances.cumsum() > VECTOR_ERROR**2]
    return np.linalg.solve(root.T, axes).astype(np.float32), (root @ axes).T.astype(np.float32) @ centred.T
