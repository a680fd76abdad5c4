"""Collaborative knowledge base embedding, with the graph as its only kind of content."""

from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from kgrec.models.baselines.layers.baseline import (
    AS_PUBLISHED,
    COMMON_SPACE,
    Baseline,
    FactoredGraphNetwork,
    FactorisationSettings,
    GraphBaselineSettings,
)
from kgrec.models.baselines.layers.fold_in import InnerProductNetwork
from kgrec.models.baselines.layers.transr import TransRLoss
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.graph import Graph
from kgrec.models.settings import Between
from kgrec.models.training.batches import Batch
from kgrec.models.training.tensors import indices, table

PAPER_SETTINGS: dict[str, Any] = AS_PUBLISHED | {"inverse_edges": False, "loss": "bpr", "graph_weight": 1.0, "l2": 1e-5}


class CkeSettings(FactorisationSettings, GraphBaselineSettings):
    graph_weight: NonNegativeFloat = 0.2
    """Weight of the TransR loss."""
    l2: NonNegativeFloat = 4e-5
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""


class CkeNetwork(InnerProductNetwork, FactoredGraphNetwork):
    def __init__(self, settings: CkeSettings, graph: Graph, n_users: int) -> None:
        super().__init__()
        self.settings, self.n_items = settings, graph.n_items
        self.users, self.items = table(n_users, settings.dim), table(graph.n_items, settings.dim)
        self.nodes = table(graph.n_nodes, settings.dim)
        self.transr = TransRLoss(settings.n_relations(graph), settings.dim)
        self.has_facts = np.isin(np.arange(graph.n_items), graph.triples[:, ::2])

    def prepare(self, data: TrainingData, run: Run) -> None:
        super().prepare(data, run)
        self.triples = indices(self.settings.edges(data.graph).triples, self.device)

    def forward(self, batch: Batch) -> Tensor:
        return batch.inner_products(self.users(batch.users), lambda items: self.items(items) + self.nodes(items))

    def auxiliary_loss(self, batch: Batch) -> Tensor | float:
        return self.settings.graph_weight * self.transr(self.nodes, self.triples, len(batch.users))

    def settle(self, random: np.random.Generator) -> None:
        self.keep_vectors(self.users.weight, self.items.weight + self.nodes.weight[: self.n_items])

    def fact_side(self, items: Tensor | slice) -> Tensor:
        return self.nodes.weight[items] * torch.from_numpy(self.has_facts).to(self.device)[items, None]


class Cke(Baseline[CkeSettings, CkeNetwork]):
    """score(u, i) = p_u . (q_i + e_i), where the entity vectors e are also trained by TransR.

    Zhang, Yuan, Lian, Xie and Ma, "Collaborative Knowledge Base Embedding for Recommender Systems", KDD 2016.
    """

    name = "cke"
    Settings = CkeSettings
    search_space = COMMON_SPACE | {"graph_weight": Between(0.01, 3.0, log=True), "n_negatives": (1, 4, 16)}

    def build(self, graph: Graph, n_users: int) -> CkeNetwork:
        return CkeNetwork(self.settings, graph, n_users)
