"""The reader for each format of table. A new format is one function from a `TableFile` to its `Rows`."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.ingestion.cells import cells
from kgrec.assets.ingestion.delimited import read_delimited
from kgrec.assets.ingestion.records import read_records
from kgrec.assets.ingestion.rows import Rows, TableFile
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block, open_bytes, read_blocks
from kgrec.assets.ingestion.workbooks import sheets
from kgrec.models.errors import KgrecError

BATCH_ROWS = 200_000
_BY_SUFFIX = (
    {"npy": "npy"}
    | dict.fromkeys(("parquet", "pq"), "parquet")
    | dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel")
)


def stated_format(file: SourceFile, source: Source) -> str | None:
    """None for text whose content must tell."""
    return "parquet" if source.query else source.format or _BY_SUFFIX.get(file.name.lower().rpartition(".")[2])


def read_file(table: TableFile) -> Iterator[Rows]:
    form = stated_format(table.file, table.source)
    if form == "parquet":
        yield from _read_parquet(table)
    elif form == "npy":
        yield from _read_array(table)
    elif form == "excel":
        for name, blocks in sheets(table.file, table.source.sheet):
            yield from _read_text(replace(table, file=replace(table.file, name=name)), blocks, "csv")
    else:
        with closing(read_blocks(table.file, table.source.encoding)) as blocks:
            yield from _read_text(table, blocks, form)


def _read_text(table: TableFile, blocks: Iterator[Block], form: str | None) -> Iterator[Rows]:
    if first := next((block for block in blocks if not block.blank.all()), None):
        reader = {"jsonl": read_records, "lists": _read_lists}.get(form or _text_format(table, first), read_delimited)
        yield from reader(table, chain([first], blocks))


def _text_format(table: TableFile, first: Block) -> str:
    name, sample = table.file.name, list(first.sample().values())
    if re.match(r"\s*(\[\s*(\{|$)|\{\s*$)", sample[0]):
        raise KgrecError(
            f"{name}: this is one JSON document, not JSON Lines. Write one object on each line, as `jq -c '.[]'` does."
        )
    if 2 * sum(bool(re.match(r"""\s*\{\s*["']""", line)) for line in sample) >= len(sample):
        return "jsonl"
    if "user" in table.layout.required and re.fullmatch(r"\d+:\s*", sample[0]):
        raise KgrecError(
            f"{name}: the rows come in blocks under an 'ITEM:' line, as in the Netflix Prize. Put the item on each "
            """row, as `awk -F: '/:/ {item = $1; next} {print item "," $0}'` does, and list the `columns`."""
        )
    # No table has rows of many lengths. A few lengths could be a table with bad lines.
    lengths = {len(line.split()) for line in sample}
    if (
        "user" in table.layout.required
        and not table.source.columns
        and len(lengths) > 1
        and all(re.fullmatch(r"[\d\s]+", line) for line in sample)
    ):
        if len(lengths) > 4:
            return "lists"
        raise KgrecError(
            f"{name}: there is no header, and the lines differ in length. If the file has one line per user, with that "
            'user\'s items after their id, set `format = "lists"`. If it is a table, list its `columns`.'
        )
    return "csv"


def _read_lists(table: TableFile, blocks: Iterator[Block]) -> Iterator[Rows]:
    """A user and then their items on each line, as in the LightGCN and KGAT benchmarks."""
    chosen = table.choose(["user", "item"])
    for block in blocks:
        lines = np.flatnonzero(~block.blank)
        words = pc.split_pattern_regex(pc.utf8_trim(block.lines.take(lines), " \t,\n"), r"[\s,]+")
        items = pc.list_slice(words, 1)
        owners = pc.list_parent_indices(items).to_numpy()
        alone = len(lines) - len(np.unique(owners))
        table.log.rows_in += len(owners) + alone
        table.log.drop("user with no items", alone)
        pairs = pc.list_element(words, 0).take(owners), items.flatten()
        yield Rows(
            table, {key: pairs[at] for key, at in chosen.items()}, block.first_line + lines[owners], block.numbered_line
        )


def _read_parquet(table: TableFile) -> Iterator[Rows]:
    with open_bytes(table.file) as (stream, _):
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            yield from _read_batches(
                table, parquet.schema_arrow.names, lambda names: parquet.iter_batches(BATCH_ROWS, columns=names)
            )
        except (pa.ArrowException, OSError, EOFError) as error:
            raise KgrecError(
                f"{table.file.name}: not a whole, readable Parquet file ({error}). Export it again."
            ) from None


def _read_array(table: TableFile) -> Iterator[Rows]:
    """A matrix saved by numpy, as the papers' code saves its rows."""
    with open_bytes(table.file) as (stream, _):
        try:
            matrix = pa.table({str(at): column for at, column in enumerate(np.load(stream, allow_pickle=False).T)})
        except (ValueError, TypeError, EOFError, MemoryError) as error:
            raise KgrecError(f"{table.file.name}: not a whole matrix of numbers ({error}). Save it as CSV.") from None
    yield from _read_batches(table, matrix.column_names, lambda _: matrix.to_batches(BATCH_ROWS))


def _read_batches(
    table: TableFile, stored: list[str], batches: Callable[[list[str]], Iterable[pa.RecordBatch]]
) -> Iterator[Rows]:
    listed = table.source.columns if isinstance(table.source.columns, list) else stored
    if len(listed) != len(stored):
        raise KgrecError(
            f"{table.file.name}: `columns` lists {len(listed)} columns, but it has {len(stored)}. "
            "List them all, or map roles to headers."
        )
    names, line = {key: stored[at] for key, at in table.choose(listed).items()}, 1
    for name in {name for name in names.values() if stored.count(name) > 1}:
        raise KgrecError(f"{table.file.name}: two columns are named '{name}'. Rename one.")
    for batch in batches(list(dict.fromkeys(names.values()))):
        table.log.rows_in += len(batch)
        yield _batch_rows(table, batch, names, line)
        line += len(batch)


def _batch_rows(table: TableFile, batch: pa.RecordBatch, names: dict[str, str], first_line: int) -> Rows:
    def text(line: int) -> str:
        return ",".join(cells(column.slice(line - first_line, 1)).fill_null("")[0].as_py() for column in batch.columns)

    columns = {key: batch[name] for key, name in names.items()}
    for key, column in columns.items():
        is_ready = column.type == pa.float64() or (key == "time" and pa.types.is_timestamp(column.type))
        columns[key] = column if is_ready and key in ("rating", "time", "quantity", "price") else cells(column)
    return Rows(table, columns, np.arange(first_line, first_line + len(batch)), text)
