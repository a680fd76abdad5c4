"""KGCN with a label smoothness loss on its edge weights."""

from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from kgrec.models.arrays import entry_rows
from kgrec.models.baselines import kgcn
from kgrec.models.baselines.layers.baseline import Baseline
from kgrec.models.baselines.layers.convolution import ConvolutionNetwork, ConvolutionSettings
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.graph import Graph
from kgrec.models.settings import Between
from kgrec.models.training.batches import Batch
from kgrec.models.training.losses import cross_entropy
from kgrec.models.training.tensors import indices

PAPER_SETTINGS: dict[str, Any] = kgcn.PAPER_SETTINGS | {"smoothness_weight": 0.1}

UNKNOWN = 0.5


class KgnnLsSettings(ConvolutionSettings):
    smoothness_weight: NonNegativeFloat = 0.1
    """Weight of the label smoothness loss."""


class KgnnLsNetwork(ConvolutionNetwork):
    settings: KgnnLsSettings

    def prepare(self, data: TrainingData, run: Run) -> None:
        super().prepare(data, run)
        self.likes = indices(entry_rows(data.positives) * self.n_items + data.positives.indices, self.device)
        self.editions = indices(data.graph.editions, self.device)

    def _labels(self, nodes: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Which of a level's nodes have a label, and each one's. A tree's root and its editions have none."""
        roots = batch.candidates.reshape(-1)
        places = (nodes < self.n_items).nonzero()[:, 0]
        places = places[self.editions[nodes[places]] != self.editions[roots[places // (len(nodes) // len(roots))]]]
        keys = batch.users[places // (len(nodes) // len(batch.users))] * self.n_items + nodes[places]
        liked = self.likes[torch.searchsorted(self.likes, keys).clamp_(max=len(self.likes) - 1)] == keys
        known = torch.zeros_like(nodes, dtype=torch.bool).index_fill_(0, places, True)
        return known, self.relations.new_full(nodes.shape, UNKNOWN).index_copy_(0, places, liked.to(self.relations))

    def propagated_labels(self, batch: Batch) -> Tensor:
        """[batch, candidates]: each candidate's label, as its neighbours give it."""
        levels, weights = self.batch_trees
        _, labels = self._labels(levels[-1], batch)
        for nodes, weight in zip(levels[-2::-1], reversed(weights), strict=True):
            known, given = self._labels(nodes, batch)
            labels = torch.where(known, given, (weight * labels.view(weight.shape)).sum(1))
        return labels.view(len(batch.users), -1)

    def auxiliary_loss(self, batch: Batch) -> Tensor:
        return self.settings.smoothness_weight * cross_entropy(self.propagated_labels(batch) - UNKNOWN, batch)


class KgnnLs(Baseline[KgnnLsSettings, KgnnLsNetwork]):
    """KGCN's score. In training, the user's edge weights must also carry likes to an item whose label is hidden.

    Wang, Zhang, Zhang, Leskovec, Zhao, Li and Wang, "Knowledge-aware Graph Neural Networks with Label
    Smoothness Regularization for Recommender Systems", KDD 2019.
    """

    name = "kgnn-ls"
    Settings = KgnnLsSettings
    search_space = kgcn.Kgcn.search_space | {"smoothness_weight": Between(0.01, 3.0, log=True)}

    def build(self, graph: Graph, n_users: int) -> KgnnLsNetwork:
        return KgnnLsNetwork(self.settings, graph, n_users)
