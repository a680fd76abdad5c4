"""Adding posted events to the rows of the user's own files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.tables import SCHEMAS, open_table, table_batches, table_path
from kgrec.models.arrays import Array
from kgrec.models.data.events import SESSION_PREFIX
from kgrec.models.serving.events import is_same_moment
from kgrec.models.system.files import replacing


def append_events(folder: Path, posted: pa.Table, first_line: int) -> int:
    """Append to the `ratings` table those events that it lacks, and count them."""
    stored = open_table(folder, "ratings")
    rows = stored.to_table(["user", "session", "item", "event", "time"], pc.field("item").isin(posted["item"].unique()))
    is_timed, has_parts = (stored.count_rows(pc.field(name).is_valid()) > 0 for name in ("time", "part"))
    # Under a ready-made split, an event of a held-out pair would put that pair in two parts.
    new = posted.filter(~_is_among(posted, rows, is_timed and not has_parts))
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


def _is_among(posted: pa.Table, rows: pa.Table, by_time: bool) -> Array:
    """Whether a row has the event's user, item, type and moment. What either side does not say matches anything."""

    def frame(table: pa.Table) -> pd.DataFrame:
        return table.select(["item", "event", "time"]).append_column("user", owners(table)).to_pandas()

    pairs = frame(posted).reset_index().merge(frame(rows), on=["user", "item"], suffixes=("", "_row"))
    is_same = (pairs["event"] == pairs["event_row"]) | pairs["event"].isna() | pairs["event_row"].isna()
    if by_time:
        is_same &= is_same_moment(pairs["time"], pairs["time_row"])
    return np.isin(np.arange(len(posted)), pairs["index"][is_same])
