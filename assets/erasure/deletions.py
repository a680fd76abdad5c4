"""Telling users who were deleted from the source from those whom a window or a broken file left out."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.events.merging import owners
from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data.span import time_span
from kgrec.models.serving.lookup import whole_number

MOST_DELETED, MOST_OF_THE_ROWS = 0.05, 0.1
"""The share of users, and theirs of the rows. When more go at once, and over one user, the source is broken."""
MOST_LOST = 0.01
"""The share of their rows that the other users may lose meanwhile. A deletion leaves them whole, and a cut does not."""
MOST_AT_AN_END = 3
"""More users than this, all of whose rows lay past one end of today's, show that the end has moved."""


def bundle_rows(bundle: Bundle) -> pa.Table:
    history = bundle.history
    users, items = (pa.array(each.ids, pa.string()) for each in (bundle.users, bundle.catalogue.items))
    times = history.times if bundle.traits.timed else pa.nulls(len(history.items), pa.int64())
    return pa.table({"user": users.take(history.users), "item": items.take(history.items), "time": times})


def deleted_users(before: pa.Table, today: pa.Table) -> set[str]:
    """Both have a `user`, an `item` and a `time`, and may have a `session`."""
    then, now = _spans(before), _spans(today)
    names = then.index.map(whole_number)
    is_gone = ~names.isin(now.index.map(whole_number))
    if not is_gone.any():
        return set()
    times = today["time"].drop_null().to_numpy()
    start, end = time_span(times) if len(times) else (-np.inf, np.inf)
    first, last = then["first"].to_numpy(), then["last"].to_numpy()
    kept = now.groupby(now.index.map(whole_number)).agg({"first": "min", "last": "max"}).reindex(names)
    is_deleted = is_gone.copy()
    for partly_past, wholly_past, is_cut in (
        (first < start, last <= start, kept["first"].to_numpy() > first),
        (last > end, first >= end, kept["last"].to_numpy() < last),
    ):
        if np.any(partly_past & is_cut) or np.sum(partly_past & wholly_past & is_gone) > MOST_AT_AN_END:
            is_deleted &= ~wholly_past
    if not is_deleted.any():
        return set()

    is_few = is_deleted.mean() <= MOST_DELETED and then["rows"][is_deleted].sum() <= MOST_OF_THE_ROWS * len(before)
    is_inside = pc.fill_null(pc.and_(pc.greater_equal(before["time"], start), pc.less_equal(before["time"], end)), True)
    staying = before.filter(pc.and_(is_inside, pc.is_in(owners(before), pa.array(then.index[~is_gone], pa.string()))))
    is_whole = len(staying) > 0 and _is_lost(staying, today).mean() <= MOST_LOST
    return set(then.index[is_deleted]) if is_whole and (is_few or is_deleted.sum() == 1) else set()


def _spans(rows: pa.Table) -> pd.DataFrame:
    """By user: their number of `rows`, and the `first` and `last` times, which are NaN where rows have none."""
    times = pa.table({"user": owners(rows), "time": rows["time"]}).group_by("user")
    found = times.aggregate([("time", "min"), ("time", "max"), ([], "count_all")]).to_pandas().dropna(subset="user")
    return found.set_index("user").set_axis(["first", "last", "rows"], axis=1).astype(float)


def _is_lost(rows: pa.Table, today: pa.Table) -> Array:
    """[rows]: whether today has no row of that user and item."""

    def numbers(*columns: pa.ChunkedArray) -> Array:
        ids = pa.chunked_array([chunk for column in columns for chunk in column.cast(pa.string()).chunks])
        distinct = ids.drop_null().unique()
        plain = pd.factorize(pd.Index(distinct.to_pylist()).map(whole_number))[0]
        return np.append(plain, -1)[pc.index_in(ids, distinct).fill_null(-1).to_numpy()]

    pairs = pd.Index(numbers(owners(rows), owners(today)) << 32 | numbers(rows["item"], today["item"]))
    return ~pairs[: len(rows)].isin(pairs[len(rows) :])
