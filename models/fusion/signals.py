"""Signals: what a user's history says about each item, and what is known of the item and the user alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, spans, unit_rows
from kgrec.models.fusion.facts import GraphFeatures
from kgrec.models.fusion.scaling import averaging, row_sizes
from kgrec.models.fusion.spreads import FeatureWalk, Spread, kernels
from kgrec.models.numerics.least_squares import fold_in
from kgrec.models.numerics.weights import ItemWeights
from kgrec.models.system.caching import shared_property


class Likeness(NamedTuple):
    """The inner product of a history's profile in one table with the item's vector in another."""

    source: str
    target: str
    profile: Callable[[csr_array, Array, Array], Array]
    """From the histories, the source table and their product."""


def mean_vector(history: csr_array, table: Array, sums: Array) -> Array:
    return sums / row_sizes(history)[:, None]


def mean_direction(history: csr_array, table: Array, sums: Array) -> Array:
    return unit_rows(sums.copy())


def folded_in(history: csr_array, table: Array, sums: Array) -> Array:
    return fold_in(history, table)


SPREADS = ("regression", "walk", "fact_walk")
LIKENESSES = {
    "broad": Likeness("broad", "broad", mean_vector),
    "fine": Likeness("fine", "fine", mean_vector),
    "factors": Likeness("factors", "factors", folded_in),
    "taste": Likeness("taste", "taste", mean_direction),
    "taste_of_facts": Likeness("taste", "implied", mean_direction),
    "facts_of_taste": Likeness("implied", "implied", mean_direction),
    "embedding": Likeness("embedding", "embedding", mean_direction),
}
TABLES = tuple(dict.fromkeys(likeness.target for likeness in LIKENESSES.values()))
PAIR_SIGNALS = (*SPREADS, *LIKENESSES)
GRAPH_SIGNALS = ("fact_walk", "taste_of_facts", "facts_of_taste", "embedding")
ITEM_SIGNALS = (
    "popularity",
    "never_liked",
    "times_rated",
    "mean_rating",
    "fans_activity",
    "fans_mainstream",
    "features",
    "degree",
    "close_neighbours_popularity",
    "neighbours_popularity",
)
AVERAGED = ("popularity", "features", "fans_activity")
USER_SIGNALS = ("history_length", "popularity_spread", "coherence", *(f"mean_{name}" for name in AVERAGED))
SIGNALS = (*PAIR_SIGNALS, *ITEM_SIGNALS, *USER_SIGNALS)
LANES = 8
SCORES_PER_BATCH = 1_000_000


@dataclass(frozen=True, eq=False)
class Signals:
    regression: ItemWeights
    walk: ItemWeights
    facts: GraphFeatures
    tables: dict[str, Array]
    """[n_items, dim] for each of `TABLES`."""
    items: Array
    """[n_items, len(ITEM_SIGNALS)]"""

    @shared_property
    def vectors(self) -> Array:
        """[n_items, width]: the tables and then `items`, side by side, so that one product or lookup serves all."""
        return np.hstack([*(self.tables[name] for name in TABLES), self.items], dtype=np.float32)

    @shared_property
    def columns(self) -> dict[str, slice]:
        """Where each table lies in `vectors`."""
        edges = pairwise(accumulate((self.tables[name].shape[1] for name in TABLES), initial=0))
        return {name: slice(*edge) for name, edge in zip(TABLES, edges, strict=True)}

    @shared_property
    def fact_walk(self) -> FeatureWalk:
        return FeatureWalk(self.facts.leaving, self.facts.arriving, np.exp(self.item_signal("popularity") / 2))

    @shared_property
    def averaged(self) -> Array:
        """[n_items, 1 + len(AVERAGED)] float64: the square of the popularity, and then those signals."""
        columns = [self.item_signal(name).astype(np.float64) for name in AVERAGED]
        return np.stack([columns[AVERAGED.index("popularity")] ** 2, *columns], 1)

    def item_signal(self, name: str) -> Array:
        return self.items[:, ITEM_SIGNALS.index(name)]

    def state(self) -> State:
        tables = {f"table.{name}": table for name, table in self.tables.items()}
        weights = self.regression.state("regression") | self.walk.state("walk")
        return {**weights, **self.facts.state(), **tables, "items": self.items}

    @classmethod
    def from_state(cls, state: State) -> "Signals":
        regression, walk = (ItemWeights.from_state(name, state) for name in ("regression", "walk"))
        tables = {name: state[f"table.{name}"] for name in TABLES}
        return cls(regression, walk, GraphFeatures.from_state(state), tables, state["items"])


class SignalValues:
    """The signals of a batch of histories."""

    def __init__(self, signals: Signals, history: csr_array) -> None:
        self.signals = signals
        self.history = history
        self.shares = shares = averaging(history)
        self.spreads = (
            Spread(signals.regression, history),
            Spread(signals.walk, shares),
            Spread(signals.fact_walk, shares),
        )
        """One for each of `SPREADS`."""
        sums = history @ signals.vectors
        self._sums = {name: sums[:, columns] for name, columns in signals.columns.items()}
        self.profiles = [read(history, signals.tables[name], self._sums[name]) for name, _, read in LIKENESSES.values()]
        """[batch, dim] for each of `LIKENESSES`."""

    @cached_property
    def users(self) -> Array:
        """[batch, len(USER_SIGNALS)]"""
        square, *means = (self.shares @ self.signals.averaged).T
        spread = np.sqrt(np.maximum(square - means[AVERAGED.index("popularity")] ** 2, 0))
        coherence = np.linalg.norm(self._sums["taste"], axis=1) / row_sizes(self.history)
        return np.stack([np.log(row_sizes(self.history)), spread, coherence, *means], 1, dtype=np.float32)

    def inputs(self, items: Array) -> Array:
        """[batch, places, len(SIGNALS)] for `items` [batch, places]."""
        signals, inputs = self.signals, np.empty((*items.shape, len(SIGNALS)), np.float32)
        for column, spread in enumerate(self.spreads):
            inputs[..., column] = spread.at(items)
        # Loops of whole lanes are twice as quick. The zeros meet the next columns, of which `items` has enough.
        sizes = np.array([-(-profile.shape[1] // LANES) * LANES for profile in self.profiles])
        padded = np.zeros((len(items), sizes.sum()), np.float32)
        for profile, start in zip(self.profiles, sizes.cumsum() - sizes, strict=True):
            padded[:, start : start + profile.shape[1]] = profile
        starts = np.array([signals.columns[likeness.target].start for likeness in LIKENESSES.values()])
        inputs[..., len(PAIR_SIGNALS) : -len(USER_SIGNALS)] = signals.items.take(items, 0)
        numbers = np.ascontiguousarray(items, np.int32)
        kernels().read_vectors(signals.vectors, numbers, padded, starts, sizes, inputs[..., len(SPREADS) :])
        inputs[..., -len(USER_SIGNALS) :] = self.users[:, None]
        return inputs


def batch_spans(n_users: int, n_items: int) -> Iterator[slice]:
    """Batches whose arrays stay small, yet wide enough for matrix products to run at full speed."""
    return spans(n_users, int(np.clip(SCORES_PER_BATCH // n_items, 64, 128)))
