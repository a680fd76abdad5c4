"""Each user's own most frequent items, and then what is trending."""

import math

import numpy as np
from pydantic import PositiveFloat

from kgrec.models.arrays import Array, State, entry_rows
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.interactions import DAY
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.graph import Graph
from kgrec.models.numerics.search import climb
from kgrec.models.settings import Between, StrictSettings

TREND = "trending"
FIRST_HALF_LIFE = 128.0
TIE_BREAK = 1e-3


class BuyAgainSettings(StrictSettings):
    half_life: PositiveFloat | None = None
    """The days in which a purchase loses half its weight. Left out, it is chosen on validation."""


class BuyAgain(Model[BuyAgainSettings]):
    """score(u, i) = the sum of weight * 2^(-age / half_life) over u's own events of i.

    The trend breaks ties, and orders the items that the user never had. Where lists hold no repeats, it is `trending`.
    """

    name = "buy-again"
    Settings = BuyAgainSettings
    search_space = {"half_life": Between(1.0, 4000.0, log=True)}
    uses_graph = False
    submodel_names = (TREND,)

    def fit(self, data: TrainingData, run: Run) -> None:
        self.submodels = {TREND: run.submodels[TREND]}
        self.choices = dict(run.choices or {"half_life": self.settings.half_life})
        if self.choices["half_life"] is None:

            def score(half_life: float) -> float:
                self.choices["half_life"] = half_life
                return validation_score(self, data, run.objective)

            matters = data.valid and data.valid.repeats
            self.choices["half_life"] = climb(score, FIRST_HALF_LIFE) if matters else FIRST_HALF_LIFE

    def score_items(self, users: Users) -> Array:
        scores, events = self.submodels[TREND].score_items(users), users.events
        # Ages count from the user's latest event, which keeps the order and the sums within range.
        ages = (events.times[events.offsets[1:][events.users] - 1] - events.times) / DAY
        own = events.matrix(users.n_items, events.weights * np.exp(-ages * math.log(2) / self.choices["half_life"]))
        places, ceiling = (entry_rows(own), own.indices), scores.max(1)
        scores[places] = ceiling[places[0]] + 1 + own.data + TIE_BREAK * scores[places]
        return scores

    def state(self) -> State:
        return {}

    def restore(self, state: State, graph: Graph) -> None:
        """All that it needs is in the history and the trend."""
