"""How far the lists that are about to be served have moved."""

import numpy as np

from kgrec.assets.promotion.findings import Finding, share_of
from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data import Users
from kgrec.models.data.vocabulary import UNKNOWN
from kgrec.models.lists.choosing import Rules, choose_lists
from kgrec.models.numerics.topk import NO_ITEM

SAMPLE, TOP, MOST_DEPTH = 200, 10, 100


def list_findings(champion: Bundle, twin: Bundle, candidate: Bundle) -> list[Finding]:
    """A refit is never evaluated, so its lists must bear some likeness to ones that were.

    Movement alone is no fault: news moves every list every day, and so does a better recipe.
    """
    shared = np.flatnonzero(champion.users.numbers(candidate.users.ids) != UNKNOWN)
    shared = shared[candidate.history.sizes[shared] > 0]
    users = candidate.users.names(np.random.default_rng(0).permutation(shared)[:SAMPLE])
    depth = int(np.clip(len(candidate.catalogue.items) // 40, TOP, MOST_DEPTH))
    old, evaluated = (_lists(bundle, users, depth, candidate) for bundle in (champion, twin))
    new, old_trend, trend = (
        _lists(candidate, users, TOP, candidate),
        _trend(champion, candidate),
        _trend(candidate, candidate),
    )

    def moved(others: Array) -> float:
        return share_of(~(new[:, :, None] == others[:, None, :]).any(2)[new != NO_ITEM])

    familiar = np.hstack([old, evaluated, np.tile(trend[:depth], (len(users), 1))])
    wording = "{} of what it would recommend is unlike the champion's lists, its evaluated version's and the trend"
    return [
        Finding("top tens moved", moved(old[:, :TOP]), 1, ""),
        Finding("anonymous top ten moved", share_of(~np.isin(trend[:TOP], old_trend[:TOP])), 1, ""),
        Finding("top tens unfamiliar", moved(familiar), 0.9, wording),
    ]


def _lists(bundle: Bundle, user_ids: list[str], k: int, numbered_by: Bundle) -> Array:
    """[users, k]"""
    if not user_ids:
        return np.empty((0, k), np.int64)
    rows = bundle.users.numbers(user_ids)
    past, catalogue = bundle.history.take(rows), bundle.catalogue
    past = past.where(rows[past.users] != UNKNOWN)  # A twin of some nights ago meets later users as newcomers.
    users = Users(rows, past.likes(), np.full(len(rows), bundle.end), len(catalogue.items))
    rules = Rules(catalogue.editions, bundle.traits.repeats)
    items = choose_lists(bundle.ranker.retrieve, users.known_to(bundle.n_trained_users), past, k, rules).items
    return np.where(items == NO_ITEM, NO_ITEM, numbered_by.catalogue.items.numbers(catalogue.items.ids)[items])


def _trend(bundle: Bundle, numbered_by: Bundle) -> Array:
    best = np.argsort(-bundle.trend, kind="stable")[:MOST_DEPTH]
    return numbered_by.catalogue.items.numbers(bundle.catalogue.items.names(best))
