"""Adding posted events to the rows of the user's own files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.tables import SCHEMAS, open_table, read_table, table_batches, table_path
from kgrec.models.arrays import Array
from kgrec.models.data.events import PLAIN, SESSION_PREFIX, event_weight
from kgrec.models.data.span import time_span
from kgrec.models.serving.events import implied_type, is_same_moment
from kgrec.models.system.files import replacing


def within_window(folder: Path, posted: pa.Table) -> pa.Table:
    """The events that are no older than the `ratings` table. Under a rolling window they leave as its rows do."""
    times = read_table(folder, "ratings", ["time"])["time"].drop_null().to_numpy()
    return posted.filter(pc.field("time") >= time_span(times)[0]) if len(times) else posted


def append_events(folder: Path, posted: pa.Table, first_line: int) -> int:
    """Append to the `ratings` table those events that it lacks, and count them."""
    stored = open_table(folder, "ratings")
    rows = stored.to_table(filter=pc.field("item").isin(posted["item"].unique()) & _is_of(posted["user"].unique()))
    is_timed, has_parts = (stored.count_rows(pc.field(name).is_valid()) > 0 for name in ("time", "part"))
    new = posted.filter(~_is_among(posted, rows, is_timed))
    fitting = {"line": np.arange(len(new)) + first_line}
    fitting |= {} if is_timed else {"time": pa.nulls(len(new), pa.int64())}
    fitting |= {"part": pa.repeat("train", len(new))} if has_parts else {}
    new = pa.table({name: fitting.get(name, new[name]) for name in new.column_names}, SCHEMAS["ratings"])
    with replacing(table_path(folder, "ratings")) as draft, pq.ParquetWriter(draft, new.schema) as writer:
        for batch in table_batches(folder, "ratings"):
            writer.write_batch(batch)
        writer.write_table(new)
    return len(new)


def owners(rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """Whose each row is: its user's, or else its session's."""
    if "session" not in rows.schema.names:
        return rows["user"]
    return pc.coalesce(rows["user"], pc.binary_join_element_wise(SESSION_PREFIX, rows["session"], ""))


def _is_of(users: pa.Array) -> pc.Expression:
    return pc.field("user").isin(users) | pc.field("user").is_null()


def _is_among(posted: pa.Table, rows: pa.Table, by_time: bool) -> Array:
    """Whether a row has the event's user, item, type, rating and moment, and adding the event would change nothing."""
    events = _typed(posted).reset_index()
    pairs = events.merge(_typed(rows), on=["user", "item"], suffixes=("", "_row"))
    is_untyped = (pairs["event"] == PLAIN) | (pairs["event_row"] == PLAIN)
    is_same = (pairs["event"] == pairs["event_row"]) | is_untyped & pairs["is_like"] & pairs["is_like_row"]
    is_same &= pairs["rating"].isna() | np.isclose(pairs["rating"], pairs["rating_row"])
    if by_time:
        is_same &= is_same_moment(pairs["time"], pairs["time_row"])

    # After a change of mind that the files lack, only a later row can stand for a change back.
    is_verdict = ~events["index"].isin(pairs["index"][is_same]) & (events["rating"].notna() | ~events["is_like"])
    changes = events["time"].where(is_verdict, -np.inf).groupby([events["user"], events["item"]]).cummax()
    changed = changes.to_numpy()[pairs["index"]]
    is_same &= pairs["time_row"] > changed if by_time else np.isinf(changed)
    # Under a ready-made split, an event of a held-out pair would put that pair in two parts.
    is_held_out = pairs["part_row"].notna() & (pairs["part_row"] != "train")
    return np.isin(np.arange(len(posted)), pairs["index"][is_same | is_held_out])


def _typed(rows: pa.Table) -> pd.DataFrame:
    frame = rows.select(["item", "time", "rating", "part"]).append_column("user", owners(rows)).to_pandas()
    fields = list(zip(*(rows[name].to_pylist() for name in ("event", "rating", "quantity")), strict=True))
    types = {each: implied_type(*each) or PLAIN for each in set(fields)}
    likes = [name for name in set(types.values()) if (event_weight(name, {}) or 0) > 0]
    names = pd.Series([types[each] for each in fields], dtype=object)
    return frame.astype({"time": float}).assign(event=names, is_like=names.isin(likes))
