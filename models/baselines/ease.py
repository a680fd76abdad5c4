"""EASE: a linear item-to-item model with a closed form, and no graph."""

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run, pairs_as_candidates
from kgrec.models.data import Allowed, Lists, TrainingData, Users
from kgrec.models.data.queries import Prior
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.graph import Graph
from kgrec.models.numerics.regression import ItemRegression, item_regression, usual_penalty
from kgrec.models.numerics.search import climb
from kgrec.models.numerics.weights import ItemWeights
from kgrec.models.settings import Between, StrictSettings
from kgrec.models.system.progress import progress_bar

SEARCH_MB = 32


class EaseSettings(StrictSettings):
    regularisation: PositiveFloat | None = None
    """The L2 penalty. Left out, it is chosen on validation."""
    memory_mb: float = Field(default=512, gt=0)
    """Room for the two square matrices of the fit. 512 is exact up to 8,192 rated items or as many users;
    past both, a sparse approximation takes over."""
    weights_mb: float = Field(default=64, gt=0)
    """Room for the saved weights. Past it, each item keeps its strongest ones."""


class Ease(Model[EaseSettings]):
    """score(u, .) = x_u B, where B minimises |X - XB|^2 + lambda |B|^2 with a zero diagonal.

    Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019.
    """

    name = "ease"
    Settings = EaseSettings
    search_space = {"regularisation": Between(1.0, 10_000.0, log=True)}
    uses_graph = False

    weights: ItemWeights

    def fit(self, data: TrainingData, run: Run) -> None:
        with progress_bar("Fitting ease"):
            regression = item_regression(data.positives, self.settings.memory_mb)
            regularisation = (run.choices or {}).get("regularisation", self.settings.regularisation)
            if regularisation is None:
                regularisation = self._best_regularisation(regression, data, run.objective)
            self.choices = {"regularisation": regularisation}
            self._solve(regression, regularisation, self.settings.weights_mb)
            self.weights = self.weights.rounded()

    def _best_regularisation(self, regression: ItemRegression, data: TrainingData, objective: str) -> float:
        quick = regression.for_search()

        def score(regularisation: float) -> float:
            self._solve(quick, regularisation, min(SEARCH_MB, self.settings.weights_mb))
            return validation_score(self, data, objective)

        return climb(score, start=usual_penalty(data.positives))

    def _solve(self, regression: ItemRegression, regularisation: float, megabytes: float) -> None:
        penalty = np.full(regression.rows.shape[1], regularisation, np.float32)
        self.weights = regression.solve(penalty, megabytes)

    def score_items(self, users: Users) -> Array:
        return self.weights.scores(users.history)

    def score_candidates(self, users: Users, items: Array) -> Array:
        return self.weights.at(users.history, items)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        if not isinstance(self.weights.matrix, csr_array):
            return super().retrieve(users, k, allowed)
        return allowed.best_of_sum(Prior.flat(users.n_items), k, users.history, self.weights.by_item)

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return pairs_as_candidates(self.score_candidates, users, positions, items)

    def state(self) -> State:
        return self.weights.state("weights")

    def restore(self, state: State, graph: Graph) -> None:
        self.weights = ItemWeights.from_state("weights", state)
