"""What stands in for a model when a history tells it nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.contract import Model
from kgrec.models.data.queries import Allowed, Lists, Prior, Users, by_kind
from kgrec.models.data.training import TrainingData
from kgrec.models.graph import Graph

TIE_BREAK = 1e-3


@dataclass(frozen=True, eq=False)
class Ranker:
    """A model, with the trend in its place for a history that is empty or holds only items that it cannot read."""

    model: Model[Any]
    trend: Array
    """[n_items] float32, as `TrainingData.trend`."""
    readable: Array
    """[n_items] flags, as `readable_items`."""
    likeness: Callable[[csr_array], Array] | None = None
    """From [batch, n_items] histories, how alike each item is to them: 0 where it shares nothing."""

    @classmethod
    def of(cls, model: Model[Any], data: TrainingData) -> "Ranker":
        """For a model that was fitted on `data`."""
        return cls(model, data.trend, readable_items(model, data.item_counts, data.graph))

    def is_cold(self, users: Users) -> Array:
        """[batch] flags."""
        return np.bincount(users.events.users, self.readable[users.events.items], len(users)) == 0

    def cold_scores(self, users: Users) -> Array:
        """[batch, n_items]. A user's own items come first, for lists that may hold them, and then those like them."""
        scores = np.tile(self.trend, (len(users), 1))
        if not users.history.nnz:
            return scores
        if self.likeness is not None:
            alike, top = self.likeness(users.history), self.trend.max() + 1
            np.copyto(scores, top * (1 + alike) + TIE_BREAK * scores, where=alike > 0)
        owners = entry_rows(users.history)
        scores[owners, users.history.indices] += scores.max(1)[owners] + 1
        return scores

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        is_cold = self.is_cold(users)
        if not is_cold.any():
            return self.model.retrieve(users, k, allowed)
        is_alike = is_cold & (users.events.sizes > 0) & (self.likeness is not None)
        ways = (~is_cold, self.model.retrieve), (is_alike, self._by_likeness), (is_cold & ~is_alike, self._by_trend)
        return by_kind(ways, users, k, allowed)

    @cached_property
    def _prior(self) -> tuple[Prior, float]:
        return Prior(self.trend), self.trend.max()

    def _by_trend(self, users: Users, k: int, allowed: Allowed) -> Lists:
        prior, top = self._prior
        return allowed.best_of_sum(prior, k, users.history * (top + 1))

    def _by_likeness(self, users: Users, k: int, allowed: Allowed) -> Lists:
        """A common fact or word reaches much of the catalogue, so sparse scores would save nothing."""
        return Lists.stacked([allowed[span].best(self.cold_scores(users[span]), k) for span in users.dense_batches()])


def readable_items(model: Model[Any], item_counts: Array, graph: Graph) -> Array:
    """[n_items] flags: the items that somebody liked in training or, for a model with a graph, that have facts."""
    if not model.uses_graph:
        return item_counts > 0
    return (item_counts > 0) | (np.bincount(graph.triples[:, ::2].ravel(), minlength=graph.n_nodes) > 0)[
        : graph.n_items
    ]
