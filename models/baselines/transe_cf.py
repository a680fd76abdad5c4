"""TransE-CF: item-based collaborative filtering whose lists end in the graph's semantic neighbours."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, entry_rows, sparse_from_state, sparse_to_state
from kgrec.models.baselines.item_knn import (
    ItemKnn,
    ItemKnnSettings,
    NeighbourScorer,
    collaborative_neighbours,
    reach,
)
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.embeddings.settings import MAX_DIM, PAPER_TRAINING, EmbeddingSettings, EmbeddingTraining
from kgrec.models.graph import Graph
from kgrec.models.numerics.neighbours import list_matrix, vector_neighbours
from kgrec.models.numerics.topk import NO_ITEM, best_items
from kgrec.models.settings import Between

Share = Annotated[int, Field(ge=0, le=1_000_000)]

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
            lists, is_semantic = fuse_lists(by_ratings.items, by_graph.items, settings.ratio)
            by_rank = settings.half_weight_rank / (settings.half_weight_rank + np.arange(lists.shape[1]))
            weights, self.semantic = (list_matrix(lists, w, n_items) for w in (by_rank, by_rank * is_semantic))
        self.scorer = NeighbourScorer.with_popularity(weights, data.item_counts, settings.popularity)

    def score_items(self, users: Users) -> Array:
        if self.settings.fuse == "user-list":
            return self._list_scores(users, semantic_only=False)
        return self.scorer.score_items(users)

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        if self.settings.fuse == "user-list":
            return super().score_pairs(users, positions, items)
        return self.scorer.score_pairs(users, positions, items)

    def graph_scores(self, users: Users) -> Array:
        if self.settings.fuse == "user-list":
            return self._list_scores(users, semantic_only=True)
        return reach(users, self.semantic).toarray()

    def _list_scores(self, users: Users, semantic_only: bool) -> Array:
        """k down to 1 along each user's fused list, and 0 off it."""

        def listed(scores: Array) -> Array:
            scores[entry_rows(users.history), users.history.indices] = 0
            return best_items(np.where(scores > 0, scores, -np.inf), self.settings.neighbours)

        by_ratings, by_graph = self.scorer.score_items(users), reach(users, self.semantic).toarray()
        lists, is_semantic = fuse_lists(listed(by_ratings), listed(by_graph), self.settings.ratio)
        by_place = np.arange(lists.shape[1], 0, -1) * (is_semantic if semantic_only else 1)
        return list_matrix(lists, by_place, by_ratings.shape[1]).toarray()

    def state(self) -> State:
        return {**self.scorer.state(), **sparse_to_state("semantic", self.semantic)}

    def restore(self, state: State, graph: Graph) -> None:
        self.scorer = NeighbourScorer.from_state(state)
        self.semantic = sparse_from_state("semantic", state)
