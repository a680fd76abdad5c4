"""Whether what the champion was made from is still there: its rows, users, times, items, titles and links."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kgrec.assets.promotion.change import Change
from kgrec.assets.promotion.findings import Finding, share_of
from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.models.arrays import Array
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.events import PLAIN, RATING
from kgrec.models.data.interactions import DAY
from kgrec.models.data.span import time_span
from kgrec.models.data.vocabulary import UNKNOWN

MOST, ALMOST_ALL = 0.5, 0.9
"""Limits for what a shop changes in the ordinary way, but not all at once."""
ENOUGH_ROWS, ENOUGH_USERS = 100, 10
"""Fewer could be gone because a few users are."""
SHRINKAGE, DEPARTURES, REWRITTEN, LINK_RATE = (
    "rows lost over time",
    "users lost over time",
    "rows rewritten",
    "link rate",
)
RUNNING_TOTALS = (SHRINKAGE, DEPARTURES, REWRITTEN)
"""Each champion hands these on, so that no series of small losses can pass for healthy days."""


@dataclass(frozen=True)
class Past:
    """What a champion's version records beside its data."""

    figures: dict[str, float]
    departed: int = 0
    """Its users who have been erased because they left the source."""


def row_findings(change: Change, past: Past, settings: PromotionSettings) -> Iterator[Finding]:
    expected, today, limit = change.expected, change.today, settings.max_fall
    is_lost, n_rows = change.counterparts == UNKNOWN, max(len(expected.items), 1)
    stays = np.isin(np.arange(expected.n_users), change.old_users)[expected.sizes > 0]
    n_users, gone = max(len(stays) + past.departed, 1), np.count_nonzero(~stays) + past.departed
    yield Finding("rows lost", share_of(is_lost), limit, "{} of its rows are gone")
    # However few the users are, one may leave. The factor is for rounding.
    user_limit = max(limit, 1.000001 / n_users)
    yield Finding("users lost", gone / n_users, user_limit, "{} of its users are gone")

    for name, kind, lost, added, total, most in (
        (SHRINKAGE, "rows", is_lost.sum(), change.is_added.sum(), n_rows, limit),
        (DEPARTURES, "users", gone, (change.old_users == UNKNOWN).sum(), n_users, user_limit),
    ):
        fall = max(1 - (1 - past.figures.get(name, 0)) * float(total - lost + added) / total, 0)
        if lost / total <= most:
            yield Finding(name, fall, most, f"the {kind} have dwindled by {{}} over the last retrainings")

    # A rewritten row is one that a user has lost while gaining another in the past.
    owners = change.old_users[today.users[change.is_added & ~change.is_new if change.timed else change.is_added]]
    gained = np.bincount(owners[owners != UNKNOWN], minlength=expected.n_users)
    rewritten = np.minimum(np.bincount(expected.users[is_lost], minlength=expected.n_users), gained).sum()
    earlier = past.figures.get(REWRITTEN, 0) * min(np.count_nonzero(~is_lost) / max(len(today.items), 1), 1)
    wording = "{} of its rows now name another item or give the opposite verdict"
    wording += ", counting earlier retrainings" if earlier else ""
    yield Finding(REWRITTEN, float(rewritten / n_rows + earlier), settings.max_rewritten, wording)

    yield from _event_findings(change)
    yield from _time_findings(change, is_lost)


def _event_findings(change: Change) -> Iterator[Finding]:
    names = list(change.champion.traits.events)
    for name, count in zip(names, np.bincount(change.expected.events, minlength=len(names)), strict=True):
        if count >= ENOUGH_ROWS and name not in (PLAIN, RATING, *change.dataset.traits.events):
            quoted = name.replace("{", "{{").replace("}", "}}")
            yield Finding(f"{name} events lost", 1, ALMOST_ALL, f"{{}} of its '{quoted}' events are gone")


def _time_findings(change: Change, is_lost: Array) -> Iterator[Finding]:
    if not change.champion.traits.timed:
        return
    expected, today = change.expected, change.today
    moved = np.abs(expected.times[~is_lost] - today.times[change.counterparts[~is_lost]]) > DAY
    yield Finding("times changed", share_of(moved), MOST, "{} of its rows have another date, or none")
    if change.timed and len(expected.times):
        is_newest = expected.times > time_span(expected.times)[1] - DAY
        if len(np.unique(expected.users[is_newest])) >= ENOUGH_USERS:
            wording = "{} of the rows of its last day are gone"
            yield Finding("newest rows lost", share_of(is_lost[is_newest]), ALMOST_ALL, wording)


def item_findings(change: Change, past: Past, link_rate: float, settings: PromotionSettings) -> Iterator[Finding]:
    """Items count by today's demand for them, so that a shop may clear out what nobody wants."""
    before, today, limit = change.champion.catalogue, change.dataset.catalogue, settings.max_fall
    shared = np.flatnonzero(change.old_items != UNKNOWN)
    old, demand = change.old_items[shared], np.expm1(change.everything.trend[shared].astype(np.float64))

    is_expected = np.ones(len(before.items), bool)
    is_expected[change.champion.history.items] = False
    is_expected[change.expected.items] = True
    is_gone = ~np.isin(np.arange(len(before.items)), old)
    yield Finding("items lost", share_of(is_gone[is_expected]), max(MOST, limit), "{} of its items are gone")

    for name, has, most, wording in (
        ("titles lost", _has_title, limit, "have lost their titles"),
        ("facts lost", _has_facts, limit, "have lost all their facts"),
        ("stock lost", _is_available, max(ALMOST_ALL, limit), "are no longer available"),
    ):
        had = has(before)[old]
        lost = share_of(~has(today)[shared[had]], demand[had])
        yield Finding(name, lost, most, f"items with {{}} of the recent likes {wording}")

    titled = _has_title(before)[old] & _has_title(today)[shared]
    differs = np.array(before.titles, object)[old[titled]] != np.array(today.titles, object)[shared[titled]]
    yield Finding("titles changed", share_of(differs), max(MOST, limit), "{} of its items have another title")

    if rate := past.figures.get(LINK_RATE):
        # New items with no entity lower the rate, and items that leave lower the count. Lost links lower both.
        kept = link_rate / rate * max(len(today.items) / len(before.items), 1)
        yield Finding("links lost", max(1 - kept, 0), limit, "the link rate fell by {}")


def _has_title(catalogue: Catalogue) -> Array:
    return np.array(catalogue.titles, object) != np.array(catalogue.items.ids, object)


def _has_facts(catalogue: Catalogue) -> Array:
    graph = catalogue.graph
    return np.bincount(graph.triples[:, ::2].ravel(), minlength=graph.n_nodes)[: graph.n_items] > 0


def _is_available(catalogue: Catalogue) -> Array:
    columns = catalogue.attributes
    if columns is None or "available" not in columns.column_names:
        return np.ones(len(catalogue.items), bool)
    return columns["available"].fill_null(True).to_numpy()
