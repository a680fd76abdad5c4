"""Whether the newest rows look like people. No model is evaluated on all of them, and they set the trend."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from kgrec.assets.promotion.change import Change
from kgrec.assets.promotion.findings import Finding, share_of
from kgrec.models.arrays import Array
from kgrec.models.data.interactions import Interactions
from kgrec.models.data.trends import Timeline, faded
from kgrec.models.data.vocabulary import UNKNOWN

TOP = 10
MOST_PUSHED = 2
"""So many of the top ten may owe their places to any crowd: a campaign or a story does that."""
CROWD = 10
"""The fewest accounts, or ids, that count as a pattern."""
LIKENESS = 0.4
"""Accounts act in lockstep when they are this far along the way from the usual likeness to being the same."""
ENOUGH_USERS = 30
FAVOURITES = 0.1
"""The share of items that count as the recent favourites."""
RESPELLING = re.compile(r"^0+(?=.)|\.0+$")
"""What a trip through a spreadsheet or a column of floats does to an id."""


def newest_findings(change: Change) -> Iterator[Finding]:
    wording = "{} of the top ten for a new visitor were put there by new accounts that act unlike the others"
    yield Finding("top ten pushed", _pushed(change) / TOP, MOST_PUSHED / TOP, wording)
    wording = "the new rows miss {} of the usual pull towards popular items, as if their items were random or renamed"
    yield Finding("new rows astray", _astray(change), 0.75, wording)
    champion, dataset = change.champion, change.dataset
    for kind, known, ids, old in (
        ("user", champion.users.ids, dataset.users.ids, change.old_users),
        ("item", champion.catalogue.items.ids, dataset.catalogue.items.ids, change.old_items),
    ):
        wording = f"{{}} of the new {kind} ids are old ones but for a final '.0' or leading zeros"
        new = [ids[number] for number in np.flatnonzero(old == UNKNOWN)]
        yield Finding(f"{kind} ids respelled", _respelled(known, new), 0.25, wording)


def _respelled(known: list[str], new: list[str]) -> float:
    if len(new) < CROWD:
        return 0.0
    plain = {RESPELLING.sub("", each) for each in known if each}
    found = np.array([RESPELLING.sub("", each) in plain for each in new])
    return share_of(found) if found.sum() >= CROWD else 0.0


def _pushed(change: Change) -> int:
    """How many of the top ten are there for newcomers alone, if those act in lockstep or known users shun them.

    Real new customers differ from one another, and want much what the old ones want.
    """
    data, n_items = change.everything, change.everything.n_items
    likes, is_newcomer = data.events, change.old_users[: data.n_users] == UNKNOWN
    anonymous = data.anonymous.where(~_is_new_anonymous(change))
    known = Timeline.of(likes.where(~is_newcomer[likes.users]), anonymous, n_items)
    weights = faded(known.times, data.timeline.end, data.timeline.daily_half_life) if data.traits.timed else None
    without = np.bincount(known.items, weights, n_items)
    top, usual_top = np.argsort(-data.daily_trend, kind="stable")[: 10 * TOP], np.argsort(-without, kind="stable")[:TOP]
    boosted = np.setdiff1d(top[np.expm1(data.daily_trend[top]) > 2 * without[top]], usual_top)
    pushed = np.intersect1d(boosted, top[:TOP])
    if len(pushed) <= MOST_PUSHED:
        return 0

    is_suspect = _in_lockstep(data.positives, is_newcomer, pushed, usual_top) or _are_shunned(change, pushed, boosted)
    return len(pushed) if is_suspect else 0


def _in_lockstep(likes: csr_array, is_newcomer: Array, pushed: Array, usual_top: Array) -> bool:
    """Whether most of the push comes from newcomers who each like several of the items, and resemble one another."""
    held = likes[:, pushed].sum(1) * is_newcomer
    if share_of(held > MOST_PUSHED, held) < 0.5:
        return False
    usual = _likeness(likes[np.flatnonzero(~is_newcomer)], usual_top)
    return _likeness(likes[np.flatnonzero(held > MOST_PUSHED)], pushed) > usual + LIKENESS * (1 - usual)


def _are_shunned(change: Change, *groups: Array) -> bool:
    """Whether a group of items has a quarter of the newcomers' new likes, and next to none of the known users'."""
    today, anonymous = change.today, change.everything.anonymous
    is_like, is_newcomers = change.is_new & (today.weights > 0), change.old_users[today.users] == UNKNOWN
    by_newcomers = np.r_[today.items[is_like & is_newcomers], anonymous.items[_is_new_anonymous(change)]]
    by_known = today.items[is_like & ~is_newcomers]
    shares = [(share_of(np.isin(by_newcomers, items)), share_of(np.isin(by_known, items))) for items in groups]
    return any(new >= 0.25 and new * len(by_known) >= 2 * CROWD and known < new / 10 for new, known in shares)


def _is_new_anonymous(change: Change) -> Array:
    return change.is_later(change.everything.anonymous.times) & change.timed


def _likeness(likes: csr_array, items: Array) -> float:
    """The mean cosine between the likes of two users, each drawn in proportion to how many of `items` they like."""
    weights = likes[:, items].sum(1).astype(np.float64)
    if np.count_nonzero(weights) < CROWD:
        return 0.0
    summed = (weights / np.sqrt(np.maximum(np.diff(likes.indptr), 1))) @ likes
    with_self = np.square(weights).sum()
    return float((np.square(summed).sum() - with_self) / (weights.sum() ** 2 - with_self))


def _astray(change: Change) -> float:
    """0 where the new likes go to recent favourites as much as the likes before them did, and 1 for chance or less.

    Each user has one vote. Likes that gather on a few other items are a sale or a launch, and count as 0.
    """
    likes, timeline, end = change.everything.events, change.everything.timeline, change.end
    is_new, old_times = change.is_later(likes.times), likes.times[likes.times < end]
    if not change.timed or not 0 < (size := np.count_nonzero(is_new)) <= len(old_times) / 2:
        return 0.0
    start = int(np.partition(old_times, -size)[-size])
    new, usual = likes.where(is_new), likes.where((likes.times < end) & (likes.times >= start))
    if min(np.count_nonzero(each.sizes) for each in (new, usual)) < ENOUGH_USERS:
        return 0.0
    if len(np.unique(new.items)) < 0.7 * len(np.unique(usual.items)):
        return 0.0

    def shares(window: Interactions, since: int) -> tuple[float, float]:
        """Of the likes that go to items known by then, and of those among them that go to the favourites."""
        counts = timeline.counts(timeline.half_life, int(np.searchsorted(timeline.times, since)))
        favourites = np.argsort(-counts, kind="stable")[: int(np.count_nonzero(counts) * FAVOURITES)]
        votes, is_known = 1 / window.sizes[window.users], counts[window.items] > 0
        return share_of(is_known, votes), share_of(np.isin(window.items[is_known], favourites), votes[is_known])

    (known, favoured), (usually_known, usually_favoured) = shares(new, end), shares(usual, start)
    if usually_known > 0.5 and known < usually_known / 20:
        return 1.0
    if usually_favoured < 3 * FAVOURITES or known < 0.25:
        return 0.0
    return float(np.clip((usually_favoured - favoured) / (usually_favoured - FAVOURITES), 0, 1))
