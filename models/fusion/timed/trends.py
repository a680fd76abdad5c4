"""The trend features: the log of each item's share of the recent likes, under several half-lives."""

from functools import cached_property

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data.interactions import filled
from kgrec.models.data.trends import Fading, Timeline

TRENDS = (1 / 8, 1, 8)
"""Half-lives, as multiples of the one that suits the data."""


class Trends:
    def __init__(self, timeline: Timeline, half_life: float) -> None:
        self.timeline = timeline
        as_one_item = Timeline(filled(np.zeros(1, np.int32), len(timeline.times)), timeline.times, 1)
        self.counts, self.totals = ([Fading(each, n * half_life) for n in TRENDS] for each in (timeline, as_one_item))

    @cached_property
    def latest(self) -> Array:
        """[n_items, len(TRENDS)], at any moment after the last like."""
        return np.stack([self._log_shares(each.latest, each.latest.sum()) for each in self.counts], 1)

    def at(self, moments: Array, items: Array) -> Array:
        """[batch, places, len(TRENDS)] for `items` [batch, places]."""
        if self.counts[0].is_over(moments):
            return self.latest.take(items, 0)
        moments, only = moments[:, None], np.zeros((len(moments), 1), np.int64)
        pairs = zip(self.counts, self.totals, strict=True)
        return np.dstack([self._log_shares(own.at(moments, items), total.at(moments, only)) for own, total in pairs])

    def weighted(self, moments: Array, weights: Array) -> Array:
        """[batch or 1, n_items]: `at(moments, every item) @ weights`."""
        if self.counts[0].is_over(moments):
            return (self.latest @ weights)[None]
        tables = [self.timeline.counts_before(moments, each.half_life) for each in self.counts]
        shares = [self._log_shares(counts, counts.sum(1, keepdims=True)) for counts, _ in tables]
        return np.tensordot(weights, shares, 1)[tables[0][1]]

    def _log_shares(self, counts: Array, totals: Array) -> Array:
        return np.log(counts * (self.timeline.n_items / (totals + 1)) + np.float32(0.05))
