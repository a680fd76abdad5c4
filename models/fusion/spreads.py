"""Scores that a history spreads over the catalogue, by item-to-item weights or through shared features."""

from dataclasses import dataclass, field
from types import ModuleType

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, csr_parts, spans
from kgrec.models.fusion.scaling import scaled
from kgrec.models.numerics.products import dense_product, strongest_product
from kgrec.models.numerics.threads import borrowed_zeros
from kgrec.models.numerics.weights import ItemWeights, strongest_of_rows
from kgrec.models.system.caching import shared_property

NUMBERS_IN_CACHE = 200_000
HOLDERS, HOLDERS_UNDER_A_FILTER = 256, 4096
"""A feature nominates no more of its items than this, so that a hub costs no more than a niche."""
LEAST_EFFECT = 0.15
"""A rough score does not follow a feature that would move its items by less. Hubs are most of a walk's cost."""


@dataclass(frozen=True, eq=False)
class FeatureWalk:
    """As `ItemWeights`, for the weights `leaving @ arriving.T`, which would be too many to hold."""

    leaving: csr_array
    """[n_items, n_features]"""
    arriving: csr_array
    """[n_items, n_features]"""
    appeal: Array
    """[n_items] over 0: how readily each is nominated."""
    _holders: dict[int, csr_array] = field(default_factory=dict, init=False)

    def scores(self, history: csr_array) -> Array:
        return dense_product(history @ self.leaving, self._by_feature)

    def at(self, history: csr_array, items: Array) -> Array:
        result = np.zeros(items.shape, np.float32)
        if self.arriving.nnz:
            matrices, places = map(csr_parts, (history, self.leaving, self.arriving)), items.clip(0).astype(np.int32)
            kernels().walked_at(*matrices, np.ascontiguousarray(places), self._masses, result)
        return result

    def add_roughly(self, history: csr_array, scores: Array, unit: float, weight: float) -> None:
        """As `Spread.add_roughly`. Each feature must share its mass evenly among its items."""
        if self.arriving.nnz and weight:
            matrices = map(csr_parts, (history, self.leaving, self._by_feature))
            numbers = np.array([LEAST_EFFECT * unit / abs(weight), 1 / unit, weight], np.float32)
            kernels().add_walked(*matrices, *numbers, self._masses, scores)

    def nominees(self, history: csr_array, k: int, flags: Array | None) -> Array:
        if (most := HOLDERS if flags is None else HOLDERS_UNDER_A_FILTER) not in self._holders:
            self._holders[most] = strongest_of_rows(scaled(self._by_feature, columns=self.appeal), most)
        return strongest_product(history @ self.leaving, self._holders[most], k, flags)[0]

    @property
    def _masses(self) -> Array:
        return borrowed_zeros(self.leaving.shape[1])

    @shared_property
    def _by_feature(self) -> csr_array:
        return self.arriving.T.tocsr()


class Spread:
    """Of one batch of histories. Once the whole catalogue has been scored, chosen items are looked up in that."""

    def __init__(self, source: ItemWeights | FeatureWalk, history: csr_array) -> None:
        self.source, self.history = source, history
        self._whole: Array | None = None

    def whole(self) -> Array:
        """[batch, n_items]"""
        if self._whole is None:
            self._whole = self.source.scores(self.history)
        return self._whole

    def add_squashed(self, scores: Array, unit: float, weights: Array) -> None:
        """Add to each row of `scores` the sum of weight * asinh(x / unit) over as many histories as `weights` has."""
        if isinstance(self.source, FeatureWalk) and not self.source.arriving.nnz:
            return
        whole, weights = self.whole(), np.atleast_1d(weights).astype(np.float32)
        for span in spans(len(scores), NUMBERS_IN_CACHE // (len(weights) * scores.shape[1])):
            work = whole.reshape(len(scores), len(weights), -1)[span] * np.float32(1 / unit)
            scores[span] += np.einsum("bvi,v->bi", np.arcsinh(work, out=work), weights)

    def add_roughly(self, scores: Array, unit: float, weight: float) -> None:
        """About `add_squashed`, for one history to a row. `at` stays exact."""
        if isinstance(self.source, FeatureWalk):
            self.source.add_roughly(self.history, scores, unit, weight)
        elif isinstance(self.source.matrix, csr_array):
            self._whole, matrices = np.empty_like(scores), map(csr_parts, (self.history, self.source.by_item))
            kernels().add_weighted(*matrices, np.float32(1 / unit), np.float32(weight), self._whole, scores)
        else:
            self.add_squashed(scores, unit, np.array(weight))

    def at(self, items: Array) -> Array:
        """[batch, places]"""
        if self._whole is None:
            return self.source.at(self.history, items)
        return self._whole.take(np.arange(len(items))[:, None] * self._whole.shape[1] + items)


def kernels() -> ModuleType:
    from kgrec.models.fusion import kernels as loops  # Only scoring pays for importing numba.

    return loops
