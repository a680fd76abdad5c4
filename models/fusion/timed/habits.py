"""What a history says of its own items, and of its user."""

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.data import Users
from kgrec.models.data.interactions import DAY
from kgrec.models.fusion.timed.history import VIEWS, Occasions
from kgrec.models.fusion.timed.signals import ITEM_STATISTICS, TimedSignals

OWN = (
    *("had", "times had", "frequency", "kept up", "lately", "this month", "this season"),
    *("days since", "steps since", "days since first", "strength", "quantity", "outlay", "basket"),
)
CONTEXT = (
    *("items", "occasions", "last size", "repeats", "gap", "same moment", "tenure"),
    *("staleness", "known", "mainstream", "spend", "bulk"),
)
HOUR = DAY / 24
PRICE, POPULARITY, NEVER_LIKED = map(ITEM_STATISTICS.index, ("price", "popularity", "never liked"))


def own_features(signals: TimedSignals, users: Users, occasions: Occasions) -> Array:
    """[history.nnz, len(OWN)], for the entries of `users.history`."""
    events, steps = users.events, occasions.steps_back
    pairs, places = np.unique(events.users.astype(np.int64) * users.n_items + events.items, return_inverse=True)
    counts, days = np.bincount(places), np.maximum(users.moments[events.users] - events.times, 0) / DAY
    outlays = np.log(events.quantities) + signals.items[events.items, PRICE]

    def total(values: Array) -> Array:
        return np.bincount(places, values)

    def most(values: Array) -> Array:
        found = np.full(len(pairs), -np.inf)
        np.maximum.at(found, places, values.astype(np.float64))
        return found

    own = {
        "had": np.ones(len(pairs)),
        "times had": np.log(counts),
        "frequency": np.log(counts / occasions.per_user[pairs // users.n_items]),
        "kept up": np.log((counts - 0.7) / (most(steps) + 1)),
        "lately": np.log1p(total(0.7**steps)),
        "this month": np.log1p(total(np.exp2(-days / 20))),
        "this season": np.log1p(total(np.exp2(-days / 100))),
        "days since": np.log(1 / 24 - most(-days)),
        "steps since": np.log1p(-most(-steps)),
        "days since first": np.log1p(most(days)),
        "strength": most(np.log(signals.strengths(events))),
        "quantity": np.log(total(events.quantities) / counts),
        "outlay": total(outlays - _user_means(users, outlays)[events.users]) / counts,
        "basket": total(np.log(occasions.sizes)) / counts,
    }
    return np.stack([own[name] for name in OWN], 1, dtype=np.float32)


def context_features(signals: TimedSignals, users: Users, occasions: Occasions, views: csr_array) -> Array:
    """[batch, len(CONTEXT)]"""
    events, distinct = users.events, np.diff(users.history.indptr)
    times = np.append(events.times, 0)
    first, latest = (np.where(events.sizes > 0, times[at], 0) for at in (events.offsets[:-1], events.offsets[1:] - 1))
    _, recent, whole = np.moveaxis((views @ signals.items).reshape(len(users), len(VIEWS), len(ITEM_STATISTICS)), 1, 0)
    context = {
        "items": np.log1p(distinct),
        "occasions": np.log1p(occasions.per_user),
        "last size": np.log1p(np.diff(views.indptr)[:: len(VIEWS)]),
        "repeats": np.log((events.sizes + 1) / (distinct + 1)),
        "gap": np.log(np.maximum(users.moments - latest, 0) / HOUR + 0.1),
        "same moment": (users.moments <= latest) & signals.singly,
        "tenure": np.log1p(np.maximum(users.moments - first, 0) / DAY),
        "staleness": np.log1p(np.maximum(users.moments - signals.timeline.times[-1], 0) / DAY),
        "known": 1 - recent[:, NEVER_LIKED],
        "mainstream": whole[:, POPULARITY],
        "spend": whole[:, PRICE],
        "bulk": _user_means(users, np.log(events.quantities)),
    }
    return np.stack([context[name] for name in CONTEXT], 1, dtype=np.float32)


def _user_means(users: Users, values: Array) -> Array:
    return np.bincount(users.events.users, values, len(users)) / np.maximum(users.events.sizes, 1)
