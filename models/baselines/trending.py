"""The same list for everyone: the items with the most recent likes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.queries import Allowed, Lists, Prior
from kgrec.models.data.trends import Fading, Timeline
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.graph import Graph
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.search import climb
from kgrec.models.settings import Between, StrictSettings


class TrendingSettings(StrictSettings):
    half_life: PositiveFloat | None = None
    """The days in which a like loses half its weight. Left out, it is chosen on validation."""


def choose_half_life(model: Model[Any], data: TrainingData, run: Run, start: Callable[[], float], search: bool) -> None:
    """Fill in `model.choices["half_life"]`, if it is None: by a `search` on validation, or else with the `start`."""

    def score(half_life: float) -> float:
        model.choices["half_life"] = half_life
        return validation_score(model, data, run.objective)

    if model.choices["half_life"] is None:
        model.choices["half_life"] = climb(score, start()) if search else start()


class Trending(Model[TrendingSettings]):
    """score(u, i) = log(1 + the sum of 2^(-age / half_life) over i's likes before the moment of asking).

    Anonymous likes count. With no times, it is popularity.
    """

    name = "trending"
    Settings = TrendingSettings
    search_space = {"half_life": Between(0.25, 2000.0, log=True)}
    uses_graph = False

    timeline: Timeline
    _kept: tuple[Fading, dict[int, Prior]] | None = None

    def fit(self, data: TrainingData, run: Run) -> None:
        self.timeline, self._kept = data.timeline, None
        self.choices = dict(run.choices or {"half_life": self.settings.half_life, "timed": data.traits.timed})
        choose_half_life(self, data, run, lambda: self.timeline.half_life, bool(data.traits.timed and data.valid))

    def score_items(self, users: Users) -> Array:
        counts, rows = self.timeline.counts_before(self._moments(users), self.choices["half_life"])
        return np.log1p(counts)[rows]

    def score_candidates(self, users: Users, items: Array) -> Array:
        return np.log1p(self._counts()[0].at(self._moments(users)[:, None], items))

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return np.log1p(self._counts()[0].at(self._moments(users)[positions], items))

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        (fading, priors), moments, densely = self._counts(), self._moments(users), super().retrieve
        if (settled := self.timeline.settled(moments)) is not None:
            if settled not in priors:
                priors[settled] = Prior(np.log1p(self.timeline.kept_counts(fading.half_life, settled)))
            return allowed.best_of_sum(priors[settled], k)
        if not is_large(users.n_items):
            return densely(users, k, allowed)

        def leaders(rows: Array, width: int) -> tuple[Array, Array, Array]:
            items, ceilings = fading.leaders(moments[rows], width)
            return items, np.log1p(fading.at(moments[rows, None], items)), np.log1p(ceilings)

        return allowed.best_of_shortlists(leaders, k, lambda rows: densely(users[rows], k, allowed[rows]))

    def _moments(self, users: Users) -> Array:
        return users.moments if self.choices["timed"] else np.ones(len(users), np.int64)

    def _counts(self) -> tuple[Fading, dict[int, Prior]]:
        """Under the half-life that is chosen or being tried, with the scores at each `Timeline.settled` number."""
        if self._kept is None or self._kept[0].half_life != self.choices["half_life"]:
            self._kept = Fading(self.timeline, self.choices["half_life"]), {}
        return self._kept

    def state(self) -> State:
        return self.timeline.state()

    def restore(self, state: State, graph: Graph) -> None:
        self.timeline, self._kept = Timeline.from_state(state, graph.n_items), None
