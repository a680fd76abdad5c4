"""Who has liked each item, for the counts that reasons quote."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data import Interactions
from kgrec.models.data.events import event_verb
from kgrec.models.data.interactions import DAY
from kgrec.models.data.trends import NEWEST_SHARE

ANY_VERB = "chose"
"""For people who did different things."""


class Crowd(NamedTuple):
    size: int
    verb: str


class Audience:
    def __init__(self, bundle: Bundle) -> None:
        self.n_items, self.end = len(bundle.catalogue.items), bundle.end
        likes, types = bundle.history.likes(), bundle.traits.events
        self.likers = self._likers(likes)
        """[n_items, users]"""
        verbs = np.array([event_verb(name) if weight > 0 else "" for name, weight in types.items()])
        distinct = sorted(set(verbs.tolist()) - {""})
        self.verb = distinct[0] if len(distinct) == 1 else ANY_VERB
        self._by_verb = {
            verb: self._likers(likes.where((verbs == verb)[likes.events])) for verb in distinct if verb != self.verb
        }
        self._likes = likes if bundle.traits.timed and len(likes.items) else None

    def has(self, item: int) -> bool:
        return len(_row(self.likers, item)) > 0

    def of(self, items: Sequence[int], verb: str | None = None) -> Crowd:
        """Those who did `verb` with all the items or, if nobody did, those who like them all in any way."""
        if verb and verb in self._by_verb and (count := _common(self._by_verb[verb], items)):
            return Crowd(count, verb)
        return Crowd(_common(self.likers, items), self.verb)

    def lately(self, item: int) -> Crowd:
        """Its likers in the last `recent_days`: nobody, where there are no times."""
        return Crowd(int(self._recent_counts[item]), self.verb)

    @cached_property
    def recent_days(self) -> int:
        """The whole days that hold the newest likes."""
        if self._likes is None:
            return 0
        return max(1, int(np.ceil((self.end - np.quantile(self._likes.times, 1 - NEWEST_SHARE)) / DAY)))

    @cached_property
    def _recent_counts(self) -> Array:
        if self._likes is None:
            return np.zeros(self.n_items)
        return np.diff(self._likers(self._likes.where(self._likes.times >= self.end - self.recent_days * DAY)).indptr)

    def _likers(self, likes: Interactions) -> csr_array:
        return likes.matrix(self.n_items).T.tocsr()


def _row(matrix: csr_array, row: int) -> Array:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _common(likers: csr_array, items: Sequence[int]) -> int:
    fewest, *others = sorted((_row(likers, item) for item in items), key=len)
    for theirs in others:
        flags = np.zeros(likers.shape[1], bool)  # A sorted merge would cost far more for two popular items.
        flags[theirs] = True
        fewest = fewest[flags.take(fewest)]
    return len(fewest)
