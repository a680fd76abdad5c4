"""What stands in for a model when a history tells it nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.contract import Model
from kgrec.models.data.queries import Allowed, Lists, Users
from kgrec.models.data.training import TrainingData
from kgrec.models.graph import Graph


@dataclass(frozen=True, eq=False)
class Ranker:
    """A model, with the trend in its place for a history that is empty or holds only items that it cannot read."""

    model: Model[Any]
    trend: Array
    """[n_items] float32, as `TrainingData.trend`."""
    readable: Array
    """[n_items] flags, as `readable_items`."""

    @classmethod
    def of(cls, model: Model[Any], data: TrainingData) -> "Ranker":
        """For a model that was fitted on `data`."""
        return cls(model, data.trend, readable_items(model, data.item_counts, data.graph))

    def is_cold(self, users: Users) -> Array:
        """[batch] flags."""
        return np.bincount(users.events.users, self.readable[users.events.items], len(users)) == 0

    def cold_scores(self, users: Users) -> Array:
        """[batch, n_items]. A user's own items come first, for lists that may hold them."""
        scores = np.tile(self.trend, (len(users), 1))
        scores[entry_rows(users.history), users.history.indices] += self.trend.max() + 1
        return scores

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        is_cold = self.is_cold(users)
        if not is_cold.any():
            return self.model.retrieve(users, k, allowed)
        cold, warm = np.flatnonzero(is_cold), np.flatnonzero(~is_cold)
        found = [allowed[cold].best(self.cold_scores(users[cold]), k)]
        if len(warm):
            found.append(self.model.retrieve(users[warm], k, allowed[warm]))
        order = np.argsort(np.concatenate([cold, warm]))
        return Lists(*(np.concatenate(column)[order] for column in zip(*found, strict=True)))


def readable_items(model: Model[Any], item_counts: Array, graph: Graph) -> Array:
    """[n_items] flags: the items that somebody liked in training or, for a model with a graph, that have facts."""
    if not model.uses_graph:
        return item_counts > 0
    return (item_counts > 0) | (np.bincount(graph.triples[:, ::2].ravel(), minlength=graph.n_nodes) > 0)[
        : graph.n_items
    ]
