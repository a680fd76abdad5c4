"""The one way to reach an MLflow store."""

import logging
import os
import shlex
import sqlite3
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote, unquote

from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.store import db_migrations
from mlflow.telemetry import set_telemetry_client
from mlflow.version import VERSION
from sqlalchemy import URL, NullPool, create_engine, make_url
from sqlalchemy.exc import DBAPIError

from kgrec.models.errors import KgrecError, redacted
from kgrec.models.registry.relocation import follow_move
from kgrec.models.registry.remote import remote_client
from kgrec.models.system.files import replacing

FILE = "file:"


def open_client(tracking_uri: str) -> MlflowClient:
    """A writer's client for runs and the registry. A SQLite store is created if missing, and mended if moved."""
    database = sqlite_file(tracking_uri)
    if database is None:
        return _connect(tracking_uri)
    if not database.exists():
        _create_store(database)
    client = _connect(tracking_uri)
    try:
        follow_move(database)
    except sqlite3.Error as error:
        raise KgrecError(_why_unopened(tracking_uri, error)) from error
    return client


def open_reader(tracking_uri: str) -> MlflowClient:
    """A client through which SQLite refuses to write."""
    database = sqlite_file(tracking_uri)
    if database is None:
        return _connect(tracking_uri)
    if database.with_name(f"{database.name}-journal").exists():
        # A killed writer left half a transaction. Nobody can read until a plain connection has rolled it back.
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as plain:
            plain.execute("PRAGMA schema_version")
    # The slashes are quoted too, or MLflow would create a folder called "file:".
    name = FILE + quote(str(database), safe="")
    return _connect(URL.create("sqlite", database=name, query={"mode": "ro", "uri": "true"}).render_as_string())


def sqlite_file(tracking_uri: str) -> Path | None:
    name = make_url(tracking_uri).database if tracking_uri.startswith("sqlite:") else None
    if not name or name == ":memory:":
        return None
    return Path(unquote(name.removeprefix(FILE)) if name.startswith(FILE) else name).absolute()


def _connect(tracking_uri: str) -> MlflowClient:
    _quieten()
    try:
        client = MlflowClient(tracking_uri, registry_uri=tracking_uri)
    except (DBAPIError, MlflowException, CommandError, ImportError) as error:
        message = _why_unopened(tracking_uri, error)
    else:
        return client if sqlite_file(tracking_uri) else remote_client(client)
    raise KgrecError(message)  # Outside `except`, since the cause may quote a password.


def _why_unopened(tracking_uri: str, error: Exception) -> str:
    database, cause = sqlite_file(tracking_uri), redacted(str(error).partition("\n")[0])
    store = f"The MLflow store {database or redacted(tracking_uri)}"
    if isinstance(error, ImportError):
        return f"{store} needs a database driver: {cause}. Install it with pip."
    if database is None and isinstance(error, DBAPIError):
        return f"{store} cannot be opened: {cause}. Start the database, or correct tracking_uri."
    migrations = [each.revision for each in ScriptDirectory(Path(db_migrations.__file__).parent).walk_revisions()]
    revision = _schema_revision(tracking_uri) or migrations[0]
    if revision not in migrations:
        return f"{store} is from a later MLflow than this one, {VERSION}. Upgrade it: pip install --upgrade mlflow"
    if revision != migrations[0]:
        uri = shlex.quote(URL.create("sqlite", database=str(database)).render_as_string()) if database else "URI"
        return f"{store} is from an earlier MLflow than this one, {VERSION}. Back it up, then: mlflow db upgrade {uri}"
    return (
        f"{store} cannot be opened: {cause}. Check its permissions, or restore it. "
        "If it is lost, delete it: `kgrec run` starts a new one."
    )


def _schema_revision(tracking_uri: str) -> str | None:
    with suppress(DBAPIError), create_engine(tracking_uri, poolclass=NullPool).connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()
    return None


@cache
def _quieten() -> None:
    """Where MLflow was imported before this package, it has yet to see the switches."""
    set_telemetry_client()
    logging.getLogger("mlflow").setLevel(os.environ.get("MLFLOW_LOGGING_LEVEL", "WARNING").upper())


def _create_store(database: Path) -> None:
    """Migrate a draft and move it into place, so that neither a rival nor a kill leaves half a schema."""
    _quieten()
    with FileLock(database.with_name(f"{database.name}.lock")):
        if not database.exists():
            with replacing(database) as draft:
                MlflowClient(URL.create("sqlite", database=str(draft)).render_as_string())
