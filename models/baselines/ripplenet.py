"""A user as the facts that their items lead to, read with the candidate item as the query."""

from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from scipy.sparse import csr_array
from torch import Tensor, nn

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.baselines.layers.baseline import (
    AS_PUBLISHED,
    COMMON_SPACE,
    Baseline,
    GraphBaselineSettings,
    GraphNetwork,
    NegativeCount,
)
from kgrec.models.baselines.layers.ripples import Memories, Ripples
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.graph import Graph
from kgrec.models.settings import Between
from kgrec.models.training.batches import Batch
from kgrec.models.training.tensors import indices, table

PAPER_SETTINGS: dict[str, Any] = AS_PUBLISHED | {
    "inverse_edges": False,
    "leave_target_out": False,
    "loss": "bce",
    "dim": 4,
    "hops": 3,
    "set_size": 32,
    "l2": 1e-5,
    "learning_rate": 0.001,
    "batch_size": 1024,
}

PAIRS_PER_CHUNK = 2048


class RippleNetSettings(GraphBaselineSettings):
    hops: int = Field(2, ge=1, le=4)
    """How many links a user's preferences spread."""
    set_size: int = Field(16, ge=1, le=512)
    """Triples sampled for a user at each hop."""
    graph_weight: NonNegativeFloat = 0.01
    """Weight of the loss that reconstructs the sampled triples."""
    leave_target_out: bool = True
    """In training, hide a row's item and its other editions from the user's history, as they are hidden in use."""
    n_negatives: NegativeCount = 4
    """Negatives per positive. "auto" is 1, or 512 for the softmax with fresh negatives, which a batch shares."""
    l2: NonNegativeFloat = 3e-5
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""


class RippleNetwork(GraphNetwork):
    def __init__(self, settings: RippleNetSettings, graph: Graph) -> None:
        super().__init__()
        self.settings, self.n_items, self.editions = settings, graph.n_items, graph.editions
        self.ripples = Ripples(settings.edges(graph), settings.hops, settings.set_size)
        self.nodes = table(graph.n_nodes, settings.dim)
        n_matrices = max(settings.n_relations(graph), 1)
        self.relations = nn.Parameter(torch.eye(settings.dim).repeat(n_matrices, 1, 1))  # [relations, dim, dim]

    def prepare(self, data: TrainingData, run: Run) -> None:
        self.positives = data.positives

    def begin_epoch(self, random: np.random.Generator) -> None:
        self.random = random

    def _memories(self, history: csr_array, luck: Array | float = 0.5) -> Memories:
        return Memories.look_up(self.ripples, self.ripples.spread(history, luck), self.nodes, self.relations)

    def forward(self, batch: Batch) -> Tensor:
        history = self.positives[batch.users.numpy(force=True)]
        if self.settings.leave_target_out:
            targets = self.editions[batch.items[:, 0].numpy(force=True)]
            history.data = self.editions[history.indices] != targets[entry_rows(history)]
        self.batch_memories = self._memories(history, self.random.random((self.settings.hops, len(batch.users), 1)))
        return self.batch_memories.scores(self.nodes(batch.candidates))

    def auxiliary_loss(self, batch: Batch) -> Tensor:
        return self.settings.graph_weight * self.batch_memories.reconstruction_error()

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Tensor:
        memories = self._memories(users.history)
        chunks = (indices(numbers, self.device).split(PAIRS_PER_CHUNK) for numbers in (positions, items))
        scores = [memories.of(rows).scores(self.nodes(chunk[:, None])) for rows, chunk in zip(*chunks, strict=True)]
        return torch.cat(scores)[:, 0]

    def score_items(self, users: Users) -> Tensor:
        return self._memories(users.history).all_scores(self.nodes.weight[: self.n_items])

    def graph_scores(self, users: Users) -> Tensor:
        return self.score_items(users)


class RippleNet(Baseline[RippleNetSettings, RippleNetwork]):
    """score(u, v) = v . (o_1 + ... + o_H), where o_0 = v and o_k = sum of softmax(o_(k-1) . R h) * t.

    The sum for o_k runs over the triples (h, R, t) that lie k links out from the user's items.

    Wang, Zhang, Wang, Zhao, Li, Xie and Guo, "RippleNet: Propagating User Preferences on the Knowledge Graph
    for Recommender Systems", CIKM 2018.
    """

    name = "ripplenet"
    Settings = RippleNetSettings
    search_space = COMMON_SPACE | {
        "hops": (1, 2, 3),
        "set_size": (16, 32, 64),
        "graph_weight": Between(1e-3, 0.3, log=True),
    }
    row_budget = 4_000_000

    def build(self, graph: Graph, n_users: int) -> RippleNetwork:
        return RippleNetwork(self.settings, graph)
