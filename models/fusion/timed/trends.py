"""The trend features: the log of each item's share of the recent likes, under several half-lives."""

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
        self._kept: dict[int, Array] = {}

    @property
    def latest(self) -> Array:
        """[n_items, len(TRENDS)], at any moment after the last like."""
        return self._after(len(self.timeline.times))

    def _after(self, n_likes: int) -> Array:
        if n_likes not in self._kept:
            counts = (self.timeline.kept_counts(each.half_life, n_likes) for each in self.counts)
            self._kept[n_likes] = np.stack([self._log_shares(each, each.sum()) for each in counts], 1)
        return self._kept[n_likes]

    def at(self, moments: Array, items: Array) -> Array:
        """[batch, places, len(TRENDS)] for `items` [batch, places]."""
        if (settled := self.timeline.settled(moments)) is not None:
            return self._after(settled).take(items, 0)
        moments, only = moments[:, None], np.zeros((len(moments), 1), np.int64)
        pairs = zip(self.counts, self.totals, strict=True)
        return np.dstack([self._log_shares(own.at(moments, items), total.at(moments, only)) for own, total in pairs])

    def weighted(self, moments: Array, weights: Array) -> Array:
        """[batch or 1, n_items]: `at(moments, every item) @ weights`."""
        if (settled := self.timeline.settled(moments)) is not None:
            return (self._after(settled) @ weights)[None]
        tables = [self.timeline.counts_before(moments, each.half_life) for each in self.counts]
        shares = [self._log_shares(counts, counts.sum(1, keepdims=True)) for counts, _ in tables]
        return np.tensordot(weights, shares, 1)[tables[0][1]]

    def _log_shares(self, counts: Array, totals: Array) -> Array:
        return np.log(counts * (self.timeline.n_items / (totals + 1)) + np.float32(0.05))
