"""Erasing users from what tells of past runs: logs, reports and Dagster's databases."""

import html
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from kgrec.assets.erasure.hashed import ERASED, HashedIds
from kgrec.assets.tracking.registry import Registry
from kgrec.assets.tracking.versions import all_runs
from kgrec.models.errors import KgrecError
from kgrec.models.registry.folders import ArtifactFolder
from kgrec.models.system.files import write_atomically

PROSE = ("description", "message", "user_message", "text")
"""The keys of Dagster's records that hold sentences."""


def erase_from_log(path: Path, ids: HashedIds) -> None:
    """In place and at the same length, since a server may still be writing at its end."""
    with path.open("r+b") as log:
        for line in iter(log.readline, b""):
            if ids.is_named_in(line.decode(errors="replace")):
                size = len(line.rstrip(b"\r\n"))
                log.seek(-len(line), 1)
                log.write(ERASED.encode().ljust(size)[:size] + line[size:])


def erase_from_page(path: Path, ids: HashedIds) -> bool:
    """A report of release 0.1.0 quotes a rejected line in a warning. Return whether this one changed."""

    def cleaned(warning: re.Match[str]) -> str:
        text = html.unescape(warning[0])
        return warning[0] if ids.without_quotes(text) == text else html.escape(ids.without_quotes(text))

    page = path.read_text(encoding="utf-8", errors="replace")
    if (erased := re.sub(r'(?<=<p class="warning">)[^<]+', cleaned, page)) != page:
        write_atomically(path, erased)
    return erased != page


def erase_from_reports(registry: Registry, ids: HashedIds) -> None:
    runs = [run.info.artifact_uri for run in all_runs(registry, "attributes.run_name = 'report'")]
    local = [page.parent.as_uri() for page in registry.artifacts.glob("*/artifacts/*.html")]
    for folder in (ArtifactFolder(uri, registry.uri) for uri in {*runs, *local}):
        for name in (name for name in folder.names() if name.endswith(".html")):
            with folder.opened(name) as page:
                if erase_from_page(page, ids):
                    folder.keep(page)


def erase_from_dagster(database: Path, ids: HashedIds) -> None:
    """From the JSON records in every table of one of its SQLite files, and from the file's free pages."""
    try:
        with closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as connection:
            connection.create_function("erased", 1, lambda text: _erased_record(text, ids), deterministic=True)
            for table, column in connection.execute(
                "SELECT tables.name, columns.name FROM sqlite_master AS tables, pragma_table_info(tables.name) "
                "AS columns WHERE tables.type = 'table' AND columns.type LIKE '%TEXT'"
            ).fetchall():
                connection.execute(
                    f'UPDATE "{table}" SET "{column}" = erased("{column}") '
                    f"""WHERE "{column}" LIKE '{{%' AND erased("{column}") IS NOT NULL"""
                )
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("another process is reading it")
    except sqlite3.Error as error:
        raise KgrecError(
            f"Users could not be erased from {database}: {error}. Stop `kgrec ui`, or delete the file if it is "
            "damaged, and try again."
        ) from error


def _erased_record(text: str, ids: HashedIds) -> str | None:
    """None where nothing changes."""
    try:
        record = json.loads(text)
    except ValueError:
        return None
    erased = json.dumps(_without(record, ids))
    return None if erased == json.dumps(record) else erased


def _without(value: Any, ids: HashedIds, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without(each, ids, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_without(each, ids) for each in value if not _is_their_row(each, ids)]
    return ids.without_quotes(value) if key in PROSE and isinstance(value, str) else value


def _is_their_row(value: Any, ids: HashedIds) -> bool:
    """In the preview of a table."""
    return isinstance(value, dict) and value.get("__class__") == "TableRecord" and value["data"].get("user") in ids
