"""Histories as sequences of occasions, and the ways in which a query's history is weighed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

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
        return np.bincount(self.events.users[self.starts], minlength=self.events.n_users)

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

    def steps_ahead(self, weights: Array) -> csr_array:
        """[n_occasions, n_occasions]: `weights[k]` from each occasion to its user's (k + 1)th next one."""
        users, size = self.events.users[self.starts], len(self.starts)
        bands = [weight * (users[step:] == users[:-step]) for step, weight in enumerate(weights[: size - 1], 1)]
        if not bands:
            return csr_array((size, size), dtype=np.float32)
        return diags_array(bands, offsets=range(1, len(bands) + 1), shape=(size, size), format="csr", dtype=np.float32)
