"""TransE-CF: item-based collaborative filtering whose lists end in the graph's semantic neighbours."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator
from scipy.sparse import csr_array, vstack

from kgrec.models.arrays import Array, State, spans, sparse_from_state, sparse_to_state
from kgrec.models.baselines.item_knn import (
    ItemKnn,
    ItemKnnSettings,
    NeighbourScorer,
    collaborative_neighbours,
    reach_at,
    shares,
)
from kgrec.models.contract import Model, Run, pairs_as_candidates
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.queries import Allowed, Lists, Prior
from kgrec.models.embeddings.settings import MAX_DIM, PAPER_TRAINING, EmbeddingSettings, EmbeddingTraining
from kgrec.models.graph import Graph
from kgrec.models.numerics.neighbours import list_matrix, vector_neighbours
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.settings import Between

Share = Annotated[int, Field(ge=0, le=1_000_000)]
ITEMS_PER_PASS = 8192

PAPER_SETTINGS: dict[str, Any] = {
    "neighbours": 100,
    "ratio": [5, 5],
    "dim": 200,
    "compare": "ratings",
    "popularity": 0.0,
    "embedding": PAPER_TRAINING,
}


class TranseCfSettings(ItemKnnSettings):
    ratio: tuple[Share, Share] = (5, 5)
    """[p, q], collaborative to semantic: the last ceil(k q / (p + q)) places go to semantic neighbours."""
    fuse: Literal["neighbours", "user-list"] = "neighbours"
    """Whose last places are replaced: each item's neighbours', or, as printed, those of the user's list of k."""
    half_weight_rank: float = Field(default=10.0, gt=0)
    """A fused neighbour at rank r, from 0, weighs h / (h + r) for this h."""
    dim: int = Field(default=200, ge=1, le=MAX_DIM)
    """Length of the TransE vectors."""
    embedding: EmbeddingTraining = EmbeddingTraining()
    """How those vectors are trained."""

    @field_validator("ratio")
    @classmethod
    def _has_a_share(cls, ratio: tuple[int, int]) -> tuple[int, int]:
        if not any(ratio):
            raise ValueError("both shares are 0. Write [10, 0] for ratings alone, or [0, 10] for the graph alone.")
        return ratio


def fuse_lists(collaborative: Array, semantic: Array, ratio: tuple[int, int]) -> tuple[Array, Array]:
    """The paper's Algorithm 1 on [n, k] padded lists: the fused lists, and which places are semantic.

    A place for which there is no semantic neighbour keeps its item, unless the collaborative share is 0.
    """
    k = collaborative.shape[1]
    first = k * ratio[0] // sum(ratio)  # k - ceil(k q / (p + q))
    is_new = (semantic != NO_ITEM) & ~_is_in_row(semantic, collaborative[:, :first])
    places = first + np.cumsum(is_new, 1, dtype=np.int32) - 1
    is_taken = is_new & (places < k)
    brought = np.full_like(collaborative, NO_ITEM)
    brought[np.nonzero(is_taken)[0], places[is_taken]] = semantic[is_taken]
    stays = (brought == NO_ITEM) & ~_is_in_row(collaborative, brought) & (ratio[0] > 0)
    return np.where(stays, collaborative, brought), brought != NO_ITEM


def _is_in_row(lists: Array, others: Array) -> Array:
    """Whether each entry of `lists` is in the same row of `others`."""
    if not others.size:
        return np.zeros(lists.shape, bool)
    offsets = np.arange(len(lists), dtype=np.int64)[:, None] << 32
    keys, wanted = (np.sort(others, 1) + offsets).ravel(), lists + offsets
    return keys[np.searchsorted(keys, wanted).clip(max=len(keys) - 1)] == wanted


def _stored_at(matrix: csr_array, columns: Array) -> Array:
    return matrix[np.arange(len(columns))[:, None], columns].toarray()


