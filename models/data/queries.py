"""What a model is asked, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from kgrec.models.arrays import Array, csr_parts, entry_rows, spans, sparse_matrix
from kgrec.models.data.interactions import Interactions
from kgrec.models.numerics.index import VectorIndex, is_large
from kgrec.models.numerics.threads import borrowed_zeros
from kgrec.models.numerics.topk import FEW_SCORES, NO_ITEM, best_with_scores, empty_lists

NEWCOMER = -1
SCORES_PER_BATCH = 4_000_000
SHORTLISTS = (1, 4, 16)
"""Their widths, as multiples of the first."""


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

    @classmethod
    def made_up(cls, n_items: int, n_users: int = 32, n_likes: int = 16) -> "Users":
        """Newcomers who like random items, to show what a model's queries are like."""
        items = np.random.default_rng(0).integers(n_items, size=n_users * n_likes)
        history = sparse_matrix(np.arange(n_users).repeat(n_likes), items, (n_users, n_items))
        return cls.from_matrix(np.full(n_users, NEWCOMER), history)

    @cached_property
    def history(self) -> csr_array:
        """[batch, n_items] float32 ones: `events` without order or repeats."""
        return self.events.matrix(self.n_items)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Users":
        if _is_all(chosen, len(self)):
            return self
        return Users(self.rows[chosen], self.events.take(chosen), self.moments[chosen], self.n_items)

    def dense_batches(self) -> list[slice]:
        """So few at a time that a score for each item fits in memory. There is at least one."""
        return list(spans(max(1, len(self)), SCORES_PER_BATCH // max(1, self.n_items)))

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
        return cls(*empty_lists(n_lists, places))

    @classmethod
    def stacked(cls, batches: "Sequence[Lists]") -> "Lists":
        return batches[0] if len(batches) == 1 else cls(*map(np.concatenate, zip(*batches, strict=True)))

    def put(self, rows: Array, lists: "Lists") -> None:
        self.items[rows], self.scores[rows] = lists


class Prior:
    """A score for each item that is the same for all users. Keep it, since it is sorted once."""

    def __init__(self, scores: Array) -> None:
        self.scores = np.ascontiguousarray(scores, np.float32)

    @staticmethod
    @lru_cache(maxsize=4)
    def flat(n_items: int) -> "Prior":
        return Prior(np.zeros(n_items))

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
        return self if _is_all(chosen, self.barred.shape[0]) else Allowed(self.barred[chosen], self.items)

    def mask(self, scores: Array) -> Array:
        """Overwrite the [batch, n_items] scores of all other items with -inf."""
        if self.items is not None:
            scores += np.array([-np.inf, 0], np.float32).take(self.items)  # Far quicker than a masked copy.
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
        keys = np.sort(items.astype(np.int64) << 32 | np.arange(items.shape[1]))  # Quicker than a stable argsort.
        rows, lists = np.arange(len(items))[:, None], Lists.empty(len(items), min(k, self.barred.shape[1]))
        items, scores = keys >> 32, scores[rows, keys & 0xFFFFFFFF]
        is_open = self.permits(items)
        is_open[:, 1:] &= items[:, 1:] != items[:, :-1]
        if items.size:
            places, best = best_with_scores(np.where(is_open, scores, np.float32(-np.inf)), k)
            span = np.s_[:, : places.shape[1]]
            lists.items[span], lists.scores[span] = np.where(places == NO_ITEM, NO_ITEM, items[rows, places]), best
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
        barred, zeros = csr_parts(self.barred)[:2], borrowed_zeros(2 * n_items)
        keep_best_of_sum(csr_parts(left), csr_parts(right), prior.scores, prior.order, barred, flags, zeros, *lists)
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
            lists.put(rows, self[rows].best_among(*search(rows, min(width, n_items)), k))
        return lists

    def best_products(self, index: VectorIndex, queries: Array, k: int) -> Lists:
        """`best` of the inner products of [batch, dim] queries: exact, but on a large catalogue through the index."""
        if not is_large(len(index.vectors)):
            return self.best(queries @ index.vectors.T, k)
        return self.best_found(lambda rows, width: index.search(queries[rows], width, self.items), k)

    def best_with_own(self, own: csr_array, others: Callable[["Allowed"], Lists], k: int) -> Lists:
        """As `best`, where `own` [batch, n_items] stores the scores of some items, and `others` ranks the rest."""
        marks = csr_array((np.ones(own.nnz, bool), own.indices, own.indptr), own.shape)
        both = zip(padded(own), others(Allowed(self.barred + marks, self.items)), strict=True)
        items, scores = map(np.hstack, both)
        return self.best_among(items, scores, k)

    def bars_all(self, matrix: csr_array) -> bool:
        """Whether every entry of a [batch, n_items] matrix of ones is barred."""
        return not (matrix > self.barred).nnz

    def best_of_shortlists(
        self,
        shortlist: Callable[[Array, int], tuple[Array, Array, Array]],
        k: int,
        fallback: Callable[[Array], Lists] | None = None,
    ) -> Lists:
        """As `best`, from shortlists that grow until they are long enough.

        `shortlist(rows, width)` gives those rows' candidates, their scores, and for each row a ceiling on the scores
        of all other items. The rows that are in doubt to the end go to `fallback`, if there is one.
        """
        n_lists, n_items = self.barred.shape
        lists, rows, first = Lists.empty(n_lists, min(k, n_items)), np.arange(n_lists), k + k // 2 + 32
        for width in sorted({min(multiple * first, n_items) for multiple in SHORTLISTS}):
            if len(rows):
                items, scores, ceilings = shortlist(rows, width)
                lists.put(rows, self[rows].best_among(items, scores, k))
                rows = rows[(ceilings >= lists.scores[rows, -1]) & (ceilings > -np.inf)]
        if len(rows) and fallback is not None:
            lists.put(rows, fallback(rows))
        return lists


Retrieve = Callable[[Users, int, Allowed], Lists]
"""As `Model.retrieve`."""


def by_kind(ways: Sequence[tuple[Array, Retrieve]], users: Users, k: int, allowed: Allowed) -> Lists:
    """The lists of a batch whose users are of several kinds. Each way has the [batch] flags of its own."""
    lists = Lists.empty(len(users), min(k, users.n_items))
    for flags, retrieve in ways:
        if len(rows := np.flatnonzero(flags)):
            lists.put(rows, retrieve(users[rows], k, allowed[rows]))
    return lists


def padded(matrix: csr_array) -> Lists:
    """Each row's entries, in their stored order."""
    sizes = np.diff(matrix.indptr)
    is_filled = np.arange(sizes.max(initial=0)) < sizes[:, None]
    lists = Lists.empty(*is_filled.shape)
    lists.items[is_filled], lists.scores[is_filled] = matrix.indices, matrix.data
    return lists


def is_stored(matrix: csr_array, columns: Array) -> Array:
    """Whether each of [rows, places] columns is an entry in its row."""
    if not matrix.nnz:
        return np.zeros(columns.shape, bool)
    keys = entry_rows(matrix) << 32 | matrix.indices
    keys = keys if matrix.has_sorted_indices else np.sort(keys)
    wanted = (np.arange(len(columns))[:, None] << 32) + columns
    return keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted


def _is_all(chosen: Array | slice, size: int) -> bool:
    if isinstance(chosen, slice):
        return chosen.indices(size) == (0, size, 1)
    return len(chosen) == size and chosen.dtype != bool and bool((chosen == np.arange(size)).all())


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
        if self.exist and self.has_sibling[named.items].any():
            members = self._members[self.works[named.items]]
            named = Interactions.of(named.users.repeat(np.diff(members.indptr)), named.n_users, members.indices)
        return named.matrix(len(self.works))

    def of(self, items: Array) -> Array:
        """Every edition of those items."""
        return self._members[self.works[items]].indices if self.exist else items
