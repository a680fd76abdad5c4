"""The one function that turns a model's scores into the lists that people see."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data.interactions import Interactions
from kgrec.models.data.queries import Allowed, Editions, Lists, Users
from kgrec.models.numerics.topk import NO_ITEM

Retrieve = Callable[[Users, int, Allowed], Lists]
"""As `Model.retrieve`."""


@dataclass(frozen=True, eq=False)
class Rules:
    """What every list of a batch must keep to."""

    editions: Editions
    repeats: bool = False
    """Whether a list may hold what its user already had. It never holds what they dislike."""
    allowed: Array | None = None
    """[n_items] flags. None allows all."""


def choose_lists(retrieve: Retrieve, users: Users, past: Interactions, k: int, rules: Rules) -> Lists:
    """Each user's best `k` items, with one edition of each work. `past` is all that they did, dislikes included.

    The model is told what is allowed, so that it cuts no shortlist before the rules have applied.
    """
    allowed, k = Allowed(rules.editions.barred(past, rules.repeats), rules.allowed), min(k, users.n_items)
    if not rules.editions.exist:
        return retrieve(users, k, allowed)

    chosen = Lists(np.full((len(users), k), NO_ITEM), np.full((len(users), k), -np.inf, np.float32))
    pending, width = np.arange(len(users)), 2 * k
    while len(pending):
        found = retrieve(users, width, allowed)
        kept = (found.items != NO_ITEM) & _is_first(rules.editions.works[found.items])
        rows, columns = np.nonzero(kept & (kept.cumsum(1) <= k))
        places = pending[rows], kept.cumsum(1)[rows, columns] - 1
        chosen.items[places], chosen.scores[places] = found.items[rows, columns], found.scores[rows, columns]
        short = np.flatnonzero((kept.sum(1) < k) & (found.items[:, -1] != NO_ITEM) & (width < users.n_items))
        pending, users, allowed, width = pending[short], users[short], allowed[short], 4 * width
    return chosen


def _is_first(groups: Array) -> Array:
    """Whether each entry of [batch, places] is the first of its value in its row."""
    order = np.argsort(groups, axis=1, kind="stable")
    is_first = np.empty(groups.shape, bool)
    np.put_along_axis(is_first, order, np.diff(np.take_along_axis(groups, order, 1), prepend=-1) != 0, 1)
    return is_first