class TranseCf(Model[TranseCfSettings]):
    """Mu and Zeng (2018, retracted), after Wu, Chen, Liu and He (Computer Engineering 44(2), 2018).

    Each item has k neighbours by shrunk cosine, and k by 1 / (1 + distance of TransE vectors). The last places
    of the first list go to the best of the second. score(u, j) sums j's rank weights in the lists of u's items.
    """

    name = "transe-cf"
    Settings = TranseCfSettings
    search_space = {
        **ItemKnn.search_space,
        "ratio": tuple((10 - q, q) for q in range(1, 10)),
        "half_weight_rank": Between(2.0, 100.0, log=True),
    }

    scorer: NeighbourScorer
    """Over the fused lists. For `fuse = "user-list"`, over the collaborative similarities."""
    semantic: csr_array
    """[n_items, n_items]: the graph's part of the scorer's weights. For "user-list", the semantic similarities."""

    def wanted_embedding(self) -> EmbeddingSettings | None:
        if not self.settings.ratio[1]:
            return None
        return EmbeddingSettings(dim=self.settings.dim, **self.settings.embedding.model_dump())

    def fit(self, data: TrainingData, run: Run) -> None:
        settings, n_items = self.settings, data.n_items
        vectors = np.zeros((n_items, 1), np.float32)
        if self.wanted_embedding() is not None:
            assert run.embeddings is not None, "the run lacks the embedding that the model asked for"
            vectors = run.embeddings.nodes[:n_items]
        by_ratings = collaborative_neighbours(data, settings)
        by_graph = vector_neighbours(vectors, settings.neighbours, data.graph.editions)
        if settings.fuse == "user-list":
            weights, self.semantic = by_ratings.matrix(), by_graph.matrix()
        else:
            by_rank = settings.half_weight_rank / (settings.half_weight_rank + np.arange(by_ratings.items.shape[1]))

            def fused(span: slice) -> list[csr_array]:
                lists, is_semantic = fuse_lists(by_ratings.items[span], by_graph.items[span], settings.ratio)
                return [list_matrix(lists, each, n_items) for each in (by_rank, by_rank * is_semantic)]

            blocks = in_threads(fused, spans(n_items, ITEMS_PER_PASS))
            weights, self.semantic = (vstack(each, format="csr") for each in zip(*blocks, strict=True))
        self.scorer = NeighbourScorer.with_popularity(weights, data.item_counts, settings.popularity)

    def reduce_to_twin(self) -> None:
        del self.scorer, self.semantic

    def score_items(self, users: Users) -> Array:
        if self.settings.fuse == "user-list":
            return self._list_scores(users).toarray()
        return self.scorer.score_items(users)

    def score_candidates(self, users: Users, items: Array) -> Array:
        if self.settings.fuse == "user-list":
            return _stored_at(self._list_scores(users), items)
        return self.scorer.score_candidates(users, items)

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return pairs_as_candidates(self.score_candidates, users, positions, items)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        if self.settings.fuse == "user-list":
            return allowed.best_of_sum(Prior.flat(users.n_items), k, self._list_scores(users))
        return self.scorer.retrieve(users, k, allowed)

    def graph_scores(self, users: Users) -> Array:
        if self.settings.fuse == "user-list":
            return self._list_scores(users, semantic_only=True).toarray()
        return (shares(users) @ self.semantic).toarray()

    def graph_candidates(self, users: Users, items: Array) -> Array:
        if self.settings.fuse == "user-list":
            return _stored_at(self._list_scores(users, semantic_only=True), items)
        return reach_at(users, self.semantic, items)

    def _list_scores(self, users: Users, semantic_only: bool = False) -> csr_array:
        """[batch, n_items]: k down to 1 along each user's fused list."""

        def listed(prior: Prior, weights: csr_array) -> Array:
            items, scores = Allowed(users.history).best_of_sum(prior, self.settings.neighbours, shares(users), weights)
            return np.where(scores > 0, items, NO_ITEM)

        both = listed(self.scorer.prior, self.scorer.weights), listed(Prior.flat(users.n_items), self.semantic)
        lists, is_semantic = fuse_lists(*both, self.settings.ratio)
        by_place = np.arange(lists.shape[1], 0, -1) * (is_semantic if semantic_only else 1)
        return list_matrix(lists, by_place, users.n_items)

    def state(self) -> State:
        return {**self.scorer.state(), **sparse_to_state("semantic", self.semantic)}

    def restore(self, state: State, graph: Graph) -> None:
        self.scorer = NeighbourScorer.from_state(state)
        self.semantic = sparse_from_state("semantic", state)
