"""The one way to reach an MLflow store."""

import logging
import os
import sqlite3
from functools import cache
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.telemetry import set_telemetry_client
from sqlalchemy import URL, make_url
from sqlalchemy.exc import DBAPIError

from kgrec.models.errors import KgrecError
from kgrec.models.registry.relocation import follow_move
from kgrec.models.system.files import replacing


def open_client(tracking_uri: str) -> MlflowClient:
    """A quiet client for runs and the registry. A SQLite store is created if missing, and mended if moved."""
    _quieten()
    database = sqlite_file(tracking_uri)
    if database is None:
        return MlflowClient(tracking_uri, registry_uri=tracking_uri)
    if not database.exists():
        _create_store(database)
    try:
        client = MlflowClient(tracking_uri, registry_uri=tracking_uri)
        follow_move(database)
    except (sqlite3.Error, DBAPIError, MlflowException) as error:
        cause = str(error).partition("\n")[0]
        raise KgrecError(
            f"The MLflow store {database} cannot be opened: {cause}. Check its permissions, or restore it."
        ) from error
    return client


def sqlite_file(tracking_uri: str) -> Path | None:
    name = make_url(tracking_uri).database if tracking_uri.startswith("sqlite:") else None
    return Path(name).absolute() if name and name != ":memory:" else None


@cache
def _quieten() -> None:
    """Where MLflow was imported before this package, it has yet to see the switches."""
    set_telemetry_client()
    logging.getLogger("mlflow").setLevel(os.environ.get("MLFLOW_LOGGING_LEVEL", "WARNING").upper())


def _create_store(database: Path) -> None:
    """Migrate a draft and move it into place, so that neither a rival nor a kill leaves half a schema."""
    with FileLock(database.with_name(f"{database.name}.lock")):
        if not database.exists():
            with replacing(database) as draft:
                MlflowClient(URL.create("sqlite", database=str(draft)).render_as_string())
