"""What `Recommender` returns. `dataclasses.asdict` turns any of them into JSON values."""

from dataclasses import dataclass, field
from typing import Any, Literal

Basis = Literal["history", "liked", "popularity"]
"""What an answer rests on: a known user's history, the request's own items alone, or everyone's likes."""

ReasonKind = Literal["graph", "collaborative", "both", "repeat", "popularity"]


@dataclass(frozen=True)
class Item:
    """An item's id and title."""

    item: str
    title: str


@dataclass(frozen=True)
class Fact:
    """A triple of the graph, in its own direction. An item's node goes by the item's id."""

    head: str
    relation: str
    tail: str
    head_name: str
    tail_name: str


@dataclass(frozen=True)
class Reason:
    """One liked item's part in a score or, where none has any, the item's popularity."""

    kind: ReasonKind
    text: str
    liked: Item | None = None
    contribution: float = 0.0
    """How far the score falls without the liked item."""
    graph_contribution: float = 0.0
    """The part of that fall which graph facts carry. The rest is collaborative."""
    path: tuple[Fact, ...] = ()
    """From the liked item to the recommended one."""


@dataclass(frozen=True)
class RelationWeight:
    """A relation's share of the weight that one user gives to all relations."""

    relation: str
    name: str
    weight: float


@dataclass(frozen=True)
class Recommendation:
    """One place in a list. Scores order a list; they are not probabilities."""

    rank: int
    item: str
    title: str
    score: float
    reasons: tuple[Reason, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict, hash=False)
    """The catalogue's columns that the request named."""


@dataclass(frozen=True)
class Answer:
    """A list, best first, and what it rests on."""

    items: tuple[Recommendation, ...]
    basis: Basis
    unknown: tuple[str, ...] = ()
    """The liked items that were not found, and so were left out."""
    notes: tuple[str, ...] = ()
    """Sentences for a person: what was not found, near misses, and any fall back to popularity."""
    relations: tuple[RelationWeight, ...] = ()
    """In an explained answer: the relations that this user weighs most."""


@dataclass(frozen=True)
class Explanation:
    """Why one item scores as it does for one user. The last four fields are as in `Answer`."""

    item: str
    title: str
    score: float
    reasons: tuple[Reason, ...]
    basis: Basis
    unknown: tuple[str, ...]
    notes: tuple[str, ...]
    relations: tuple[RelationWeight, ...]


@dataclass(frozen=True)
class PastEvent:
    """One thing that a user did, as the model is shown it."""

    item: str
    title: str
    event: str
    is_like: bool
    time: str | None
    """In ISO 8601, where the data has times."""


@dataclass(frozen=True)
class PairScore:
    """The probability that a user likes an item, where liked and unseen items are equally common."""

    user: str
    item: str
    probability: float
    known_user: bool
