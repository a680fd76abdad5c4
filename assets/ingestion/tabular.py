"""Any table, in any supported format, as batches of rows with trimmed text."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.ingestion.delimited import read_delimited
from kgrec.assets.ingestion.layout import Rows, TableLayout, flags
from kgrec.assets.ingestion.records import cell, read_records
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block, open_bytes, read_blocks
from kgrec.assets.ingestion.values import IdReader
from kgrec.models.errors import KgrecError

PARQUET_BATCH_ROWS = 200_000
_SPACES = " \0\t\n\r\u00a0\u202f\u200b\ufeff"
_KEPT_AS_STORED = ("rating", "time")


def is_parquet(file: SourceFile, source: Source) -> bool:
    if source.format:
        return source.format == "parquet"
    return file.name.lower().endswith((".parquet", ".pq"))


def read_rows(files: list[SourceFile], source: Source, layout: TableLayout, log: RejectLog) -> Iterator[Rows]:
    """Blank rows are passed over, and rows that lack a required value are rejected."""
    for file in files:
        before = log.rows_in
        ids = {role: IdReader() for role in ("user", "item", "session")}
        reader = _read_parquet if is_parquet(file, source) else _read_text
        for rows in reader(file, source, layout, log):
            log.counts["columns"] = rows.headers
            if tidy := _tidy(rows, layout, ids, log):
                yield tidy
        if log.rows_in == before:
            log.warnings.append(f"{file.name} has no rows.")


def _read_text(file: SourceFile, source: Source, layout: TableLayout, log: RejectLog) -> Iterator[Rows]:
    with closing(read_blocks(file, source.encoding)) as blocks:
        yield from _read_blocks(blocks, file, source, layout, log)


def _read_blocks(
    blocks: Iterator[Block], file: SourceFile, source: Source, layout: TableLayout, log: RejectLog
) -> Iterator[Rows]:
    first = next((block for block in blocks if not block.blank.all()), None)
    if first is None:
        return
    sample = list(first.sample().values())
    if source.format is None and re.match(r"\s*(\[\s*(\{|$)|\{\s*$)", sample[0]):
        raise KgrecError(
            f"{file.name}: this is one JSON document, not JSON Lines. Write one object on each line, "
            "as `jq -c '.[]'` does."
        )
    mostly_objects = 2 * sum(bool(re.match(r"""\s*\{\s*["']""", line)) for line in sample) >= len(sample)
    if source.format == "jsonl" or (source.format is None and mostly_objects):
        yield from read_records(chain([first], blocks), file, source, layout, log)
    else:
        yield from read_delimited(first, blocks, file, source, layout, log)


def _read_parquet(file: SourceFile, source: Source, layout: TableLayout, log: RejectLog) -> Iterator[Rows]:
    with open_bytes(file) as (stream, _):
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            stored = parquet.schema_arrow.names
            listed = source.columns if isinstance(source.columns, list) else stored
            if len(listed) != len(stored):
                raise KgrecError(
                    f"{file.name}: `columns` lists {len(listed)} columns, but it has {len(stored)}. "
                    "List them all, or map roles to headers."
                )
            positions = layout.positions(listed, source, file)
            names = {role: stored[at] for role, at in positions.items()}
            headers = layout.headers_of(positions, listed)
            line = 1
            for batch in parquet.iter_batches(PARQUET_BATCH_ROWS, columns=list(set(names.values()))):
                log.rows_in += len(batch)
                yield _parquet_rows(file, headers, batch, names, line)
                line += len(batch)
        except (pa.ArrowException, OSError, EOFError) as error:
            raise KgrecError(f"{file.name}: not a whole, readable Parquet file ({error}). Export it again.") from None


def _parquet_rows(
    file: SourceFile, headers: dict[str, str], batch: pa.RecordBatch, names: dict[str, str], first_line: int
) -> Rows:
    columns = {}
    for role, name in names.items():
        column = batch[name]
        if role in _KEPT_AS_STORED and (pa.types.is_timestamp(column.type) or column.type == pa.float64()):
            columns[role] = column
        elif pa.types.is_nested(column.type):
            columns[role] = pa.array(map(cell, column.to_pylist()), pa.string())
        elif pa.types.is_floating(column.type) and role not in _KEPT_AS_STORED:
            # pandas stores whole ids as floats once one of them is missing.
            whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**63))
            as_integers = pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.string())
            others = pc.if_else(pc.is_nan(column), None, column).cast(pa.string())
            columns[role] = pc.coalesce(as_integers, others)
        else:
            columns[role] = column.cast(pa.string())

    def text(line: int) -> str:
        return ",".join(str(batch[name][line - first_line]) for name in names.values())

    return Rows(file, headers, columns, np.arange(first_line, first_line + len(batch)), text)


def _tidy(rows: Rows, layout: TableLayout, ids: dict[str, IdReader], log: RejectLog) -> Rows:
    texts = {role: column for role, column in rows.columns.items() if column.type == pa.string()}
    rows = rows.with_columns(**{role: pc.utf8_trim(texts[role].fill_null(""), _SPACES) for role in texts})
    missing = {role: flags(pc.equal(rows.columns[role], "")) for role in layout.required if role not in layout.optional}

    blank = np.logical_and.reduce(list(missing.values()))
    for at in np.flatnonzero(blank):
        blank[at] = not re.search(r"\w", rows.text(rows.lines[at]))
    log.rows_in -= int(blank.sum())

    # Files joined with `cat` repeat their header.
    headers = rows.headers
    first = next(iter(missing))
    repeated = flags(pc.equal(rows.columns[first], headers[first])).copy()
    for role in headers.keys() & texts.keys() if repeated.any() else ():
        repeated &= flags(pc.equal(rows.columns[role], headers[role]))
    log.drop("repeated header", repeated.sum())

    skipped = blank | repeated
    rows = rows.without(skipped)
    rows = rows.with_columns(**{role: read(rows.columns[role]) for role, read in ids.items() if role in headers})
    faults = {f"no {role}": flags(pc.equal(rows.columns[role], "").fill_null(True)) for role in missing}
    return rows.reject(faults, log)
