"""Scores for items that came after training, from those of the trained items that are most like them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, spans, sparse_matrix
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Model, Run
from kgrec.models.data import Allowed, Lists, TrainingData, Users
from kgrec.models.data.queries import SCORES_PER_BATCH, padded
from kgrec.models.errors import KgrecError
from kgrec.models.graph import Graph
from kgrec.models.numerics.neighbours import list_matrix
from kgrec.models.numerics.topk import NO_ITEM, best_items
from kgrec.models.serving.similarity import Likeness

NEIGHBOURS = 5
SHARPNESS = 3
"""A neighbour weighs as this power of its likeness, so that a near twin decides."""
FEW_NEW = 64
"""So many new items are all scored for each list."""


def with_new_items(trained: Bundle, likeness: Likeness) -> Bundle:
    """The version as it serves `likeness.catalogue`, whose first items are its own."""
    bundle, n_new = replace(trained, catalogue=likeness.catalogue), len(likeness.catalogue.items) - len(trained.trend)
    if not n_new:
        return bundle
    trend, readable = (np.pad(each, (0, n_new)) for each in (trained.trend, trained.readable))
    return replace(bundle, model=Extended(trained, likeness), trend=trend, readable=readable)


class Extended(Model[Any]):
    """A fitted model over a longer catalogue.

    A new item scores as the weighted mean of its nearest trained items, and in a history the nearest stands for it.
    One that is like no other scores as the least popular item does, and says nothing in a history.
    """

    def __init__(self, trained: Bundle, likeness: Likeness) -> None:
        super().__init__(trained.model.settings)
        self.inner, self.n_trained, n_items = trained.model, len(trained.trend), len(likeness.catalogue.items)
        self.n_relations = len(likeness.catalogue.relations)
        new, nearest, shares = np.arange(self.n_trained, n_items), [], []
        for span in spans(len(new), SCORES_PER_BATCH // n_items):
            alike = likeness.to(sparse_matrix(np.arange(len(new[span])), new[span], (len(new[span]), n_items)))
            alike = alike[:, : self.n_trained] * trained.readable
            nearest.append(best_items(alike, NEIGHBOURS))
            shares.append(np.take_along_axis(alike, nearest[-1], 1) ** SHARPNESS)
        self.neighbours, weights = np.concatenate(nearest), np.concatenate(shares)  # [n_new, NEIGHBOURS]
        is_lonely = weights[:, 0] == 0
        self.stand_ins = np.concatenate(
            [np.arange(self.n_trained), np.where(is_lonely, NO_ITEM, self.neighbours[:, 0])]
        )
        self.neighbours[is_lonely], weights[is_lonely] = trained.trend.argmin(), 1
        self.weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)

    def score_items(self, users: Users) -> Array:
        return self._widened(self.inner.score_items(self._trained(users)))

    def graph_scores(self, users: Users) -> Array:
        return self._widened(self.inner.graph_scores(self._trained(users)))

    def score_candidates(self, users: Users, items: Array) -> Array:
        known = self._trained(users)
        return self._mean(items, lambda some: self.inner.score_candidates(known, some.reshape(len(users), -1)))

    def graph_candidates(self, users: Users, items: Array) -> Array:
        known = self._trained(users)
        return self._mean(items, lambda some: self.inner.graph_candidates(known, some.reshape(len(users), -1)))

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        known = self._trained(users)
        return self._mean(
            items, lambda some: self.inner.score_pairs(known, positions.repeat(some.shape[1]), some.ravel())
        )

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        if type(self.inner).retrieve is Model.retrieve:
            return super().retrieve(users, k, allowed)
        known, flags, k_old = self._trained(users), allowed.items, min(k, self.n_trained)
        old = Allowed(allowed.barred[:, : self.n_trained], None if flags is None else flags[: self.n_trained])
        found = self.inner.retrieve(known, k_old, old)
        wanted = np.arange(len(self.weights)) if flags is None else np.flatnonzero(flags[self.n_trained :])

        def with_new(rows: Array, new: Array) -> tuple[Array, Array]:
            """What was found for those rows, and [rows, places] new items, which count from 0."""
            items = np.where(new == NO_ITEM, NO_ITEM, new + self.n_trained)
            scores = self.score_candidates(users[rows], items.clip(self.n_trained)) if new.size else new.astype("f4")
            return np.hstack([found.items[rows], items]), np.hstack([found.scores[rows], scores])

        if len(wanted) <= FEW_NEW:
            return allowed.best_among(*with_new(np.arange(len(users)), np.tile(wanted, (len(users), 1))), k)
        is_neighbour, followers = np.zeros(self.n_trained, bool), self._followers
        is_neighbour[self.neighbours[wanted]] = True

        def shortlist(rows: Array, width: int) -> tuple[Array, Array, Array]:
            """A mean is at most its largest term, so the best new items are beside the best of their neighbours."""
            anything = Allowed(csr_array((len(rows), self.n_trained), dtype=np.float32), is_neighbour)
            best, scores = self.inner.retrieve(known[rows], min(width, self.n_trained), anything)
            new = padded(list_matrix(best, np.ones(1), self.n_trained) @ followers)[0]
            return *with_new(rows, new), scores[:, -1]

        return allowed.best_of_shortlists(shortlist, k)

    @cached_property
    def _followers(self) -> csr_array:
        """[n_trained, n_new]: the new items that each is a neighbour of."""
        return list_matrix(self.neighbours, self.weights, self.n_trained).T.tocsr()

    def relation_weights(self, user: Users) -> Array | None:
        weights = self.inner.relation_weights(self._trained(user))
        return None if weights is None else np.pad(weights, (0, self.n_relations - len(weights)))

    def fit(self, data: TrainingData, run: Run) -> None:
        raise KgrecError("A served model cannot be fitted. Retrain with `kgrec run`.")

    def state(self) -> State:
        return self.inner.state()

    def restore(self, state: State, graph: Graph) -> None:
        self.inner.restore(state, graph)

    def _trained(self, users: Users) -> Users:
        events = replace(users.events, items=self.stand_ins[users.events.items].astype(np.int32))
        return Users(users.rows, events.where(events.items != NO_ITEM), users.moments, self.n_trained)

    def _widened(self, scores: Array) -> Array:
        return np.hstack([scores, (scores[:, self.neighbours] * self.weights).sum(-1)])

    def _mean(self, items: Array, score: Callable[[Array], Array]) -> Array:
        """`score` is given an array with one more axis than `items`: the trained items that each is scored as."""
        is_new, places = items[..., None] >= self.n_trained, np.maximum(items - self.n_trained, 0)
        if not is_new.any():
            return score(items[..., None]).reshape(items.shape)
        asked = np.where(is_new, self.neighbours[places], items[..., None])
        scores = score(asked).reshape(asked.shape)
        return np.where(is_new[..., 0], (scores * self.weights[places]).sum(-1), scores[..., 0])
