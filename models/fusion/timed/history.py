"""Histories as sequences of occasions, and the ways in which a query's history is weighed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, sparse_matrix
from kgrec.models.data import Interactions

VIEWS = {"last": 0.0, "recent": 0.7, "all": 0.99}
"""What an occasion weighs beside the one after it."""
FAINTEST = 1e-3


@dataclass(frozen=True, eq=False)
class Occasions:
    """A user's events of one moment are one occasion, such as a basket. With `singly`, each event is its own."""

    events: Interactions
    n_items: int
    singly: bool

    @cached_property
    def starts(self) -> Array:
        """[n_occasions]: the first event of each."""
        events = self.events
        is_first = np.ones(len(events.items), bool)
        if not self.singly:
            is_first[1:] = (events.users[1:] != events.users[:-1]) | (events.times[1:] != events.times[:-1])
        return np.flatnonzero(is_first)

    @cached_property
    def of_events(self) -> Array:
        """[n_events]: the occasion of each."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.events.items)))

    @cached_property
    def per_user(self) -> Array:
        return np.bincount(self._owners, minlength=self.events.n_users)

    @cached_property
    def steps_back(self) -> Array:
        """[n_events]: 0 in a user's latest occasion, 1 in the one before, and so on."""
        return np.cumsum(self.per_user)[self.events.users] - 1 - self.of_events

    @cached_property
    def sizes(self) -> Array:
        """[n_events]: the events in each one's occasion."""
        return np.bincount(self.of_events)[self.of_events]

    def views(self, strengths: Array) -> csr_array:
        """[n_users * len(VIEWS), n_items]: each history in each view, as shares that add up to 1."""
        fading = np.array(list(VIEWS.values()))[:, None] ** self.steps_back
        views, places = np.nonzero(fading > FAINTEST)
        rows, values = self.events.users[places] * len(VIEWS) + views, fading[views, places] * strengths[places]
        shares = (values / np.bincount(rows, values)[rows]).astype(np.float32)
        return sparse_matrix(rows, self.events.items[places], (self.events.n_users * len(VIEWS), self.n_items), shares)

    def baskets(self, strengths: Array) -> csr_array:
        """[n_occasions, n_items]. A large basket's items count for less each."""
        values = strengths / np.sqrt(self.sizes)
        return sparse_matrix(self.of_events, self.events.items, (len(self.starts), self.n_items), values.astype("f4"))

    def around(self, rows: csr_array, weights: dict[int, float]) -> csr_array:
        """[n, n_occasions] entries, each moved by each number of steps and weighed, within its user's occasions.

        It is several times the size of `rows`, so give it a few at a time.
        """
        wanted = rows.indices[:, None] + np.array(list(weights), np.int32)
        places = wanted.clip(0, len(self.starts) - 1)
        is_theirs = (places == wanted) & (self._owners[places] == self._owners[rows.indices, None])
        values = rows.data[:, None] * np.array(list(weights.values()), np.float32)
        starts = np.concatenate([[0], np.cumsum(is_theirs.sum(1))])[rows.indptr].astype(np.int32)
        return csr_array((values[is_theirs], places[is_theirs], starts), shape=rows.shape)

    @cached_property
    def _owners(self) -> Array:
        return self.events.users[self.starts]
