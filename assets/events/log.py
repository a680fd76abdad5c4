"""One dataset's posted events, in a SQLite file that every process may read and write."""

import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import pyarrow as pa
from filelock import FileLock

from kgrec.assets.project import Project
from kgrec.assets.tables import SCHEMAS
from kgrec.models.errors import KgrecError
from kgrec.models.serving.events import Event
from kgrec.models.system.files import replacing

RESEND_SECONDS = 3600
"""An event with no id and no time counts once if it comes again within this long."""
MOST_PER_USER = 1000
"""An answer reads this many of a user's newest events."""
PATIENCE_SECONDS = 30
ROWS_PER_BATCH = 100_000

_CREATE = """
PRAGMA journal_mode = WAL;
CREATE TABLE events (
    line INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT NOT NULL, id TEXT, session TEXT, item TEXT NOT NULL,
    event TEXT, time INTEGER NOT NULL, rating REAL, quantity REAL, received INTEGER NOT NULL
);
CREATE INDEX by_user ON events (user, time);
CREATE UNIQUE INDEX by_id ON events (user, id, item) WHERE id IS NOT NULL;
"""
_INSERT = """
INSERT OR IGNORE INTO events (user, id, session, item, event, time, rating, quantity, received)
SELECT :user, :id, :session, :item, :event, coalesce(:time, :now), :rating, :quantity, :now
WHERE :id IS NOT NULL OR NOT EXISTS (
    SELECT 1 FROM events
    WHERE user = :user AND time BETWEEN coalesce(:time, :since) AND coalesce(:time, :now)
    AND item = :item AND event IS :event AND rating IS :rating AND quantity IS :quantity
)
"""
_COLUMNS = ("user", "item", "rating", "time", "line", "event", "quantity", "session")


class Posted(NamedTuple):
    user: str
    """For an anonymous visitor, `SESSION_PREFIX` and their session."""
    event: Event
    id: str | None = None
    session: str | None = None


class EventLog:
    """Reading creates nothing, and works in a home that is read-only."""

    def __init__(self, project: Project, dataset: str) -> None:
        self.path = project.home / "events" / f"{dataset}.db"
        self._held = threading.local()

    def add(self, events: Iterable[Posted]) -> int:
        """Store all or none, on the disk itself, and return how many were not there already."""
        with self._writing() as database:
            now = time.time_ns() // 1_000_000
            moments = {"now": now, "since": now - 1000 * RESEND_SECONDS}
            rows = (each._asdict() | each.event._asdict() | moments for each in events)
            return database.executemany(_INSERT, rows).rowcount

    def of(self, user: str) -> list[Event]:
        """One user's newest events, oldest first."""
        query = f"SELECT {', '.join(Event._fields)} FROM events WHERE user = ? ORDER BY time DESC, line DESC LIMIT ?"
        return list(map(Event._make, self._rows(query, user, MOST_PER_USER)))[::-1]

    def users(self) -> list[str]:
        return [user for (user,) in self._rows("SELECT DISTINCT user FROM events ORDER BY user")]

    def table(self) -> pa.Table:
        """All events, in the schema of `ratings`. Each has a time, and `line` is its order of arrival."""
        schema, batches = SCHEMAS["ratings"], []
        if self.path.exists():
            with self._naming_the_file("read"), closing(self._connect()) as database:
                cursor = database.execute(f"SELECT {', '.join(_COLUMNS)} FROM events ORDER BY line")
                while rows := cursor.fetchmany(ROWS_PER_BATCH):
                    columns = dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))
                    arrays = [pa.array(columns.get(each.name, [None] * len(rows)), each.type) for each in schema]
                    batches.append(pa.record_batch(arrays, schema=schema))
        return pa.Table.from_batches(batches, schema)

    def digest(self) -> str:
        """Changes whenever `table` does. It is empty where there are no events."""
        totals = self._rows("SELECT count(*), max(line), total(line), total(received) FROM events")
        return hashlib.sha256(repr(totals).encode()).hexdigest() if totals and totals[0][0] else ""

    def forget(self, users: Iterable[str]) -> int:
        """Delete their events, leave no trace of them in the files, and return how many there were."""
        if not self.path.exists():
            return 0
        with self._writing() as database:
            count = database.executemany("DELETE FROM events WHERE user = ?", [(user,) for user in users]).rowcount
        with self._naming_the_file("written"):
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise KgrecError(f"Another process is reading {self.path}, so old pages remain. Try again.")
        return count

    def close(self) -> None:
        """Close this thread's connection, which must not cross a fork. The next use opens another."""
        if vars(self._held).pop("identity", None):
            self._held.database.close()

    def _rows(self, query: str, *values: object) -> Sequence[tuple]:
        if not self.path.exists():
            return []
        with self._naming_the_file("read"):
            return self._database().execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._naming_the_file("written"):
            if not self.path.exists():
                self._create()
            with self._database() as database:
                database.execute("BEGIN IMMEDIATE")
                yield database

    def _create(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            if not self.path.exists():
                with replacing(self.path) as draft, closing(sqlite3.connect(draft)) as database:
                    database.executescript(_CREATE)

    def _database(self) -> sqlite3.Connection:
        """This thread's connection. It is opened anew if the file has been replaced, as from a backup."""
        identity = self.path.stat().st_ino, self._is_frozen()
        if getattr(self._held, "identity", None) != identity:
            self._held.database, self._held.identity = self._connect(), identity
        return self._held.database

    def _is_frozen(self) -> bool:
        """A reader makes the write-ahead log's files if they are absent. Where it cannot, the file is whole alone."""
        return not os.access(self.path.parent, os.W_OK) and not self.path.with_suffix(".db-wal").exists()

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?{'immutable=1' if self._is_frozen() else 'mode=rw'}"
        database = sqlite3.connect(uri, PATIENCE_SECONDS, isolation_level=None, uri=True)
        database.execute("PRAGMA synchronous = FULL")
        return database

    @contextmanager
    def _naming_the_file(self, done: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise EventLogError(
                f"The event log {self.path} cannot be {done}: {getattr(error, 'strerror', None) or error}. "
                "Check that the home folder is not read-only or full."
            ) from error


class EventLogError(KgrecError):
    """The fault lies with the disk, and not with the events."""
