"""Users' lists, as one Parquet or CSV file."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from kgrec.models.errors import KgrecError
from kgrec.models.recommender import Recommender
from kgrec.models.serving.spreadsheet import as_text
from kgrec.models.system.files import replacing
from kgrec.models.system.progress import progress_bar

WRITERS = {".parquet": ParquetWriter, ".csv": CSVWriter}


def export_recommendations(
    recommender: Recommender, path: Path, k: int, users: list[str] | None = None, **options: Any
) -> int:
    """Write the file whole or not at all, and return its number of rows. `options` are those of `tables`."""
    if (writer_class := WRITERS.get(path.suffix.lower())) is None:
        raise KgrecError(f"{path} has no known format. End its name with {' or '.join(WRITERS)}.")
    tables, n_rows = recommender.tables(users, k, **options), 0
    prepared = _for_spreadsheets if writer_class is CSVWriter else lambda rows: rows
    schema = prepared(pa.RecordBatch.from_pylist([], tables.schema)).schema
    try:
        with (
            replacing(path) as draft,
            draft.open("wb") as file,
            writer_class(file, schema) as writer,
            progress_bar("Exporting", k * len(recommender.users if users is None else users)) as show,
        ):
            for rows in tables:
                writer.write_batch(prepared(rows))
                n_rows += len(rows)
                show(n_rows)
    except OSError as error:
        raise KgrecError(
            f"{path} could not be written: {error.strerror or error}. Choose another path, or free some space."
        ) from error
    return n_rows


def read_users(path: Path) -> list[str]:
    """One id a line, each once."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise KgrecError(f"{path} cannot be read: {error}. Give a UTF-8 file with one user's id a line.") from None
    return list(dict.fromkeys(filter(None, map(str.strip, lines))))


def _for_spreadsheets(rows: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch(list(map(_as_cells, rows.columns)), names=list(map(as_text, rows.schema.names)))


def _as_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    if column.type != pa.string():
        return column
    coded = column.dictionary_encode()
    return pa.array(list(map(as_text, coded.dictionary.to_pylist())), pa.string()).take(coded.indices)
