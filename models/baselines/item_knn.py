"""Item-based collaborative filtering: items that the same people rate are alike."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, sparse_from_state, sparse_to_state
from kgrec.models.contract import Model, Run, pairs_as_candidates
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.queries import Allowed, Lists, Prior
from kgrec.models.graph import Graph
from kgrec.models.numerics.neighbours import Neighbours, rating_neighbours
from kgrec.models.numerics.products import product_at
from kgrec.models.numerics.topk import FEW_SCORES
from kgrec.models.settings import Between, StrictSettings


class ItemKnnSettings(StrictSettings):
    neighbours: int = Field(default=100, ge=1, le=2000)
    """Neighbours kept for each item (k)."""
    shrinkage: float = Field(default=30.0, ge=0)
    """Beta in n / (n + beta), which distrusts a similarity from few co-raters. 0 is the plain cosine."""
    min_similarity: float = Field(default=0.0, ge=0, lt=1)
    """Only items whose shrunk cosine is over this are collaborative neighbours."""
    compare: Literal["likes", "ratings"] = "likes"
    """What the cosine compares: positives as ones, or rating values with the low ones included."""
    popularity: float = Field(default=1.0, ge=0, le=1e6)
    """The most popular item's head start, in average neighbours. It orders the items that no list reaches."""


def shares(users: Users) -> csr_array:
    """[batch, n_items]: each of a user's n items counts 1 / sqrt(n), so that users are comparable."""
    sizes = np.diff(users.history.indptr)
    scales = np.repeat(1 / np.sqrt(np.maximum(sizes, 1), dtype=np.float32), sizes)
    return csr_array((scales, users.history.indices, users.history.indptr), users.history.shape)


def reach_at(users: Users, weights: csr_array, items: Array) -> Array:
    """`shares(users) @ weights` at [batch, places] items."""
    if len(users) * users.n_items <= FEW_SCORES:
        return np.take_along_axis((shares(users) @ weights).toarray(), items, 1)
    return product_at(shares(users), weights, items)


class NeighbourScorer:
    """score(u, .) = prior + shares(u) @ weights."""

    def __init__(self, weights: csr_array, prior: Array) -> None:
        self.weights = weights  # [n_items, n_items], at most k entries in a row
        self.prior = Prior(prior)

    @classmethod
    def with_popularity(cls, weights: csr_array, counts: Array, popularity: float) -> "NeighbourScorer":
        logs = np.log1p(counts)
        unit = weights.data.mean(dtype=np.float64) if weights.nnz else 1.0
        return cls(weights, (popularity * unit * logs / (logs.max() or 1)).astype(np.float32))

    def score_items(self, users: Users) -> Array:
        scores: Array = (shares(users) @ self.weights).toarray()
        scores += self.prior.scores
        return scores

    def score_candidates(self, users: Users, items: Array) -> Array:
        return reach_at(users, self.weights, items) + self.prior.scores[items]

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return pairs_as_candidates(self.score_candidates, users, positions, items)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        return allowed.best_of_sum(self.prior, k, shares(users), self.weights)

    def state(self) -> State:
        return {**sparse_to_state("weights", self.weights), "prior": self.prior.scores}

    @classmethod
    def from_state(cls, state: State) -> "NeighbourScorer":
        return cls(sparse_from_state("weights", state), state["prior"])


def collaborative_neighbours(data: TrainingData, settings: ItemKnnSettings) -> Neighbours:
    ratings = data.positives if settings.compare == "likes" else data.ratings
    return rating_neighbours(ratings, settings.neighbours, settings.shrinkage, settings.min_similarity)


class ItemKnn(Model[ItemKnnSettings]):
    """sim(i, j) = cos(i, j) n / (n + beta) for n co-raters (Sarwar et al., WWW 2001; Koren, KDD 2008).

    score(u, j) grows with the sum of sim(i, j) over u's items i that have j among their k neighbours.
    """

    name = "item-knn"
    Settings = ItemKnnSettings
    uses_graph = False
    search_space = {
        "neighbours": Between(20, 500, log=True),
        "shrinkage": Between(0.5, 1000.0, log=True),
        "compare": ("likes", "ratings"),
        "popularity": Between(0.05, 30.0, log=True),
    }

    scorer: NeighbourScorer

    def fit(self, data: TrainingData, run: Run) -> None:
        weights = collaborative_neighbours(data, self.settings).matrix()
        self.scorer = NeighbourScorer.with_popularity(weights, data.item_counts, self.settings.popularity)

    def score_items(self, users: Users) -> Array:
        return self.scorer.score_items(users)

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return self.scorer.score_pairs(users, positions, items)

    def score_candidates(self, users: Users, items: Array) -> Array:
        return self.scorer.score_candidates(users, items)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        return self.scorer.retrieve(users, k, allowed)

    def state(self) -> State:
        return self.scorer.state()

    def restore(self, state: State, graph: Graph) -> None:
        self.scorer = NeighbourScorer.from_state(state)
