"""Telling users who were deleted from the source from those whom a window or a broken file left out."""

import numpy as np
import pandas as pd
import pyarrow as pa

from kgrec.assets.events.merging import owners
from kgrec.models.bundle import Bundle
from kgrec.models.serving.lookup import whole_number

MOST_DELETED = 0.05
"""The share of users, or one user if that is more. When more are gone at once, the source is taken to be broken."""
MOST_AT_AN_END = 3
"""More users than this, all of whose rows lay past one end of today's, show that the end has moved."""


def spans(rows: pa.Table) -> pd.DataFrame:
    """By user: the `first` and `last` times of their rows, which are NaN where rows have none."""
    times = pa.table({"user": owners(rows), "time": rows["time"]}).group_by("user")
    found = times.aggregate([("time", "min"), ("time", "max")]).to_pandas().dropna(subset="user").set_index("user")
    return found.rename(columns={"time_min": "first", "time_max": "last"}).astype(float)


def bundle_spans(bundle: Bundle) -> pd.DataFrame:
    history = bundle.history
    times = history.times if bundle.traits.timed else pa.nulls(len(history.items), pa.int64())
    return spans(pa.table({"user": pa.array(bundle.users.ids, pa.string()).take(history.users), "time": times}))


def deleted_users(before: pd.DataFrame, today: pd.DataFrame) -> set[str]:
    """Both are `spans`."""
    is_gone = ~before.index.map(whole_number).isin(today.index.map(whole_number))
    first, last = before["first"].to_numpy(), before["last"].to_numpy()
    start, end = today["first"].min(), today["last"].max()
    is_deleted = is_gone.copy()
    for partly_past, wholly_past in ((first < start, last <= start), (last > end, first >= end)):
        if np.any(partly_past & ~is_gone) or np.sum(partly_past & wholly_past & is_gone) > MOST_AT_AN_END:
            is_deleted &= ~wholly_past
    is_few = is_deleted.sum() <= max(1, MOST_DELETED * len(before))
    return set(before.index[is_deleted]) if is_few else set()
