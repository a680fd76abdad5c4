"""Any table, in any format, as batches of tidy rows."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.formats import read_file
from kgrec.assets.ingestion.layout import TableLayout
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.row_filter import LEFT_OUT, RowFilter
from kgrec.assets.ingestion.rows import Rows, TableFile, flags
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.values import IdReader, or_null
from kgrec.models.arrays import Array
from kgrec.models.errors import KgrecError

_SPACES = " \0\t\n\r\u00a0\u202f\u200b\ufeff"
_TOTAL_WORDS = ("total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt")
_TOTALS = pa.array(
    [
        case(word) + end
        for word in _TOTAL_WORDS
        for case in (str, str.upper, str.title, str.capitalize)
        for end in ("", ":")
    ]
)


def read_rows(files: list[SourceFile], source: Source, layout: TableLayout, log: RejectLog) -> Iterator[Rows]:
    """Text is trimmed, what is no data is passed over, and rows that lack a required value are rejected."""
    ids: dict[str, IdReader] = defaultdict(IdReader)
    named = source.columns if isinstance(source.columns, list) else source.named_columns()
    empty, kept = set(named), 0
    for file in files:
        before, row_filter = log.rows_in, RowFilter(source)
        for rows in read_file(TableFile(file, source, layout, log)):
            rows = rows.with_columns(**{key: _trimmed(column) for key, column in rows.columns.items()})
            rows = _read_ids(row_filter(_data_rows(rows)), ids)
            empty -= {
                role for role in empty & rows.columns.keys() if or_null(rows.columns[role]).null_count < len(rows)
            }
            kept += len(rows)
            if rows:
                yield rows
        if log.rows_in == before:
            log.warnings.append(f"{file.name} has no rows.")
    if files and not kept and log.dropped[LEFT_OUT]:
        raise KgrecError(f"{files[0].name}: no row passes `where`. Correct it: {source.where}")
    for role in sorted(empty & log.columns.keys()) if kept else ():
        raise KgrecError(
            f"{files[0].name}: the {role} column '{log.columns[role]}' is empty in every row. Correct `columns`."
        )


def _trimmed(column: pa.Array) -> pa.Array:
    if column.type != pa.string():
        return column
    column = column.fill_null("")
    # Most columns have no space and nothing beyond ASCII, which shows far faster than trimming does.
    is_plain = np.frombuffer(column.buffers()[2] or b"", np.int8).min(initial=127) > ord(" ")
    return column if is_plain else pc.utf8_trim(column, _SPACES)


def _data_rows(rows: Rows) -> Rows:
    """Without blank rows, the headers that files joined with `cat` repeat, and a report's totals."""
    layout, headers = rows.table.layout, rows.table.headers
    key = next(role for role in layout.required if role not in layout.optional)
    blank = _is_empty(rows.columns[key])
    for at in np.flatnonzero(blank):
        blank[at] = not re.search(r"\w", rows.text(rows.lines[at]))
    rows.table.log.rows_in -= int(blank.sum())
    rows = rows.without(blank)

    repeated = _equal(rows.columns[key], headers[key])
    for role in headers if repeated.any() else ():
        repeated = repeated & _equal(rows.columns[role].cast(pa.string()), headers[role])
    rows = rows.without(repeated, "repeated header")
    return rows.without(_totals(rows), "total") if "item" in headers else rows


def _totals(rows: Rows) -> Array:
    """A band may be called Total, so the row must say nothing else of an item, or end a column of numbers."""
    totals = np.zeros(len(rows), bool)
    for role in {"user", "item"} & rows.columns.keys():
        ids = rows.columns[role]
        if (says_total := flags(pc.is_in(ids, _TOTALS))).any():
            others = [rows.columns[key] for key in {"user", "item", "title", "time"} - {role} & rows.columns.keys()]
            bare = np.all([flags(or_null(column).is_null()) for column in others], axis=0)
            last = np.arange(len(rows)) == len(rows) - 1
            totals |= says_total & np.where(
                last, bare | IdReader.are_whole(ids.filter(~says_total)), bare & bool(others)
            )
    return totals


def _read_ids(rows: Rows, ids: dict[str, IdReader]) -> Rows:
    layout = rows.table.layout
    read = {role: ids[role](rows.columns[role]) for role in ("user", "item", "session") if role in rows.columns}
    rows = rows.with_columns(**read)
    required = [role for role in layout.required if role not in layout.optional]
    faults = {f"no {role}": _is_empty(rows.columns[role]) for role in required}
    for role in ("user", "item"):
        if role in read and b"+" in bytes(read[role].buffers()[2] or b""):
            rounded = pc.match_substring_regex(read[role], r"^\d[.,]\d+[eE]\+\d\d$")
            faults[f"a spreadsheet has rounded the {role}'s id"] = flags(rounded)
    return rows.reject(faults)


def _is_empty(column: pa.Array) -> Array:
    return pc.binary_length(column).fill_null(0).to_numpy() == 0


def _equal(column: pa.Array, text: str) -> Array:
    return flags(pc.equal(column, text))
