"""Each user's own most frequent items, and then what is trending."""

import math
from functools import partial

import numpy as np
from pydantic import PositiveFloat
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, as_pairs, entry_rows
from kgrec.models.baselines.trending import choose_half_life
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.interactions import DAY
from kgrec.models.data.queries import Allowed, Lists
from kgrec.models.graph import Graph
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
        choose_half_life(self, data, run, lambda: FIRST_HALF_LIFE, bool(data.valid and data.valid.repeats))

    def score_items(self, users: Users) -> Array:
        scores, own = self.submodels[TREND].score_items(users), self._own_scores(users)
        scores[entry_rows(own), own.indices] = own.data
        return scores

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        scores = self.submodels[TREND].score_pairs(users, positions, items)
        return np.maximum(scores, self._own_scores(users)[positions, items]) if len(items) else scores

    def score_candidates(self, users: Users, items: Array) -> Array:
        return self.score_pairs(users, *as_pairs(items)).reshape(items.shape)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        by_trend = partial(self.submodels[TREND].retrieve, users, k)
        if allowed.bars_all(users.history):
            return by_trend(allowed)
        return allowed.best_with_own(self._own_scores(users), by_trend, k)

    def _own_scores(self, users: Users) -> csr_array:
        """[batch, n_items]: those of each user's own items, which lie over all of the trend's."""
        trend, events = self.submodels[TREND], users.events
        # Ages count from the user's latest event, which keeps the order and the sums within range.
        ages = (events.times[events.offsets[1:][events.users] - 1] - events.times) / DAY
        own = events.matrix(users.n_items, events.weights * np.exp(-ages * math.log(2) / self.choices["half_life"]))
        rows, ceilings = entry_rows(own), trend.retrieve(users, 1, Allowed(csr_array(own.shape))).scores[:, 0]
        own.data = ceilings[rows] + 1 + own.data + TIE_BREAK * trend.score_pairs(users, rows, own.indices)
        return own

    def state(self) -> State:
        return {}

    def restore(self, state: State, graph: Graph) -> None:
        """All that it needs is in the history and the trend."""
