"""Matrix factorisation whose vectors are smoothed over the user-item graph."""

from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from kgrec.models.arrays import entry_rows, sparse_matrix
from kgrec.models.baselines.layers.baseline import COMMON_SPACE, Baseline, FactorisationSettings
from kgrec.models.baselines.layers.fold_in import InnerProductNetwork
from kgrec.models.baselines.layers.operations import fixed_product
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.graph import Graph
from kgrec.models.training.batches import Batch
from kgrec.models.training.tensors import table

PAPER_SETTINGS: dict[str, Any] = {
    "item_bias": False,
    "scale_l2": False,
    "loss": "bpr",
    "n_negatives": 1,
    "layers": 3,
    "learning_rate": 1e-3,
    "batch_size": 1024,
    "l2": 1e-6,
}


class LightGcnSettings(FactorisationSettings):
    layers: int = Field(3, ge=1, le=8)
    """Rounds of smoothing."""
    learning_rate: PositiveFloat = 0.02
    """Adam's step size."""
    l2: NonNegativeFloat = 7e-6
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""


class LightGcnNetwork(InnerProductNetwork):
    def __init__(self, settings: LightGcnSettings, graph: Graph, n_users: int) -> None:
        super().__init__()
        self.layers, self.n_items = settings.layers, graph.n_items
        self.nodes = table(graph.n_items + n_users, settings.dim)  # items, then users

    def prepare(self, data: TrainingData, run: Run) -> None:
        super().prepare(data, run)
        users, items = self.n_items + entry_rows(data.positives), data.positives.indices
        heads, tails = np.concatenate([users, items]), np.concatenate([items, users])
        degrees = np.bincount(heads).astype(np.float32)
        shape = (self.nodes.num_embeddings,) * 2
        self.adjacency = sparse_matrix(heads, tails, shape, (degrees[heads] * degrees[tails]) ** -0.5)

    def smoothed(self) -> Tensor:
        """[n_items + n_users, dim]: the mean of all layers, by Horner's rule."""
        total = share = self.nodes.weight / (self.layers + 1)
        for _ in range(self.layers):
            total = share + fixed_product(self.adjacency, total, is_symmetric=True)
        return total

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.smoothed()
        user_vectors = vectors.index_select(0, self.n_items + batch.users)
        return batch.inner_products(user_vectors, lambda items: vectors.index_select(0, items))

    def settle(self, random: np.random.Generator) -> None:
        item_vectors, user_vectors = torch.tensor_split(self.smoothed(), [self.n_items])
        self.keep_vectors(user_vectors, item_vectors)


class LightGcn(Baseline[LightGcnSettings, LightGcnNetwork]):
    """E = mean over l = 0..L of (D^-1/2 A D^-1/2)^l E_0, and score(u, i) = e_u . e_i.

    He, Deng, Wang, Li, Zhang and Wang, "LightGCN: Simplifying and Powering Graph Convolution Network for
    Recommendation", SIGIR 2020.
    """

    name = "lightgcn"
    Settings = LightGcnSettings
    search_space = COMMON_SPACE | {"layers": (1, 2, 3, 4), "n_negatives": (1, 4, 16)}
    uses_graph = False
    steps_per_epoch = 8
    largest_batch = 65_536

    def build(self, graph: Graph, n_users: int) -> LightGcnNetwork:
        return LightGcnNetwork(self.settings, graph, n_users)
