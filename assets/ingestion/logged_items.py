"""The titles and prices that an event log carries, for a dataset with no item file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.attributes import prose


class LoggedItems:
    """Each item's earliest title and price, so that later rows change nothing. Returns are passed over."""

    def __init__(self) -> None:
        self._candidates: dict[str, list[pa.Table]] = {}
        self._repeats, self._renamings = 0, 0

    def add(self, events: pa.Table, role: str, values: pa.Array) -> None:
        rows = events.select(["item", "time", "line"]).append_column(role, values)
        rows = rows.filter(pc.and_(values.is_valid(), pc.greater_equal(events["quantity"], 0).fill_null(True)))
        if role == "title":
            items = len(rows["item"].unique())
            self._repeats += len(rows) - items
            self._renamings += len(rows.group_by(["item", role]).aggregate([])) - items
        pieces = self._candidates.setdefault(role, [])
        pieces.append(rows)
        # Only once they have doubled, or each batch would sort the whole catalogue again.
        if sum(map(len, pieces)) >= 2 * len(pieces[0]):
            pieces[:] = [_earliest(pieces)]

    def table(self) -> pa.Table:
        found = {role: _earliest(pieces) for role, pieces in self._candidates.items()}
        # A title that differs from row to row of one item is a review's.
        if self._renamings > self._repeats / 2:
            del found["title"]
        items = pa.chunked_array([chunk for rows in found.values() for chunk in rows["item"].chunks], pa.string())
        items = items.unique().sort()
        columns = {role: rows[role].take(pc.index_in(items, rows["item"])) for role, rows in found.items()}
        if "title" in columns:
            columns["title"] = prose(columns["title"].combine_chunks())
        return pa.table({"item": items, **columns})


def _earliest(pieces: list[pa.Table]) -> pa.Table:
    rows = pa.concat_tables(pieces)
    order = pc.sort_indices(rows, [("time", "ascending"), ("line", "ascending")]).to_numpy()
    codes = rows["item"].combine_chunks().dictionary_encode().indices.to_numpy()
    return rows.take(order[np.unique(codes[order], return_index=True)[1]])
