"""Fitting the signals to one set of ratings. Each has a closed form, so this is quick enough to repeat per fold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from kgrec.models.arrays import Array, unit_rows
from kgrec.models.embeddings.settings import Embeddings
from kgrec.models.fusion.facts import GraphFeatures
from kgrec.models.fusion.nominees import affordable_rank
from kgrec.models.fusion.scaling import averaging, growing_penalty, pattern, row_sizes, scaled
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.signals import ITEM_SIGNALS, Signals
from kgrec.models.graph import Graph
from kgrec.models.numerics.least_squares import item_factors
from kgrec.models.numerics.regression import item_regression
from kgrec.models.numerics.spectrum import leading_directions
from kgrec.models.numerics.weights import ItemWeights, entries_per_row, strongest_of_product

USER_DAMPING = 0.2
REGRESSION_SHARE = 0.75
"""Of the room for weights. The walk takes the rest."""


@dataclass(frozen=True, eq=False)
class SignalFitter:
    """What all folds share."""

    settings: FusionSettings
    regularisation: float
    graph: Graph
    embeddings: Embeddings | None
    seed: int

    @cached_property
    def facts(self) -> GraphFeatures:
        return GraphFeatures.of(self.graph)

    def fit(self, positives: csr_array, ratings: csr_array) -> Signals:
        counts = positives.sum(0)
        random = np.random.default_rng(self.seed)
        tables = {
            **self._joint_tables(pattern(ratings), random),
            **self._taste_tables(positives, counts, random),
            "embedding": self.embedding_table,
        }
        items = self._rating_statistics(positives, ratings, counts) | self._graph_statistics(counts)
        columns = np.stack([items[name] for name in ITEM_SIGNALS], 1).astype(np.float32)
        return Signals(self._regression(positives, counts), self._walk(positives, counts), self.facts, tables, columns)

    @property
    def rank(self) -> int:
        return affordable_rank(self.settings.rank, self.graph.n_items)

    def _regression(self, positives: csr_array, counts: Array) -> ItemWeights:
        """EASE, with each feature as one more user who likes the items that have it. Busy users count for less."""
        by_user = scaled(positives, rows=row_sizes(positives) ** -USER_DAMPING)
        by_user *= np.sqrt(by_user.nnz / max(by_user.power(2).sum(), 1), dtype=np.float32)
        features = self.facts.vectors.T.tocsr() * np.float32(self.settings.graph_weight**0.5)
        features.eliminate_zeros()
        regression = item_regression(vstack([by_user, features], format="csr"), self.settings.memory_mb, rough=True)
        return regression.solve(
            growing_penalty(self.regularisation, counts), self.settings.weights_mb * REGRESSION_SHARE
        )

    def _walk(self, positives: csr_array, counts: Array) -> ItemWeights:
        """From an item to one of its fans, and on to one of their items."""
        to_fans, to_items = scaled(positives, columns=1 / (counts + 1)).T.tocsr(), averaging(positives)
        k = entries_per_row(len(counts), self.settings.weights_mb * (1 - REGRESSION_SHARE))
        return ItemWeights(np.arange(len(counts)), strongest_of_product(to_fans, to_items, k))

    def _joint_tables(self, rated: csr_array, random: np.random.Generator) -> dict[str, Array]:
        """Low-pass filters of one normalised graph, in which items meet through raters and through features."""
        features = scaled(self.facts.vectors, columns=self.facts.frequencies**-0.5).T
        links = vstack([scaled(rated, rows=row_sizes(rated) ** -0.5), features], format="csr")
        degrees = links.T @ links.sum(1) + 3  # The constant keeps tiny islands from taking the top directions.
        vectors, strengths = leading_directions(scaled(links, columns=degrees**-0.5), self.rank, random)
        # The first direction is only popularity.
        broad = slice(1, self.rank // 4)
        return {
            "broad": unit_rows(vectors[:, broad] * strengths[broad] ** 2),
            "fine": unit_rows(vectors[:, 1:] * strengths[1:]),
        }

    def _taste_tables(self, positives: csr_array, counts: Array, random: np.random.Generator) -> dict[str, Array]:
        """Each item's place among tastes, from its fans; the place that its features imply; and its factors."""
        damped = scaled(positives, rows=row_sizes(positives) ** -0.25, columns=(counts + 1) ** -0.25)
        vectors, strengths = leading_directions(damped, self.rank * 3 // 8, random)
        taste = unit_rows(vectors[:, 1:] * strengths[1:] ** 0.5) * (counts / (counts + 2))[:, None]
        of_features = scaled(self.facts.table, columns=1 / self.facts.frequencies).T @ taste
        start = (vectors * (counts + 1)[:, None] ** 0.25)[:, : self.rank // 4]
        factors = item_factors(positives, start, random)
        return {"taste": taste, "implied": unit_rows(self.facts.vectors @ of_features), "factors": factors}

    @cached_property
    def embedding_table(self) -> Array:
        """The items' vectors along their principal axes, which are fewer and so quicker to score."""
        if self.embeddings is None:
            return np.zeros((self.graph.n_items, 0), np.float32)
        vectors = self.embeddings.nodes[: self.graph.n_items]
        known = vectors.any(1, keepdims=True)
        centred = (vectors - vectors.sum(0) / max(known.sum(), 1)) * known
        return unit_rows(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -self.rank // 4 :])

    def _rating_statistics(self, positives: csr_array, ratings: csr_array, counts: Array) -> dict[str, Array]:
        popularity, activity = np.log1p(counts), np.log(row_sizes(positives))
        times_rated = np.bincount(ratings.indices, minlength=len(counts))
        # Ranks put stars and play counts on one scale, centred on 0.
        _, places, sizes = np.unique(ratings.data, return_inverse=True, return_counts=True)
        ranks = ((np.cumsum(sizes) - sizes / 2) / ratings.nnz - 0.5)[places]
        shares = averaging(positives)
        others_popularity = positives.T @ (shares @ popularity) - popularity * shares.sum(0)
        return {
            "popularity": popularity,
            "never_liked": counts == 0,
            "times_rated": np.log1p(times_rated),
            "mean_rating": np.bincount(ratings.indices, ranks, len(counts)) / (times_rated + 2),
            "fans_activity": (positives.T @ activity + activity.mean()) / (counts + 1),
            "fans_mainstream": (others_popularity + popularity.mean()) / (counts + 1),
        }

    def _graph_statistics(self, counts: Array) -> dict[str, Array]:
        degrees = np.bincount(self.graph.triples[:, ::2].ravel(), minlength=self.graph.n_nodes)
        close, wide = self.facts.neighbour_means(np.log1p(counts))
        return {
            "features": np.log1p(np.diff(self.facts.table.indptr)),
            "degree": np.log1p(degrees[: len(counts)]),
            "close_neighbours_popularity": close,
            "neighbours_popularity": wide,
        }
