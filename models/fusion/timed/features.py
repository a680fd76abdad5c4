"""The network's inputs for a batch of queries. None reads anything that lies after its query's moment."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.data import Allowed, Users
from kgrec.models.data.interactions import DAY
from kgrec.models.fusion.nominees import nominees
from kgrec.models.fusion.spreads import Spread
from kgrec.models.fusion.timed.habits import CONTEXT, OWN, context_features, own_features
from kgrec.models.fusion.timed.history import VIEWS, Occasions
from kgrec.models.fusion.timed.signals import CONTENTS, ITEM_STATISTICS, WEIGHTS, TimedSignals
from kgrec.models.fusion.timed.trends import TRENDS
from kgrec.models.numerics.index import VectorIndex
from kgrec.models.system.caching import shared_property

SPREADS = dict.fromkeys(WEIGHTS, 1e-3) | dict.fromkeys(CONTENTS, 0.05)
"""Scores that a history spreads over the catalogue. They span decades, so they pass through asinh(x / this unit)."""
LIKENESSES = {"taste": "taste", "to": "from", "facts to": "facts from"}
"""The inner product of an item's vector in the first table with the history's mean vector in the second."""
GROUPS = (
    [f"{name} {view}" for name in SPREADS for view in VIEWS],
    [f"{name} {view}" for name in LIKENESSES for view in VIEWS],
    [f"trend {multiple:g}" for multiple in TRENDS],
    [f"own {name}" for name in OWN],
    [f"item {name}" for name in ITEM_STATISTICS],
)
N_DENSE = sum(map(len, GROUPS))
"""The first features, whose weighted sum is cheap for the whole catalogue."""
FEATURES = (
    *(name for group in GROUPS for name in group),
    "item age",
    "price gap",
    *(f"user {name}" for name in CONTEXT),
)
GRAPH_FEATURES = tuple(name for name in FEATURES if name.startswith("facts"))


class Features:
    def __init__(self, signals: TimedSignals, users: Users) -> None:
        self.signals, self.users = signals, users
        occasions = Occasions(users.events, users.n_items, signals.singly)
        self.views = occasions.views(signals.strengths(users.events))
        """[batch * len(VIEWS), n_items]: each query's views, one after another."""
        self.own = own_features(signals, users, occasions)
        self.context = context_features(signals, users, occasions, self.views)
        self.profiles = {
            name: self._by_view(self.views @ signals.tables[source]) for name, source in LIKENESSES.items()
        }
        self.spreads = {name: Spread(signals.sources[name], self.views) for name in SPREADS}

    def at(self, items: Array) -> Array:
        """[batch, places, len(FEATURES)] for `items` [batch, places], whose padding gets those of item 0."""
        items = np.maximum(items, 0)
        signals, users, rows = self.signals, self.users, np.arange(len(items))[:, None]
        by_view = items.repeat(len(VIEWS), 0)
        spreads = [
            self._by_view(np.arcsinh(self.spreads[name].at(by_view) / np.float32(unit))).mT
            for name, unit in SPREADS.items()
        ]
        likenesses = [signals.tables[name].take(items, 0) @ profile.mT for name, profile in self.profiles.items()]

        keys = np.append(entry_rows(users.history) * users.n_items + users.history.indices, -1)
        wanted = rows * users.n_items + items
        places = np.searchsorted(keys[:-1], wanted)
        own = np.vstack([self.own, np.zeros(len(OWN), np.float32)])[np.where(keys[places] == wanted, places, -1)]

        statistics = signals.items.take(items, 0)
        ages = np.log1p(np.maximum(users.moments[:, None] - signals.first_likes[items], 0) / DAY)
        gaps = np.abs(statistics[..., ITEM_STATISTICS.index("price")] - self.context[:, None, CONTEXT.index("spend")])
        context = np.broadcast_to(self.context[:, None], (*items.shape, len(CONTEXT)))
        columns = [*spreads, *likenesses, signals.trends.at(users.moments, items), own, statistics, ages, gaps, context]
        return np.concatenate([np.atleast_3d(column) for column in columns], 2, dtype=np.float32)

    def _by_view(self, rows: Array) -> Array:
        return rows.reshape(len(self.users), len(VIEWS), rows.shape[1])


class LinearScore:
    """A weighted sum of the first `N_DENSE` features. Keep it, since it works out once what all queries share."""

    def __init__(self, signals: TimedSignals, weights: Array) -> None:
        self.signals, self.weights = signals, weights
        spreads, likenesses, self.of_trends, self.of_own, of_items, _ = np.split(
            weights, np.cumsum([*map(len, GROUPS)])
        )
        self.of_spreads = dict(zip(SPREADS, spreads.reshape(-1, len(VIEWS)), strict=True))
        pairs = zip(LIKENESSES, likenesses.reshape(-1, len(VIEWS)), strict=True)
        self.of_likenesses = {name: by_view for name, by_view in pairs if by_view.any()}
        self.of_items = signals.items @ of_items

    def whole(self, features: Features) -> Array:
        """[batch, n_items]"""
        users, history = features.users, features.users.history
        scores = self._queries(features)[:, :-1] @ self._index.vectors[:, :-1].T
        scores += self.signals.trends.weighted(users.moments, self.of_trends) + self.of_items
        for name, by_view in self.of_spreads.items():
            if by_view.any():
                features.spreads[name].add_squashed(scores, SPREADS[name], by_view)
        scores[entry_rows(history), history.indices] += features.own @ self.of_own
        return scores

    def nominees(self, features: Features, allowed: Allowed, k: int, others: Sequence[Array] = ()) -> Array:
        """[batch, places]: the candidates of a large catalogue."""
        views = features.views
        mixed = csr_array((views.data, views.indices, views.indptr[:: len(VIEWS)]), features.users.history.shape)
        spreads = [Spread(source, mixed) for source in self.signals.sources.values()]
        return nominees(allowed, k, self._index, self._queries(features), spreads, mixed, others)

    def _queries(self, features: Features) -> Array:
        parts = [by_view @ features.profiles[name] for name, by_view in self.of_likenesses.items()]
        return np.hstack([*parts, np.ones((len(features.users), 1), np.float32)])

    @shared_property
    def _index(self) -> VectorIndex:
        """Over the tables of the likenesses, and in the last column what an item scores for anyone today."""
        tables = [self.signals.tables[name] for name in self.of_likenesses]
        sizes = [np.abs(by_view).sum() for by_view in self.of_likenesses.values()]
        typical = [
            np.full(each.shape[1], size / each.shape[1] ** 0.5) for each, size in zip(tables, sizes, strict=True)
        ]
        prior = self.signals.trends.latest @ self.of_trends + self.of_items
        return VectorIndex(np.column_stack([*tables, prior]), np.concatenate([*typical, [1]])[None])
