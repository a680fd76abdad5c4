"""What a model is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.data.interactions import Interactions
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.topk import NO_ITEM, best_with_scores

NEWCOMER = -1
FEW_SCORES = 200_000
"""So many are ranked densely in far less time than numba takes to load."""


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

    @classmethod
    def empty(cls, n_lists: int, places: int) -> "Lists":
        return cls(np.full((n_lists, places), NO_ITEM), np.full((n_lists, places), -np.inf, np.float32))


class Prior:
    """A score for each item that is the same for all users. Keep it, since it is sorted once."""

    def __init__(self, scores: Array) -> None:
        self.scores = np.ascontiguousarray(scores, np.float32)

    @cached_property
    def order(self) -> Array:
        return np.argsort(-self.scores, kind="stable").astype(np.int32)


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
        return Lists(*best_with_scores(self.mask(scores), k))

    def permits(self, items: Array) -> Array:
        """Flags for [batch, places] candidates. Padding is not permitted."""
        is_open = (items != NO_ITEM) & ~is_stored(self.barred, items)
        return is_open if self.items is None else is_open & self.items[items]

    def best_among(self, items: Array, scores: Array, k: int) -> Lists:
        """As `best`, from [batch, places] candidates, which may repeat or be padding, and their scores."""
        order = np.argsort(items, axis=1, kind="stable")
        items, scores = np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)
        is_open = self.permits(items) & (np.diff(items, prepend=NO_ITEM) != 0)
        lists = Lists.empty(len(items), min(k, self.barred.shape[1]))
        if items.size:
            places, best = best_with_scores(np.where(is_open, scores, np.float32(-np.inf)), k)
            span = np.s_[:, : places.shape[1]]
            lists.items[span] = np.where(places == NO_ITEM, NO_ITEM, np.take_along_axis(items, places, 1))
            lists.scores[span] = best
        return lists

    def best_of_sum(self, prior: Prior, k: int, left: csr_array | None = None, right: csr_array | None = None) -> Lists:
        """Exactly `best` of `prior + left @ right`, at the cost of the entries met.

        With no `right`, `left` is the [batch, n_items] scores themselves. With neither, the prior alone counts.
        """
        n_lists, n_items = self.barred.shape
        left = csr_array((n_lists, n_items), dtype=np.float32) if left is None else left
        if n_lists * n_items <= FEW_SCORES and not is_large(n_items):
            scores = (left if right is None else left @ right).toarray().astype(np.float32, copy=False)
            return self.best(np.add(scores, prior.scores, out=scores), k)
        from kgrec.models.numerics.topk_kernels import keep_best_of_sum

        if right is None:
            left, right = eye_array(n_lists, dtype=np.float32, format="csr"), left
        lists, flags = Lists.empty(n_lists, min(k, n_items)), np.empty(0, bool) if self.items is None else self.items
        barred = _parts(self.barred)[:2]
        keep_best_of_sum(_parts(left), _parts(right), prior.scores, prior.order, barred, flags, *lists)
        return lists

    def best_found(self, search: Callable[[Array, int], tuple[Array, Array]], k: int) -> Lists:
        """As `best`, from a search that knows `items` but not what is barred.

        `search(rows, width)` gives scored candidates for those rows of the batch. Each row is asked for enough to spare
        all that it bars, in steps that make rows share a call.
        """
        (n_lists, n_items), spare = self.barred.shape, np.diff(self.barred.indptr)
        lists, widths = Lists.empty(n_lists, min(k, n_items)), k + 2 ** np.ceil(np.log2(spare.clip(16))).astype(int)
        for width in np.unique(widths).tolist():
            rows = np.flatnonzero(widths == width)
            allowed = self if len(rows) == n_lists else self[rows]
            lists.items[rows], lists.scores[rows] = allowed.best_among(*search(rows, min(width, n_items)), k)
        return lists


def is_stored(matrix: csr_array, columns: Array) -> Array:
    """Whether each of [rows, places] columns is an entry in its row."""
    if not matrix.nnz:
        return np.zeros(columns.shape, bool)
    keys = entry_rows(matrix) << 32 | matrix.indices
    keys = keys if matrix.has_sorted_indices else np.sort(keys)
    wanted = (np.arange(len(columns))[:, None] << 32) + columns
    return keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted


def _parts(matrix: csr_array) -> tuple[Array, Array, Array]:
    return matrix.indptr, matrix.indices, matrix.data.astype(np.float32, copy=False)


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
