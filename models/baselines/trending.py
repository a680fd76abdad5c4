"""The same list for everyone: the items with the most recent likes."""

import numpy as np
from pydantic import PositiveFloat

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.trends import Timeline
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.graph import Graph
from kgrec.models.numerics.search import climb
from kgrec.models.settings import Between, StrictSettings


class TrendingSettings(StrictSettings):
    half_life: PositiveFloat | None = None
    """The days in which a like loses half its weight. Left out, it is chosen on validation."""


class Trending(Model[TrendingSettings]):
    """score(u, i) = log(1 + the sum of 2^(-age / half_life) over i's likes before the moment of asking).

    Anonymous likes count. With no times, it is popularity.
    """

    name = "trending"
    Settings = TrendingSettings
    search_space = {"half_life": Between(0.25, 2000.0, log=True)}
    uses_graph = False

    timeline: Timeline

    def fit(self, data: TrainingData, run: Run) -> None:
        self.timeline = data.timeline
        self.choices = dict(run.choices or {"half_life": self.settings.half_life, "timed": data.traits.timed})
        if self.choices["half_life"] is None:

            def score(half_life: float) -> float:
                self.choices["half_life"] = half_life
                return validation_score(self, data, run.objective)

            start = self.timeline.half_life
            self.choices["half_life"] = climb(score, start) if data.traits.timed and data.valid else start

    def score_items(self, users: Users) -> Array:
        moments = users.moments if self.choices["timed"] else np.ones(len(users), np.int64)
        counts, rows = self.timeline.counts_before(moments, self.choices["half_life"])
        return np.log1p(counts)[rows]

    def state(self) -> State:
        return self.timeline.state()

    def restore(self, state: State, graph: Graph) -> None:
        self.timeline = Timeline.from_state(state, graph.n_items)
