"""Scoring and ranking for many users, in bounded memory and on every core."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.contract import Model
from kgrec.models.data import Pairs, Users
from kgrec.models.evaluation.metrics import ranking_metric
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM, best_items

SCORES_PER_BATCH = 4_000_000

UserLookup = Callable[[Array], Users]


def user_batches(n_users: int, n_items: int) -> Iterator[slice]:
    size = max(1, SCORES_PER_BATCH // max(n_items, 1))
    return (slice(start, start + size) for start in range(0, n_users, size))


def click_scores(model: Model[Any], lookup: UserLookup, pairs: Pairs, n_items: int) -> Array:
    """[len(pairs)] raw scores."""
    rows, positions = np.unique(pairs.users, return_inverse=True)
    scores = np.empty(len(pairs), np.float32)

    def score(batch: slice) -> None:
        span = slice(*np.searchsorted(positions, [batch.start, batch.stop]))
        items = pairs.items[span].astype(np.int64)
        scores[span] = model.score_pairs(lookup(rows[batch]), positions[span] - batch.start, items)

    in_threads(score, user_batches(len(rows), n_items))
    return scores


@dataclass(frozen=True, eq=False)
class Ranking:
    """The lists of the users who have a held-out positive."""

    users: Array
    items: Array
    """[n_users, places], padded with `NO_ITEM`."""
    hits: Array
    n_relevant: Array

    def per_user(self, name: str, k: int) -> Array:
        return ranking_metric(name, k, self.hits, self.n_relevant)


def full_ranking(
    model: Model[Any], lookup: UserLookup, relevant: csr_array, hidden: csr_array, k: int, among: Array | None = None
) -> Ranking:
    """Rank the whole catalogue, less `hidden`, for each user with something in `relevant`.

    With `among`, only those items are ranked, and the matrices and the result number them by their place in it.
    """
    n_items = relevant.shape[1]
    n_relevant = np.diff(relevant.indptr)
    rows = np.flatnonzero(n_relevant)
    items = np.empty((len(rows), min(k, n_items)), np.int32)
    hits = np.empty(items.shape, bool)

    def rank(batch: slice) -> None:
        scores = model.score_items(lookup(rows[batch]))
        scores = scores if among is None else scores[:, among]
        known = hidden[rows[batch]]
        scores[entry_rows(known), known.indices] = -np.inf
        items[batch] = best = best_items(scores, k)
        wanted = relevant[rows[batch]].astype(bool).toarray()
        hits[batch] = np.take_along_axis(wanted, best, 1) & (best != NO_ITEM)

    in_threads(rank, user_batches(len(rows), n_items if among is None else int(among.max()) + 1))
    return Ranking(rows, items, hits, n_relevant[rows])
