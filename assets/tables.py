"""The declared schema of every stored table.

A table is `<name>.parquet` in a stage's output folder: one file, or a folder of parts where Spark wrote it.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from kgrec.models.data.traits import LogTraits

TEXT, FLOAT, FLAG = pa.string(), pa.float64(), pa.bool_()
SMALL, INT, LONG = pa.int8(), pa.int32(), pa.int64()


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns.items())


# `time` is milliseconds since 1970, UTC. `line` counts rows across a source's files, and breaks ties in time.
EVENT = {"event": TEXT, "weight": FLOAT, "quantity": FLOAT, "line": LONG}
SCHEMAS = {
    "rejects": _schema(source=TEXT, line=LONG, reason=TEXT, text=TEXT),
    "ratings": _schema(
        user=TEXT,
        item=TEXT,
        rating=FLOAT,
        time=LONG,
        label=SMALL,
        part=TEXT,
        line=LONG,
        event=TEXT,
        quantity=FLOAT,
        session=TEXT,
    ),
    "items": _schema(item=TEXT, title=TEXT, year=INT),
    "attributes": _schema(item=TEXT, attribute=TEXT, value=TEXT),
    "given_links": _schema(item=TEXT, entity=TEXT),
    "edges": _schema(head=TEXT, relation=TEXT, tail=TEXT),
    "names": _schema(entity=TEXT, name=TEXT, is_alias=FLAG),
    "types": _schema(entity=TEXT, type=TEXT),
    "subclasses": _schema(type=TEXT, parent=TEXT),
    "years": _schema(entity=TEXT, year=INT),
    "catalogue": _schema(item=TEXT, title=TEXT, year=INT),
    "links": _schema(
        item=TEXT,
        entity=TEXT,
        status=TEXT,
        score=FLOAT,
        title=TEXT,
        name=TEXT,
        runner_up=TEXT,
        runner_up_name=TEXT,
        runner_up_score=FLOAT,
        entity_year=INT,
        runner_up_year=INT,
    ),
    "triples": _schema(head=TEXT, relation=TEXT, tail=TEXT, head_is_item=FLAG),
    "entities": _schema(entity=TEXT, name=TEXT),
    "interactions": _schema(user=TEXT, item=TEXT, label=SMALL, part=TEXT, rating=FLOAT, time=LONG, **EVENT),
    "earlier_ratings": _schema(user=TEXT, item=TEXT, label=SMALL, rating=FLOAT, time=LONG, replaced=LONG, **EVENT),
    "splits": _schema(user=TEXT, item=TEXT, label=SMALL, part=TEXT, rating=FLOAT, time=LONG, gate=FLAG, **EVENT),
    "low_ratings": _schema(user=TEXT, item=TEXT, part=TEXT, rating=FLOAT, time=LONG, gate=FLAG, **EVENT),
    "predictions": _schema(model=TEXT, user=TEXT, item=TEXT, label=SMALL, score=FLOAT),
    "rankings": _schema(model=TEXT, user=TEXT, rank=INT, item=TEXT),
    "metrics": _schema(model=TEXT, part=TEXT, metric=TEXT, value=FLOAT),
    "epochs": _schema(model=TEXT, epoch=INT, metric=TEXT, value=FLOAT),
    "gate": _schema(user=TEXT, item=TEXT, label=SMALL),
}

ITEM_COLUMNS = "item_columns"
"""The one table with no declared schema: `item`, and each column of the user's catalogue with its own name and type."""


def table_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.parquet"


def open_table(folder: Path, name: str) -> ds.Dataset:
    """For counting and filtering."""
    return ds.dataset(table_path(folder, name), schema=SCHEMAS[name], format="parquet")


def table_batches(
    folder: Path, name: str, columns: list[str] | None = None, size: int = 1 << 20
) -> Iterator[pa.RecordBatch]:
    """One batch in memory at a time. A dataset's own scanner runs ahead of a slow reader, through the whole table."""
    fields = [SCHEMAS[name].field(column) for column in columns or SCHEMAS[name].names]
    return (
        pa.record_batch(_filled(batch, fields)) for batch in stored_batches(table_path(folder, name), columns, size)
    )


def stored_batches(path: Path, columns: list[str] | None = None, size: int = 1 << 20) -> Iterator[pa.RecordBatch]:
    """The same, with just the columns that were written."""
    for part in table_parts(path):
        with pq.ParquetFile(part, pre_buffer=False, buffer_size=1 << 20) as file:
            yield from file.iter_batches(size, columns=columns)


def table_parts(path: Path) -> list[Path]:
    return list(map(Path, ds.dataset(path, format="parquet").files))


def _filled(rows: pa.Table | pa.RecordBatch, fields: Iterable[pa.Field]) -> dict[str, Any]:
    """A column that is absent, as are those added since format 1, is all nulls."""
    return {
        field.name: rows[field.name] if field.name in rows.schema.names else pa.nulls(len(rows), field.type)
        for field in fields
    }


def read_table(folder: Path, name: str, columns: list[str] | None = None) -> pa.Table:
    return open_table(folder, name).to_table(columns)


def distinct_values(columns: Iterable[pa.Array]) -> pa.Array:
    """Of pieces of a text column, one in memory at a time. Null counts as a value."""
    return pa.chunked_array([column.unique() for column in columns], TEXT).unique()


def table_writer(folder: Path, name: str) -> pq.ParquetWriter:
    return pq.ParquetWriter(table_path(folder, name), SCHEMAS[name])


def write_table(folder: Path, name: str, rows: Any = None) -> None:
    """`rows` is a dict of columns, a data frame or an Arrow table. None writes an empty table."""
    schema = SCHEMAS[name]
    table = schema.empty_table() if rows is None else pa.table(_filled(pa.table(rows), schema)).cast(schema)
    with table_writer(folder, name) as writer:
        writer.write_table(table)


def write_traits(folder: Path, traits: LogTraits) -> None:
    (folder / "traits.json").write_text(json.dumps(asdict(traits)))


def read_traits(folder: Path) -> LogTraits:
    """Format 1 stored none. Its splits were all evaluated as random ones are."""
    path = folder / "traits.json"
    return LogTraits(**json.loads(path.read_text())) if path.exists() else LogTraits()
