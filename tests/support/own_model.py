"""A user's own model, as the released manual shows it."""

from pydantic import PositiveFloat

from kgrec.models.arrays import Array, State, sparse_from_state, sparse_to_state
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.graph import Graph
from kgrec.models.settings import Between, StrictSettings


class CoLikesSettings(StrictSettings):
    power: PositiveFloat = 0.5
    """Counts are raised to this power."""


class CoLikes(Model[CoLikesSettings]):
    """score(u, i) = the sum over u's items j of (the users who like both i and j) ^ power."""

    name = "co-likes"
    Settings = CoLikesSettings
    search_space = {"power": Between(0.1, 1.0)}
    uses_graph = False

    def fit(self, data: TrainingData, run: Run) -> None:
        self.weights = (data.positives.T @ data.positives).power(self.settings.power).tocsr()

    def score_items(self, users: Users) -> Array:
        return (users.history @ self.weights).toarray()

    def state(self) -> State:
        return sparse_to_state("weights", self.weights)

    def restore(self, state: State, graph: Graph) -> None:
        self.weights = sparse_from_state("weights", state)
