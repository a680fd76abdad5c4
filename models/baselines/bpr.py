"""Matrix factorisation under a pairwise loss."""

from typing import Any

import numpy as np
from pydantic import NonNegativeFloat
from torch import Tensor

from kgrec.models.baselines.layers.baseline import COMMON_SPACE, Baseline, FactorisationSettings
from kgrec.models.baselines.layers.fold_in import InnerProductNetwork
from kgrec.models.graph import Graph
from kgrec.models.training.batches import Batch
from kgrec.models.training.tensors import table

PAPER_SETTINGS: dict[str, Any] = {"item_bias": False, "scale_l2": False, "loss": "bpr", "n_negatives": 1}


class BprSettings(FactorisationSettings):
    l2: NonNegativeFloat = 2.5e-5
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""


class BprNetwork(InnerProductNetwork):
    def __init__(self, settings: BprSettings, graph: Graph, n_users: int) -> None:
        super().__init__()
        self.users, self.items = table(n_users, settings.dim), table(graph.n_items, settings.dim)

    def forward(self, batch: Batch) -> Tensor:
        return batch.inner_products(self.users(batch.users), self.items)

    def settle(self, random: np.random.Generator) -> None:
        self.keep_vectors(self.users.weight, self.items.weight)


class Bpr(Baseline[BprSettings, BprNetwork]):
    """score(u, i) = p_u . q_i, with the loss -log sigmoid(score(u, liked) - score(u, other)).

    Rendle, Freudenthaler, Gantner and Schmidt-Thieme, "BPR: Bayesian Personalized Ranking from Implicit
    Feedback", UAI 2009.
    """

    name = "bpr"
    Settings = BprSettings
    search_space = COMMON_SPACE | {"n_negatives": (1, 4, 16)}
    uses_graph = False

    def build(self, graph: Graph, n_users: int) -> BprNetwork:
        return BprNetwork(self.settings, graph, n_users)
