"""Scoring and ranking for many users, in bounded memory and on every core."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, spans
from kgrec.models.contract import Model
from kgrec.models.data import queries
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.queries import Editions, Retrieve, Users, is_stored
from kgrec.models.evaluation.metrics import ranking_metric
from kgrec.models.lists.choosing import Rules, choose_lists
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.threads import in_threads

LARGE_BATCH = 256
"""Of users on a large catalogue, where a batch holds no score for each item."""


def batch_size(n_items: int) -> int:
    return LARGE_BATCH if is_large(n_items) else max(1, queries.SCORES_PER_BATCH // max(n_items, 1))


def user_batches(n_users: int, n_items: int) -> Iterator[slice]:
    return spans(n_users, batch_size(n_items))


def pair_scores(model: Model[Any], users: Users, positions: Array, items: Array) -> Array:
    """`Model.score_pairs` for any number of users. `positions` ascend."""
    scores = np.empty(len(items), np.float32)

    def score(batch: slice) -> None:
        span = slice(*np.searchsorted(positions, [batch.start, batch.stop]))
        scores[span] = model.score_pairs(users[batch], positions[span] - batch.start, items[span].astype(np.int64))

    in_threads(score, user_batches(len(users), users.n_items))
    return scores


def click_scores(model: Model[Any], holdout: Holdout) -> Array:
    """The raw score of each of `holdout.pairs`."""
    return pair_scores(model, holdout.users, np.searchsorted(holdout.numbers, holdout.pairs.users), holdout.pairs.items)


@dataclass(frozen=True, eq=False)
class Ranking:
    """The lists of the users who have a target."""

    users: Array
    items: Array
    """[n_users, places], padded with `NO_ITEM`."""
    hits: Array
    n_relevant: Array

    def per_user(self, name: str, k: int) -> Array:
        return ranking_metric(name, k, self.hits, self.n_relevant)


def full_ranking(retrieve: Retrieve, holdout: Holdout, editions: Editions, k: int) -> Ranking:
    """The list that serving would give each user with a target, from the whole catalogue."""
    n_items, n_relevant = holdout.users.n_items, np.diff(holdout.targets.indptr)
    asked, rules = np.flatnonzero(n_relevant), Rules(editions, holdout.repeats)
    items = np.empty((len(asked), min(k, n_items)), np.int32)
    hits = np.empty(items.shape, bool)

    def rank(batch: slice) -> None:
        chosen = asked[batch]
        items[batch] = best = choose_lists(retrieve, holdout.users[chosen], holdout.past.take(chosen), k, rules).items
        hits[batch] = is_stored(holdout.targets[chosen], best)

    in_threads(rank, user_batches(len(asked), n_items))
    return Ranking(holdout.numbers[asked], items, hits, n_relevant[asked])
