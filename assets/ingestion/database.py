"""The rows of a SQL query, streamed into a local Parquet file."""

import hashlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kgrec.assets.ingestion.cells import cell
from kgrec.assets.ingestion.credentials import with_credentials
from kgrec.models.errors import KgrecError
from kgrec.models.system.files import replacing

BATCH_ROWS = 50_000
NAME = "the query"
_REMEDY = "Check `query`, `database` and the credentials in the environment."
_PACKAGES = {"psycopg2": "psycopg2-binary", "psycopg": "psycopg[binary]", "MySQLdb": "mysqlclient"}


def copy_rows(database: str, query: str, base: Path, path: Path) -> None:
    def copy(url: str) -> None:
        batches = _batches(url, query, base)
        with replacing(path) as draft, pq.ParquetWriter(draft, next(batches).schema) as writer:
            for batch in batches:
                writer.write_batch(batch)

    with_credentials(database, copy, NAME, _REMEDY)


def rows_version(database: str, query: str, base: Path) -> str:
    """Differs whenever the query's rows do."""

    def digest(url: str) -> str:
        found = hashlib.sha256()
        for batch in _batches(url, query, base):
            found.update(batch.serialize())
        return found.hexdigest()

    return with_credentials(database, digest, NAME, _REMEDY)


def _batches(url: str, query: str, base: Path) -> Iterator[pa.RecordBatch]:
    """As text, since a column's type may not show in the first rows. The first batch is empty. Nothing is committed."""
    with _engine(url, base).connect() as connection:
        result = connection.execution_options(stream_results=True, no_parameters=True).exec_driver_sql(query)
        schema = pa.schema((name, pa.string()) for name in list(result.keys()))
        yield pa.RecordBatch.from_pylist([], schema)
        for rows in result.partitions(BATCH_ROWS):
            yield pa.record_batch([list(map(cell, column)) for column in zip(*rows, strict=True)], schema)


def _engine(text: str, base: Path) -> Any:
    import sqlalchemy

    url = sqlalchemy.make_url(text)
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+" + ("psycopg" if find_spec("psycopg") else "psycopg2"))
    if url.get_backend_name() == "sqlite":
        # Read-only, or a mistyped name would make an empty database.
        url = url.set(database=(base / (url.database or "")).as_uri(), query={"mode": "ro", "uri": "true"})
    try:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except ModuleNotFoundError as error:
        package = _PACKAGES.get(str(error.name), error.name)
        raise KgrecError(f"Reading from {url.get_backend_name()} needs `pip install '{package}'`.") from None
