"""PRKG-DI: personalised relationships and dual-view items."""

import torch

from kgrec.models.arrays import Array, as_pairs
from kgrec.models.data import TrainingData, Users
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.graph import Graph
from kgrec.models.prkg.network import PrkgNetwork
from kgrec.models.prkg.settings import PAPER_SETTINGS, PAPER_TABLE, PrkgDiSettings
from kgrec.models.settings import Between
from kgrec.models.training.batches import SHARED_NEGATIVES, Appetite
from kgrec.models.training.neural_model import NeuralModel
from kgrec.models.training.settings import Loss

__all__ = ["PAPER_SETTINGS", "PAPER_TABLE", "PrkgDi", "PrkgDiSettings"]

NEGATIVES_SHARE, MOST_NEGATIVES = 1 / 16, 2048


class PrkgDi(NeuralModel[PrkgDiSettings, PrkgNetwork]):
    """score(u, v) = agg(user's view) . (agg(v's own view) + agg(v's collaborative view)).

    A view starts from a set of entities: the user's items, the item itself, or the items of its other raters.
    Its hop 0 is their mean. Hop l is the sum of softmax(pi(h, r) + u . r) * t over the triples (h, r, t) that lie
    l links out, where the personalised score u . r applies to the item's views only.

    "Personalized Relationships-Based Knowledge Graph for Recommender Systems with Dual-View Items".
    """

    name = "prkg-di"
    Settings = PrkgDiSettings
    own_negatives = 4
    largest_batch = 2048
    row_budget = 4_000_000
    averaged_share = 0.25
    warm_starts = True
    search_space = {
        "dim": (32, 64, 128),
        "hops": (1, 2, 3),
        "learning_rate": Between(0.001, 0.02, log=True),
        "l2": Between(1e-7, 1e-3, log=True),
        "dropout": Between(0.0, 0.6),
        "history_power": Between(0.0, 0.6),
    }

    def wanted_embedding(self) -> EmbeddingSettings | None:
        method = self.settings.embedding
        return (
            None
            if method in ("spectrum", "random")
            else EmbeddingSettings.model_validate({"method": method, "dim": self.settings.dim})
        )

    def appetite(self, data: TrainingData) -> Appetite:
        """A large catalogue needs more negatives, and each costs in proportion to its item's relations."""
        facts_per_item = len(data.graph.triples) / data.n_items
        negatives = min(
            max(int(NEGATIVES_SHARE * data.n_items / (1 + facts_per_item)), SHARED_NEGATIVES), MOST_NEGATIVES
        )
        return Appetite(self.own_negatives, negatives, self.settings.targets_per_query)

    def affordable_rows(self, loss: Loss) -> int:
        """The softmax learns more from a row, and the spectrum has done much of its work."""
        return self.row_budget // 2 if loss == "softmax" and self.settings.embedding == "spectrum" else self.row_budget

    def build(self, graph: Graph, n_users: int) -> PrkgNetwork:
        self.n_relations = graph.n_relations
        return PrkgNetwork(self.settings, graph)

    def reduce_to_twin(self) -> None:
        self.network.unsettle()

    @torch.no_grad()
    def graph_scores(self, users: Users) -> Array:
        """What the scores lose when every set past hop 0 is emptied."""
        return (self.network.score_items(users) - self.network.scores_without_facts(users)).numpy(force=True)

    @torch.no_grad()
    def graph_candidates(self, users: Users, items: Array) -> Array:
        whole, bare = (
            self.network.score_pairs(users, *as_pairs(items % users.n_items), facts) for facts in (True, False)
        )
        return (whole - bare).numpy(force=True).reshape(items.shape)

    @torch.no_grad()
    def relation_weights(self, user: Users) -> Array | None:
        """The share of the user's attention (eq. 8 and 15) that each relation gets among the facts of their items."""
        shares = self.network.relation_shares(user)
        if shares is None or not shares.any():
            return None
        return (shares.view(-1, self.n_relations).sum(0) / shares.sum()).numpy(force=True)  # Inverses count too.
