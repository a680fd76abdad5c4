"""Personalised entity recommendation: a weighted sum of one low-rank model per meta-path."""

from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import normalize

from kgrec.models.arrays import Array
from kgrec.models.baselines.layers.baseline import (
    AS_PUBLISHED,
    COMMON_SPACE,
    Baseline,
    FactoredGraphNetwork,
    GraphBaselineSettings,
)
from kgrec.models.baselines.layers.meta_paths import diffusion_factors, find_meta_paths
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.graph import Graph
from kgrec.models.training.batches import Batch
from kgrec.models.training.network import UserFactors
from kgrec.models.training.tensors import indices, sparse_product

PAPER_SETTINGS: dict[str, Any] = AS_PUBLISHED | {
    "inverse_edges": False,
    "leave_target_out": False,
    "loss": "bpr",
    "dim": 20,
}


class PerSettings(GraphBaselineSettings):
    paths: int = Field(6, ge=0, le=64)
    """The most meta-paths to take from the graph. The path item-user-item is always used."""
    clusters: int = Field(10, ge=1, le=1000)
    """Groups of users, each with its own weights for the paths."""
    leave_target_out: bool = True
    """In training, hide a row's item from the user's history, as it is hidden in use."""
    l2: NonNegativeFloat = 1e-5
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""


def cluster_centres(directions: Tensor, n_clusters: int, random: np.random.Generator) -> Tensor:
    """[n_clusters, dim] of unit length, by k-means. A cluster that ends up empty is all zeros."""
    from scipy.cluster.vq import kmeans  # Scoring never pays for this import.

    found, _ = kmeans(directions.numpy(force=True), min(n_clusters, len(directions)), iter=1, thresh=1e-3, seed=random)
    return normalize(directions.new_tensor(np.pad(found, ((0, n_clusters - len(found)), (0, 0)))))


class PerNetwork(FactoredGraphNetwork):
    history_factors: Tensor  # [n_items, paths * dim]: a user's factors are the mean over their items
    item_factors: Tensor  # [n_items, paths * dim]. The first path is item-user-item.
    centres: Tensor  # [clusters, dim]

    def __init__(self, settings: PerSettings) -> None:
        super().__init__()
        self.settings = settings
        self.common_weights = nn.Parameter(torch.zeros(1 + settings.paths))
        self.cluster_weights = nn.Parameter(torch.zeros(settings.clusters, 1 + settings.paths))
        self.intercept = nn.Parameter(torch.zeros(1))
        for name in ("history_factors", "item_factors", "centres"):
            self.register_buffer(name, torch.empty(0))

    def prepare(self, data: TrainingData, run: Run) -> None:
        settings, random = self.settings, np.random.default_rng(run.seed)
        self.positives = data.positives
        paths = find_meta_paths(data.graph, settings.inverse_edges, data.item_counts, settings.paths)
        all_walks = [data.positives.T.tocsr(), *(path.walks for path in paths)]
        factors = [diffusion_factors(data.positives, walks, settings.dim, random) for walks in all_walks]
        self.history_factors, self.item_factors = (
            torch.from_numpy(np.hstack(side)).to(self.intercept) for side in zip(*factors, strict=True)
        )
        tastes = sparse_product(data.positives, self.history_factors[:, : settings.dim].contiguous())
        self.centres = cluster_centres(normalize(tastes), settings.clusters, random)

    def _user_vectors(self, sums: Tensor, lengths: Tensor) -> Tensor:
        """[batch, paths * dim]: each path's factors, times the user's weight for that path."""
        factors = (sums / lengths.clamp(min=1)[:, None]).unflatten(1, (-1, self.settings.dim))
        weights = self.common_weights + normalize(factors[:, 0]) @ self.centres.T @ self.cluster_weights
        return (factors * weights[:, : factors.shape[1], None]).flatten(1)

    def _totals(self, history: csr_array) -> tuple[Tensor, Tensor]:
        return sparse_product(history, self.history_factors), indices(np.diff(history.indptr), self.device)

    def forward(self, batch: Batch) -> Tensor:
        sums, lengths = self._totals(self.positives[batch.users.numpy(force=True)])
        if self.settings.leave_target_out:
            lengths = lengths - batch.labels
            sums = (sums - self.history_factors[batch.items[:, 0]] * batch.labels[:, None]) * (lengths > 0)[:, None]
        scores = batch.inner_products(
            self._user_vectors(sums, lengths), lambda items: self.item_factors.index_select(0, items)
        )
        return scores + self.intercept

    def score_items(self, users: Users) -> Tensor:
        return torch.addmm(self.intercept, self._user_vectors(*self._totals(users.history)), self.item_factors.T)

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Tensor:
        user_vectors = self._user_vectors(*self._totals(users.history))[indices(positions, self.device)]
        return (user_vectors * self.item_factors[indices(items, self.device)]).sum(1) + self.intercept

    def item_side(self) -> Tensor:
        return nn.functional.pad(self.item_factors, (0, 1), value=1)

    def user_side(self, users: Users) -> UserFactors:
        vectors = self._user_vectors(*self._totals(users.history))
        return UserFactors(torch.cat([vectors, self.intercept.expand(len(users), 1)], 1))

    def fact_side(self, items: Tensor | slice) -> Tensor:
        return nn.functional.pad(self.item_factors[items][..., self.settings.dim :], (self.settings.dim, 1))


class Per(Baseline[PerSettings, PerNetwork]):
    """score(u, i) = sum over clusters k of cos(u, k) * sum over meta-paths q of theta_kq * (U_u^q . V_i^q).

    U^q and V^q factorise the likes after they have spread along path q. The paths are found in the graph.

    Yu, Ren, Sun, Gu, Sturt, Khandelwal, Norick and Han, "Personalized Entity Recommendation: A Heterogeneous
    Information Network Approach", WSDM 2014.
    """

    name = "per"
    Settings = PerSettings
    search_space = COMMON_SPACE | {"paths": (2, 6, 12), "clusters": (1, 10, 30)}

    def build(self, graph: Graph, n_users: int) -> PerNetwork:
        return PerNetwork(self.settings)
