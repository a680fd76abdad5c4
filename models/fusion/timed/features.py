"""The network's inputs for a batch of queries. None reads anything that lies after its query's moment."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows, transposed
from kgrec.models.data import Users
from kgrec.models.data.interactions import DAY
from kgrec.models.fusion.facts import SPARSE_COST
from kgrec.models.fusion.timed.habits import CONTEXT, OWN, context_features, own_features
from kgrec.models.fusion.timed.history import VIEWS, Occasions
from kgrec.models.fusion.timed.signals import CONTENTS, ITEM_STATISTICS, WEIGHTS, TimedSignals

SPREADS = dict.fromkeys(WEIGHTS, 1e-3) | dict.fromkeys(CONTENTS, 0.05)
"""Scores that a history spreads over the catalogue. They span decades, so they pass through asinh(x / this unit)."""
LIKENESSES = {"taste": "taste", "to": "from", "facts to": "facts from"}
"""The inner product of an item's vector in the first table with the history's mean vector in the second."""
TRENDS = (1 / 8, 1, 8)
"""Half-lives, as multiples of the one that suits the data."""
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

    def at(self, items: Array) -> Array:
        """[batch, places, len(FEATURES)] for `items` [batch, places]."""
        signals, users, rows = self.signals, self.users, np.arange(len(items))[:, None]
        spreads = [np.arcsinh(self._spreads[name][rows, :, items] / np.float32(unit)) for name, unit in SPREADS.items()]
        likenesses = [signals.tables[name][items] @ profile.mT for name, profile in self.profiles.items()]
        trends, moments = self._trends

        keys = np.append(entry_rows(users.history) * users.n_items + users.history.indices, -1)
        wanted = rows * users.n_items + items
        places = np.searchsorted(keys[:-1], wanted)
        own = np.vstack([self.own, np.zeros(len(OWN), np.float32)])[np.where(keys[places] == wanted, places, -1)]

        statistics = signals.items[items]
        ages = np.log1p(np.maximum(users.moments[:, None] - signals.first_likes[items], 0) / DAY)
        gaps = np.abs(statistics[..., ITEM_STATISTICS.index("price")] - self.context[:, None, CONTEXT.index("spend")])
        context = np.broadcast_to(self.context[:, None], (*items.shape, len(CONTEXT)))
        columns = [*spreads, *likenesses, *trends[:, moments[:, None], items], own, statistics, ages, gaps, context]
        return np.concatenate([np.atleast_3d(column) for column in columns], 2, dtype=np.float32)

    def linear_scores(self, weights: Array) -> Array:
        """[batch, n_items]: `at(every item) @ weights`, for weights that are 0 past `N_DENSE`."""
        signals, history, (trends, moments) = self.signals, self.users.history, self._trends
        of_spreads, of_likenesses, of_trends, of_own, of_items, _ = np.split(weights, np.cumsum(list(map(len, GROUPS))))
        scores = (np.tensordot(of_trends, trends, 1) + signals.items @ of_items)[moments]
        for (name, profile), by_view in zip(self.profiles.items(), of_likenesses.reshape(-1, len(VIEWS)), strict=True):
            if by_view.any():
                scores += (by_view @ profile) @ signals.tables[name].T
        for (name, unit), by_view in zip(SPREADS.items(), of_spreads.reshape(-1, len(VIEWS)), strict=True):
            if name in WEIGHTS or signals.contents[name].nnz:
                for view in np.flatnonzero(by_view):
                    work = self._spreads[name][:, view] / np.float32(unit)
                    scores += np.multiply(np.arcsinh(work, out=work), by_view[view], out=work)
        scores[entry_rows(history), history.indices] += self.own @ of_own
        return scores

    @cached_property
    def _spreads(self) -> dict[str, Array]:
        """[batch, len(VIEWS), n_items] each."""
        spreads = {name: weights.scores(self.views) for name, weights in self.signals.weights.items()}
        spreads |= {name: self._cosines(name, self.views @ each) for name, each in self.signals.contents.items()}
        return {name: self._by_view(spread) for name, spread in spreads.items()}

    def _cosines(self, name: str, profiles: csr_array) -> Array:
        vectors, by_feature = self.signals.contents[name], self.signals.items_by_content[name]
        if SPARSE_COST * np.diff(by_feature.indptr)[profiles.indices].sum() <= vectors.nnz * profiles.shape[0]:
            return (profiles @ by_feature).toarray()
        return transposed(vectors @ profiles.T.toarray("C"))

    @cached_property
    def _trends(self) -> tuple[Array, Array]:
        """[len(TRENDS), distinct moments, n_items] logs of the items' shares of the likes, and each query's moment."""
        timeline, tables = self.signals.timeline, []
        for multiple in TRENDS:
            counts, rows = timeline.counts_before(self.users.moments, multiple * self.signals.half_life)
            tables.append(np.log(counts * (self.users.n_items / (counts.sum(1, keepdims=True) + 1)) + np.float32(0.05)))
        return np.stack(tables), rows

    def _by_view(self, rows: Array) -> Array:
        return rows.reshape(len(self.users), len(VIEWS), rows.shape[1])
