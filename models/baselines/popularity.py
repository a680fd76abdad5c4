"""The same list for everyone: the items with the most positives."""

import numpy as np

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.graph import Graph
from kgrec.models.settings import StrictSettings


class PopularitySettings(StrictSettings):
    """Popularity has no settings."""


class Popularity(Model[PopularitySettings]):
    """score(u, i) = log(1 + positives of i)."""

    name = "popularity"
    Settings = PopularitySettings
    uses_graph = False

    log_counts: Array  # [n_items]

    def fit(self, data: TrainingData, run: Run) -> None:
        self.log_counts = np.log1p(data.item_counts).astype(np.float32)

    def score_items(self, users: Users) -> Array:
        return np.tile(self.log_counts, (len(users), 1))

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return self.log_counts[items]

    def state(self) -> State:
        return {"log_counts": self.log_counts}

    def restore(self, state: State, graph: Graph) -> None:
        self.log_counts = state["log_counts"]
