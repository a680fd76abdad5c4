"""Attentive message passing over the likes and the facts as one graph."""

from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from kgrec.models.baselines.layers.baseline import (
    AS_PUBLISHED,
    COMMON_SPACE,
    Baseline,
    FactoredGraphNetwork,
    GraphBaselineSettings,
)
from kgrec.models.baselines.layers.collaborative_graph import CollaborativeGraph, receptive_fields
from kgrec.models.baselines.layers.fold_in import InnerProductNetwork
from kgrec.models.baselines.layers.operations import fixed_product
from kgrec.models.baselines.layers.transr import TransRLoss
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.embeddings.settings import MAX_DIM
from kgrec.models.graph import Graph
from kgrec.models.settings import Between
from kgrec.models.training.batches import Batch
from kgrec.models.training.tensors import distinct, indices, table

PAPER_SETTINGS: dict[str, Any] = AS_PUBLISHED | {
    "loss": "bpr",
    "dim": 64,
    "l2": 1e-5,
    "learning_rate": 0.005,
    "layers": (64, 32, 16),
    "dropout": 0.1,
    "graph_weight": 1.0,
}


class KgatSettings(GraphBaselineSettings):
    layers: tuple[Annotated[int, Field(ge=1, le=MAX_DIM)], ...] = Field((32,), min_length=1, max_length=4)
    """The width of each round of message passing."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The share of each layer's outputs that a training step sets to zero."""
    graph_weight: NonNegativeFloat = 1.0
    """Weight of the TransR loss."""
    l2: NonNegativeFloat = 5e-5
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""


class BiInteraction(nn.Module):
    def __init__(self, width: int, next_width: int) -> None:
        super().__init__()
        self.of_sum, self.of_product = (
            nn.Linear(width, next_width, bias=False),
            nn.Linear(width, next_width, bias=False),
        )

    def forward(self, own: Tensor, messages: Tensor) -> Tensor:
        sums, products = self.of_sum(own + messages), self.of_product(own * messages)
        return functional.leaky_relu_(sums, 0.2) + functional.leaky_relu_(products, 0.2)


class KgatNetwork(InnerProductNetwork, FactoredGraphNetwork):
    fact_parts: Tensor  # [n_items, width]: what each item's vector owes to the graph

    def __init__(self, settings: KgatSettings, graph: Graph, n_users: int) -> None:
        super().__init__()
        self.settings, self.n_items, self.first_user = settings, graph.n_items, graph.n_nodes
        self.nodes = table(graph.n_nodes + n_users, settings.dim)
        self.transr = TransRLoss(settings.n_relations(graph) + 2, settings.dim)
        self.layers = nn.ModuleList(BiInteraction(*pair) for pair in pairwise([settings.dim, *settings.layers]))
        self.register_buffer("fact_parts", torch.empty(0))

    def prepare(self, data: TrainingData, run: Run) -> None:
        super().prepare(data, run)
        self.graph = CollaborativeGraph(self.settings.edges(data.graph), data.positives, self.device)

    def begin_epoch(self, random: np.random.Generator) -> None:
        self.attention = self.graph.attention(self.nodes.weight, self.transr)

    def represent(self, nodes: Tensor, attention: csr_array) -> Tensor:
        """[nodes, width] for sorted, distinct nodes. Only what they depend on is computed."""
        inputs, steps = receptive_fields(attention, nodes.numpy(force=True), len(self.layers))
        vectors = self.nodes(indices(inputs, self.device))
        outputs = [vectors[: len(nodes)]]
        for layer, step in zip(self.layers, steps, strict=True):
            vectors = layer(vectors[: step.shape[0]], fixed_product(step, vectors))
            if self.training and self.settings.dropout:  # The normalisation undoes any scaling.
                vectors = vectors * torch.rand_like(vectors).ge_(self.settings.dropout)
            outputs.append(functional.normalize(vectors[: len(nodes)]))
        return torch.cat(outputs, 1)

    def forward(self, batch: Batch) -> Tensor:
        wanted = torch.cat([self.first_user + batch.users, batch.items.reshape(-1), batch.shared])
        nodes, _ = distinct(wanted, self.nodes.num_embeddings)
        vectors = self.represent(nodes, self.attention)

        def look_up(numbers: Tensor) -> Tensor:
            return vectors.index_select(0, torch.searchsorted(nodes, numbers))

        return batch.inner_products(look_up(self.first_user + batch.users), look_up)

    def auxiliary_loss(self, batch: Batch) -> Tensor | float:
        return self.settings.graph_weight * self.transr(self.nodes, self.graph.triples, len(batch.users))

    def settle(self, random: np.random.Generator) -> None:
        attention = self.graph.attention(self.nodes.weight, self.transr)
        nodes = indices(np.r_[: self.n_items, self.first_user : self.nodes.num_embeddings], self.device)
        items, users = torch.tensor_split(self.represent(nodes, attention), [self.n_items])
        self.keep_vectors(users, items)
        self.fact_parts = items - self.represent(nodes[: self.n_items], self.graph.without_facts(attention))

    def fact_side(self, items: Tensor | slice) -> Tensor:
        return self.fact_parts[items]


class Kgat(Baseline[KgatSettings, KgatNetwork]):
    """Each layer sets e = LeakyReLU(W1 (e + m)) + LeakyReLU(W2 (e * m)), where m is the attentive mean of the
    neighbours. score(u, i) is the inner product of their layers side by side.

    Attention is softmax((W_r t) . tanh(W_r h + r)), from a TransR that is trained alongside. It is renewed
    once an epoch.

    Wang, He, Cao, Liu and Chua, "KGAT: Knowledge Graph Attention Network for Recommendation", KDD 2019.
    """

    name = "kgat"
    Settings = KgatSettings
    search_space = COMMON_SPACE | {"dropout": Between(0.0, 0.6), "graph_weight": Between(0.01, 3.0, log=True)}
    ranking_loss = "softmax"
    steps_per_epoch = 16
    largest_batch = 65_536

    def build(self, graph: Graph, n_users: int) -> KgatNetwork:
        return KgatNetwork(self.settings, graph, n_users)
