"""The settings and the base classes of the baselines."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from kgrec.models.arrays import Array
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.embeddings.settings import MAX_DIM
from kgrec.models.graph import Graph
from kgrec.models.settings import Between, SearchSpace
from kgrec.models.training.loop import Loop
from kgrec.models.training.network import Network
from kgrec.models.training.neural_model import NeuralModel
from kgrec.models.training.settings import Loss, TrainingSettings
from kgrec.models.training.tensors import indices

AS_PUBLISHED: dict[str, Any] = {"item_bias": False, "scale_l2": False, "negatives": "stored", "n_negatives": 1}
"""What each graph baseline's `PAPER_SETTINGS` starts from."""

COMMON_SPACE: SearchSpace = {
    "dim": (16, 32, 64, 128),
    "learning_rate": Between(5e-4, 3e-2, log=True),
    "l2": Between(1e-6, 1e-3, log=True),
    "item_bias": (True, False),
}


NegativeCount = Annotated[int, Field(ge=1, le=65_536)] | Literal["auto"]


class BaselineSettings(TrainingSettings):
    dim: int = Field(32, ge=1, le=MAX_DIM)
    """Length of each vector."""
    learning_rate: PositiveFloat = 0.01
    """Adam's step size."""
    l2: NonNegativeFloat = 1e-4
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""
    item_bias: bool = True
    """Add a learned number per item to its scores. For the objective "auc" it starts at the log of popularity."""


class FactorisationSettings(BaselineSettings):
    """For models with free user and item vectors, which do best under BPR's loss whatever the objective."""

    dim: int = Field(64, ge=1, le=MAX_DIM)
    """Length of each vector."""
    loss: Loss | Literal["auto"] = "bpr"
    """Binary cross-entropy, BPR or sampled softmax. "auto" is "bce" for the objective "auc", else "bpr"."""
    n_negatives: NegativeCount = 8
    """Negatives per positive. "auto" is 1, or 512 for the softmax with fresh negatives, which a batch shares."""


class GraphBaselineSettings(BaselineSettings):
    inverse_edges: bool = True
    """Follow each fact from its tail too, as a relation of its own."""

    def edges(self, graph: Graph) -> Graph:
        return graph.with_inverses() if self.inverse_edges else graph

    def n_relations(self, graph: Graph) -> int:
        """That of `edges(graph)`, without the cost of making it."""
        return graph.n_relations * (2 if self.inverse_edges else 1)


class GraphNetwork(Network):
    @abstractmethod
    def graph_scores(self, users: Users) -> Tensor:
        """[batch, n_items]: the share of `score_items` that graph facts carry."""


class FactoredGraphNetwork(GraphNetwork):
    """One whose graph scores are inner products with `user_side`."""

    @abstractmethod
    def fact_side(self, items: Tensor | slice) -> Tensor:
        """The share of `item_side()[items]` that graph facts carry."""

    def graph_scores(self, users: Users) -> Tensor:
        return self.user_side(users).vectors @ self.fact_side(slice(users.n_items)).T

    def graph_candidates(self, users: Users, items: Array) -> Tensor:
        return (self.fact_side(indices(items, self.device)) * self.user_side(users).vectors[:, None]).sum(2)


S = TypeVar("S", bound=BaselineSettings)
N = TypeVar("N", bound=Network)


class Baseline(NeuralModel[S, N], Generic[S, N]):
    ranking_loss: ClassVar[Loss] = "bpr"

    def start(self, data: TrainingData, run: Run) -> Loop:
        loop = super().start(data, run)
        if self.bias is not None and run.objective != "auc":
            self.bias.weight.detach().zero_()  # A start at popularity helps the AUC, but lists never recover from it.
        return loop

    @torch.no_grad()
    def graph_scores(self, users: Users) -> Array:
        if isinstance(self.network, GraphNetwork):
            return self.network.graph_scores(users).numpy(force=True)
        return super().graph_scores(users)

    @torch.no_grad()
    def graph_candidates(self, users: Users, items: Array) -> Array:
        if isinstance(self.network, FactoredGraphNetwork):
            return self.network.graph_candidates(users, items % users.n_items).numpy(force=True)
        if isinstance(self.network, GraphNetwork):
            return super().graph_candidates(users, items)
        return np.zeros(items.shape, np.float32)
