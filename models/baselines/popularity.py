"""The same list for everyone: the items with the most positives."""

import numpy as np

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.queries import Allowed, Lists, Prior
from kgrec.models.graph import Graph
from kgrec.models.settings import StrictSettings


class PopularitySettings(StrictSettings):
    """Popularity has no settings."""


class Popularity(Model[PopularitySettings]):
    """score(u, i) = log(1 + positives of i)."""

    name = "popularity"
    Settings = PopularitySettings
    uses_graph = False

    log_counts: Prior

    def fit(self, data: TrainingData, run: Run) -> None:
        self.log_counts = Prior(np.log1p(data.item_counts))

    def score_items(self, users: Users) -> Array:
        return np.tile(self.log_counts.scores, (len(users), 1))

    def score_candidates(self, users: Users, items: Array) -> Array:
        return self.log_counts.scores[items]

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return self.log_counts.scores[items]

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        return allowed.best_of_sum(self.log_counts, k)

    def state(self) -> State:
        return {"log_counts": self.log_counts.scores}

    def restore(self, state: State, graph: Graph) -> None:
        self.log_counts = Prior(state["log_counts"])
