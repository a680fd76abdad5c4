"""The one function that turns a model's scores into the lists that people see."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array, vstack

from kgrec.models.arrays import Array
from kgrec.models.data.interactions import Interactions
from kgrec.models.data.queries import Allowed, Editions, Lists, Retrieve, Users, by_kind
from kgrec.models.lists.caps import Caps
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.topk import NO_ITEM

MOST_BARRED = 512
FIRST_UNDER_CAPS = 80


@dataclass(frozen=True, eq=False)
class Rules:
    """What every list of a batch must keep to."""

    editions: Editions
    repeats: bool = False
    """Whether a list may hold what its user already had. It never holds what they dislike."""
    allowed: Array | None = None
    """[n_items] flags. None allows all."""
    caps: Caps | None = None
    boosts: Array | None = None
    """[n_items] factors over 0. An item competes as if its place in the model's order were divided by its factor."""


def choose_lists(retrieve: Retrieve, users: Users, past: Interactions, k: int, rules: Rules) -> Lists:
    """Each user's best `k` items, with one edition of each work. `past` is all that they did, dislikes included.

    The model is told what is allowed, so that it cuts no shortlist before the rules have applied. Where editions, caps
    or boosts leave a list short, it is asked again for more.
    """
    allowed, k = Allowed(rules.editions.barred(past, rules.repeats), rules.allowed), min(k, users.n_items)
    if is_large(users.n_items):
        retrieve = partial(_with_few_barred, retrieve)
    if not rules.editions.exist and rules.caps is None and rules.boosts is None:
        return retrieve(users, k, allowed)
    if rules.caps is not None and rules.boosts is None:  # A boost counts places, so it needs every item.
        return _capped(retrieve, users, k, allowed, rules.caps, rules.editions.works)

    chosen = Lists.empty(len(users), k)
    reach = 1 if rules.boosts is None else min(max(1, rules.boosts.max()), users.n_items)
    spare = 7 * k if rules.caps is not None else k if rules.boosts is not None else min(k, rules.editions.n_spare)
    pending, width = np.arange(len(users)), int((k + spare) * reach)
    while len(pending):
        found = retrieve(users, min(width, users.n_items), allowed)
        has_more = (found.items[:, -1] != NO_ITEM) & (width < users.n_items)
        if rules.boosts is not None:
            found = _boosted(found, rules.boosts, has_more)
        if rules.caps is None:
            kept = found.items != NO_ITEM
            doubtful = np.flatnonzero(rules.editions.has_sibling[found.items].sum(1) > 1)
            kept[doubtful] &= _is_first(rules.editions.works[found.items[doubtful]])
        else:
            kept = np.stack([rules.caps.fitting(row, k, rules.editions.works) for row in found.items])
        is_whole = kept[:, :k].all(1)
        whole, gapped = pending[is_whole], np.flatnonzero(~is_whole)
        chosen.items[whole], chosen.scores[whole] = found.items[is_whole, :k], found.scores[is_whole, :k]
        ranks = kept[gapped].cumsum(1)
        among, columns = np.nonzero(kept[gapped] & (ranks <= k))
        rows, places = gapped[among], (pending[gapped[among]], ranks[among, columns] - 1)
        chosen.items[places], chosen.scores[places] = found.items[rows, columns], found.scores[rows, columns]
        short = np.flatnonzero((kept.sum(1) < k) & has_more)
        if not len(short):
            break
        pending, users, allowed, width = pending[short], users[short], allowed[short], width * 4
    return chosen


def _capped(retrieve: Retrieve, users: Users, k: int, allowed: Allowed, caps: Caps, works: Array) -> Lists:
    """Each round adds to the lists from the groups that still have room.

    A model with a shortlist may order items differently once others are barred. So no round depends on `k` or undoes
    an earlier one, and pages agree. An item that an earlier round overlooked scores no more than the one before it.
    """
    chosen, pending, width = Lists.empty(len(users), k), np.arange(len(users)), FIRST_UNDER_CAPS
    while len(pending):
        found, shut = retrieve(users, min(width, users.n_items), allowed), {}
        for row, owner in enumerate(pending.tolist()):
            items, scores = (np.concatenate([old[owner], new[row]]) for old, new in zip(chosen, found, strict=True))
            kept = np.flatnonzero(caps.fitting(items, k, works))
            chosen.items[owner, : len(kept)], chosen.scores[owner, : len(kept)] = items[kept], scores[kept]
            if len(kept) < k and items[-1] != NO_ITEM and width < users.n_items:
                shut[row] = caps.shut_out(items[kept])
        if not shut:
            break
        short = np.array(list(shut))
        allowed = Allowed(allowed.barred[short] + vstack(list(shut.values()), format="csr"), allowed.items)
        pending, users, width = pending[short], users[short], width + width // 3
    return Lists(chosen.items, np.minimum.accumulate(chosen.scores, axis=1))


def _with_few_barred(retrieve: Retrieve, users: Users, k: int, allowed: Allowed) -> Lists:
    """An index is asked for as many more items as a list bars. Where those are very many, they become a filter."""
    is_heavy = np.diff(allowed.barred.indptr) > MOST_BARRED
    if not is_heavy.any():
        return retrieve(users, k, allowed)

    def filtered(user: Users, k: int, own: Allowed) -> Lists:
        flags = np.ones(user.n_items, bool) if own.items is None else own.items.copy()
        flags[own.barred.indices] = False
        return retrieve(user, k, Allowed(csr_array(own.barred.shape, dtype=np.float32), flags))

    alone = [(np.arange(len(users)) == row, filtered) for row in np.flatnonzero(is_heavy)]
    return by_kind([(~is_heavy, retrieve), *alone], users, k, allowed)


def _boosted(found: Lists, boosts: Array, has_more: Array) -> Lists:
    """In the boosted order, as far as no item that lies beyond `found` could come between."""
    width = found.items.shape[1]
    places = np.where(found.items == NO_ITEM, np.inf, np.arange(1, width + 1) / boosts[found.items])
    places[has_more[:, None] & (places > (width + 1) / boosts.max())] = np.inf
    order = np.argsort(places, axis=1, kind="stable")
    items = np.where(np.isinf(places), NO_ITEM, found.items)
    return Lists(np.take_along_axis(items, order, 1), np.take_along_axis(found.scores, order, 1))


def _is_first(groups: Array) -> Array:
    """Whether each entry of [batch, places] is the first of its value in its row."""
    order = np.argsort(groups, axis=1, kind="stable")
    is_first = np.empty(groups.shape, bool)
    np.put_along_axis(is_first, order, np.diff(np.take_along_axis(groups, order, 1), prepend=-1) != 0, 1)
    return is_first
