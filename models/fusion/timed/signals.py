"""What the past says of items: which follow which, which are alike, and how each has fared."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, sparse_from_state, sparse_to_state
from kgrec.models.data import Interactions
from kgrec.models.data.trends import Timeline
from kgrec.models.fusion.spreads import FeatureWalk
from kgrec.models.fusion.timed.trends import Trends
from kgrec.models.numerics.weights import ItemWeights
from kgrec.models.system.caching import shared_property

WEIGHTS = ("regression", "follows", "precedes", "vogue")
TABLES = ("taste", "from", "to", "facts from", "facts to")
CONTENTS = ("facts", "words")
ITEM_STATISTICS = (
    *("popularity", "never liked", "picked", "picked lately", "idle", "lifetime"),
    *("repeat rate", "loyalty", "fans' activity", "strength", "quantity", "price", "facts"),
)


@dataclass(frozen=True, eq=False)
class TimedSignals:
    weights: dict[str, ItemWeights]
    tables: dict[str, Array]
    """[n_items, dim] each."""
    contents: dict[str, csr_array]
    """[n_items, features] each, with rows of unit length."""
    items: Array
    """[n_items, len(ITEM_STATISTICS)]"""
    first_likes: Array
    """[n_items]: when each item was first liked, or else the end of the events."""
    timeline: Timeline
    half_life: float
    usual_weight: float
    singly: bool
    """As in `Occasions`."""

    def strengths(self, events: Interactions) -> Array:
        return np.sqrt(events.weights / np.float32(self.usual_weight))

    @shared_property
    def sources(self) -> dict[str, ItemWeights | FeatureWalk]:
        """What spreads a history over the catalogue, for each of `WEIGHTS` and `CONTENTS`."""
        appeal = np.exp(self.items[:, ITEM_STATISTICS.index("picked")] / 2)
        return self.weights | {name: FeatureWalk(each, each, appeal) for name, each in self.contents.items()}

    @shared_property
    def trends(self) -> Trends:
        return Trends(self.timeline, self.half_life)

    def state(self) -> State:
        state = {f"table.{name}": table for name, table in self.tables.items()} | self.timeline.state()
        for name, weights in self.weights.items():
            state |= weights.state(name)
        for name, vectors in self.contents.items():
            state |= sparse_to_state(f"content.{name}", vectors)
        numbers = np.array([self.half_life, self.usual_weight, self.singly])
        return state | {"items": self.items, "first likes": self.first_likes, "numbers": numbers}

    @classmethod
    def from_state(cls, state: State) -> "TimedSignals":
        half_life, usual_weight, singly = state["numbers"].tolist()
        return cls(
            {name: ItemWeights.from_state(name, state) for name in WEIGHTS},
            {name: state[f"table.{name}"] for name in TABLES},
            {name: sparse_from_state(f"content.{name}", state) for name in CONTENTS},
            state["items"],
            state["first likes"],
            Timeline.from_state(state, len(state["items"])),
            half_life,
            usual_weight,
            bool(singly),
        )
