"""The model that PRKG-DI extends: users and items as attentive means of the facts that they lead to."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from kgrec.models.baselines.layers.baseline import (
    AS_PUBLISHED,
    COMMON_SPACE,
    Baseline,
    GraphBaselineSettings,
    GraphNetwork,
)
from kgrec.models.data import Users
from kgrec.models.embeddings.settings import MAX_DIM
from kgrec.models.graph import Graph
from kgrec.models.prkg.network import PrkgNetwork
from kgrec.models.prkg.settings import MAX_SET_SIZE, PrkgDiSettings
from kgrec.models.settings import Between
from kgrec.models.training.batches import Batch
from kgrec.models.training.network import load_tensors

if TYPE_CHECKING:
    from kgrec.models.prkg.sampling import Sets

PAPER_SETTINGS: dict[str, Any] = AS_PUBLISHED | {
    "inverse_edges": False,
    "leave_target_out": False,
    "hub_damping": 0.0,
    "history_power": 0.0,
    "dropout": 0.0,
    "loss": "bce",
    "hops": 3,
    "dim": 64,
    "attention_dim": 64,
    "user_set_size": 8,
    "item_set_size": 64,
    "l2": 1e-5,
    "learning_rate": 0.002,
    "batch_size": 2048,
}


class CkanSettings(GraphBaselineSettings):
    hops: int = Field(1, ge=1, le=3)
    """How many links the sets follow into the graph."""
    user_set_size: int = Field(32, ge=1, le=MAX_SET_SIZE)
    """The most members of each of a user's sets that a training step samples. Scoring uses them all."""
    item_set_size: int = Field(32, ge=1, le=MAX_SET_SIZE)
    """The same for an item's sets."""
    attention_dim: int = Field(16, ge=1, le=MAX_DIM)
    """Width of the attention network's hidden layers."""
    leave_target_out: bool = True
    """In training, hide a row's item and its other editions from the user's set, as they are hidden in use."""
    hub_damping: float = Field(1.0, ge=0, le=1)
    """A link out of a node with n links weighs n^-hub_damping."""
    history_power: float = Field(0.35, ge=0, le=1)
    """Multiply the vector of a user with n items by n^history_power."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of the numbers in the user's vector that each training step sets to zero."""


class CkanNetwork(PrkgNetwork, GraphNetwork):
    """PRKG-DI's collaborative view alone, with the item's own vector at hop 0."""

    def __init__(self, settings: CkanSettings, graph: Graph) -> None:
        only_collaborative = {
            "item_view": False,
            "personalised_score": False,
            "start_length": "xavier",
            "embedding": "random",
        }
        shared = settings.model_dump()
        super().__init__(PrkgDiSettings.model_validate(shared | only_collaborative), graph)

    def draw(self, batch: Batch) -> list[list["Sets"]]:
        from kgrec.models.prkg.sampling import singletons  # Scoring never pays for importing numba.

        user_sets, item_sets = super().draw(batch)
        items = torch.cat([batch.items.reshape(-1), batch.shared]).numpy(force=True)
        return [user_sets, [singletons(items), *item_sets[1:]]]

    def settle(self, random: np.random.Generator) -> None:
        super().settle(random)
        load_tensors(self.collaborative[0], self.own[0].state_dict())

    def graph_scores(self, users: Users) -> Tensor:
        return self.score_items(users) - self.scores_without_facts(users)


class Ckan(Baseline[CkanSettings, CkanNetwork]):
    """score(u, v) = mean of u's items . v + sum over hops l of o_u^l . o_v^l.

    o^l is the sum of softmax(pi(h, r)) * t over the triples l links out: from the user's items for o_u, and from the
    items of the item's raters for o_v.

    Wang, Lin, Tan, Chen and Liu, "CKAN: Collaborative Knowledge-aware Attentive Network for Recommender Systems",
    SIGIR 2020.
    """

    name = "ckan"
    Settings = CkanSettings
    search_space = COMMON_SPACE | {"hops": (1, 2, 3), "dropout": Between(0.0, 0.6), "history_power": Between(0.0, 0.6)}
    ranking_loss = "softmax"

    def build(self, graph: Graph, n_users: int) -> CkanNetwork:
        return CkanNetwork(self.settings, graph)
