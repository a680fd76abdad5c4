"""What a model is asked, and what it answers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.data.interactions import Interactions
from kgrec.models.numerics.topk import NO_ITEM, best_items

NEWCOMER = -1


@dataclass(frozen=True, eq=False)
class Users:
    """A batch of queries: a history in order and the moment of asking, for each. No answer depends on another query."""

    rows: Array
    """[batch]: each user's row in training, or `NEWCOMER` for one who is known by history alone."""
    events: Interactions
    """Their likes. A history may be empty, or hold more or less than training saw."""
    moments: Array
    """[batch] int64: when each asks. None of their events is later."""
    n_items: int

    @classmethod
    def from_matrix(cls, rows: Array, history: csr_array) -> "Users":
        """For histories with no times."""
        return cls(rows, Interactions.from_matrix(history), np.zeros(len(rows), np.int64), history.shape[1])

    @cached_property
    def history(self) -> csr_array:
        """[batch, n_items] float32 ones: `events` without order or repeats."""
        return self.events.matrix(self.n_items)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Users":
        return Users(self.rows[chosen], self.events.take(chosen), self.moments[chosen], self.n_items)

    def known_to(self, n_trained_users: int) -> "Users":
        """As a model meets them that was trained on the first users only."""
        return replace(self, rows=np.where(self.rows < n_trained_users, self.rows, NEWCOMER))


class Lists(NamedTuple):
    """Each query's best items, best first."""

    items: Array
    """[batch, places], padded with `NO_ITEM`."""
    scores: Array
    """[batch, places] float32, -inf for padding."""


@dataclass(frozen=True, eq=False)
class Allowed:
    """The items that each of a batch's lists may hold."""

    barred: csr_array
    """[batch, n_items]: a stored entry is an item that one list may not hold."""
    items: Array | None = None
    """[n_items] flags that hold for every list. None allows all."""

    def __getitem__(self, chosen: Array | slice) -> "Allowed":
        return Allowed(self.barred[chosen], self.items)

    def mask(self, scores: Array) -> Array:
        """Overwrite the [batch, n_items] scores of all other items with -inf."""
        if self.items is not None:
            np.copyto(scores, -np.inf, where=~self.items)
        scores[entry_rows(self.barred), self.barred.indices] = -np.inf
        return scores

    def best(self, scores: Array, k: int) -> Lists:
        """The `k` best allowed items by [batch, n_items] scores, which it overwrites. The lower number wins a tie."""
        items = best_items(self.mask(scores), k)
        return Lists(items, np.where(items == NO_ITEM, np.float32(-np.inf), np.take_along_axis(scores, items, 1)))


class Editions:
    """The works of a catalogue. Items that link to the same entities are editions of one work."""

    def __init__(self, works: Array) -> None:
        self.works = works
        """[n_items]: each item's work, numbered by its first item."""
        self.has_sibling = np.bincount(works)[works] > 1
        self.n_spare = int((works != np.arange(len(works))).sum())
        """The editions beyond each work's first: the most places that one list can lose to them."""
        self.exist = self.n_spare > 0

    @cached_property
    def _members(self) -> csr_array:
        """[n_items, n_items]: row `w` holds the editions of work `w`."""
        return sparse_matrix(self.works, np.arange(len(self.works)), (len(self.works), len(self.works)))

    def barred(self, past: Interactions, repeats: bool) -> csr_array:
        """[batch, n_items]: every edition of what each user dislikes or, without `repeats`, has had at all."""
        named = past.dislikes() if repeats else past
        if not self.exist:
            return named.matrix(len(self.works))
        return replace(named, items=self.works[named.items]).matrix(len(self.works)) @ self._members
