"""Signals: what a user's history says about each item, and what is known of the item and the user alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State
from kgrec.models.fusion.facts import GraphFeatures
from kgrec.models.fusion.scaling import averaging, row_sizes, unit_rows
from kgrec.models.numerics.least_squares import fold_in
from kgrec.models.numerics.weights import ItemWeights


class Likeness(NamedTuple):
    """The inner product of a history's profile in one table with the item's vector in another."""

    source: str
    target: str
    profile: Callable[[csr_array, Array], Array]


def mean_vector(history: csr_array, table: Array) -> Array:
    return history @ table / row_sizes(history)[:, None]


def mean_direction(history: csr_array, table: Array) -> Array:
    return unit_rows(history @ table)


SPREADS = ("regression", "walk", "fact_walk")
LIKENESSES = {
    "broad": Likeness("broad", "broad", mean_vector),
    "fine": Likeness("fine", "fine", mean_vector),
    "factors": Likeness("factors", "factors", fold_in),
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

    @cached_property
    def vectors(self) -> Array:
        """[n_items, width]: the tables and then `items`, side by side, so that one product or lookup serves all."""
        return np.hstack([*(self.tables[name] for name in TABLES), self.items], dtype=np.float32)

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each table lies in `vectors`."""
        edges = pairwise(accumulate((self.tables[name].shape[1] for name in TABLES), initial=0))
        return {name: slice(*edge) for name, edge in zip(TABLES, edges, strict=True)}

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


class PairSignalValues:
    """The signals of a batch of histories, for chosen items."""

    def __init__(self, signals: Signals, history: csr_array) -> None:
        self.signals = signals
        self.history = history
        self.shares = averaging(history)
        self.profiles = [profile(history, signals.tables[source]) for source, _, profile in LIKENESSES.values()]
        """[batch, dim] for each of `LIKENESSES`."""

    @cached_property
    def users(self) -> Array:
        """[batch, len(USER_SIGNALS)]"""
        shares, popularity = self.shares, self.signals.item_signal("popularity").astype(np.float64)
        spread = np.sqrt(np.maximum(shares @ popularity**2 - (shares @ popularity) ** 2, 0))
        coherence = np.linalg.norm(shares @ self.signals.tables["taste"], axis=1)
        means = [shares @ self.signals.item_signal(name) for name in AVERAGED]
        return np.stack([np.log(row_sizes(self.history)), spread, coherence, *means], 1, dtype=np.float32)

    def inputs(self, positions: Array, items: Array) -> Array:
        """[n, places, len(SIGNALS)] for `items` [n, places], each row for the user at one of `positions` [n]."""
        inputs = np.empty((*items.shape, len(SIGNALS)), np.float32)
        for column, spread in enumerate(self._spreads_at(positions.repeat(items.shape[1]), items.ravel())):
            inputs[..., column] = spread.reshape(items.shape)
        vectors = self.signals.vectors.take(items, 0)
        for column, (likeness, profile) in enumerate(zip(LIKENESSES.values(), self.profiles, strict=True)):
            targets = vectors[..., self.signals.columns[likeness.target]]
            inputs[..., len(SPREADS) + column] = (targets @ profile[positions, :, None])[..., 0]
        inputs[..., len(PAIR_SIGNALS) : -len(USER_SIGNALS)] = vectors[..., -len(ITEM_SIGNALS) :]
        inputs[..., -len(USER_SIGNALS) :] = self.users[positions, None]
        return inputs

    def _spreads_at(self, positions: Array, items: Array) -> list[Array]:
        return [
            self.signals.regression.pair_scores(self.history, positions, items),
            self.signals.walk.pair_scores(self.shares, positions, items),
            self.signals.facts.walk_to(self.shares, positions, items),
        ]


class SignalValues(PairSignalValues):
    """The same for the whole catalogue."""

    def __init__(self, signals: Signals, history: csr_array) -> None:
        super().__init__(signals, history)
        shares = self.shares
        self.spreads = [signals.regression.scores(history), signals.walk.scores(shares), signals.facts.walk(shares)]
        """[batch, n_items] for each of `SPREADS`."""

    def _spreads_at(self, positions: Array, items: Array) -> list[Array]:
        return [spread[positions, items] for spread in self.spreads]


def batch_spans(n_users: int, n_items: int) -> Iterator[slice]:
    """Batches whose arrays stay small, yet wide enough for matrix products to run at full speed."""
    size = int(np.clip(SCORES_PER_BATCH // n_items, 32, 128))
    return (slice(start, start + size) for start in range(0, n_users, size))
