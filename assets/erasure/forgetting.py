"""Erasing users from one dataset, in every place."""

import shutil
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from kgrec.assets.erasure.bundles import erase_from_versions
from kgrec.assets.erasure.forgotten import Forgotten
from kgrec.assets.erasure.hashed import HashedIds
from kgrec.assets.erasure.tables import erase_from_store
from kgrec.assets.erasure.traces import erase_from_dagster, erase_from_log, erase_from_reports
from kgrec.assets.events.log import EventLog
from kgrec.assets.ingestion.sources import COPIES
from kgrec.assets.locking import home_lock
from kgrec.assets.storage.store import Store
from kgrec.assets.tables import read_table
from kgrec.assets.tracking.registry import Registry
from kgrec.models.data.events import SESSION_PREFIX
from kgrec.models.errors import KgrecError

SCRATCH = ("checkpoints", "trials", "tuning")
"""The home's folders for unfinished work. What they hold was learned from rows that have now changed."""


@dataclass
class Erased:
    users: set[str]
    """Those that were found anywhere."""
    n_versions: int


def forget(registry: Registry, users: Collection[str]) -> Erased:
    """Erase these users, and keep them out of later runs. Of those found, it returns the ones that were asked for."""
    project, forgotten = registry.project, Forgotten(registry.project, registry.name)
    users = {user.strip() for user in users}
    if "" in users:
        raise KgrecError("A user's id is empty. Give each id as the ratings spell it.")
    forgotten.add({*users, *_their_sessions(registry, users)})
    # Before the wait for a run that may be in progress, so that they stop being served at once.
    first = _erase_served(registry, forgotten.ids)
    with home_lock(project.home):
        rest = finish_forgetting(registry, forgotten)
    found = HashedIds.of(first.users | rest.users)
    return Erased({user for user in users if user in found}, first.n_versions + rest.n_versions)


def finish_forgetting(registry: Registry, forgotten: Forgotten, draft: Path | None = None) -> Erased:
    """For the holder of the home's lock. Outside a run, it also removes the copies of remote ratings."""
    project, ids = registry.project, forgotten.ids
    erased = erase_users(registry, ids, draft)
    erase_from_reports(registry, ids)
    for log in filter(Path.is_file, (project.home / "logs").rglob("*")):
        erase_from_log(log, ids)
    own = project.settings.dagster_home
    for folder in (project.home / "dagster", *([project.resolve(own)] if own else [])):
        for database in (*folder.glob("history/**/*.db"), *folder.glob("schedules/*.db")):
            erase_from_dagster(database, ids)
    if draft is None:
        _remove_downloads(registry)
    forgotten.mark_erased(ids)
    return erased


def erase_users(registry: Registry, ids: HashedIds, draft: Path | None = None) -> Erased:
    """From versions, posted events, outputs and unfinished work. For the holder of the home's lock."""
    erased = _erase_served(registry, ids)
    for purpose in SCRATCH:
        if (folder := registry.project.home / purpose / registry.name).exists():
            shutil.rmtree(folder)
    erased.users |= erase_from_store(Store(registry.project.tables(registry.name)), ids, draft)
    return erased


def _erase_served(registry: Registry, ids: HashedIds) -> Erased:
    events = EventLog(registry.project, registry.name)
    posting = {user for user in events.users() if user in ids}
    events.forget(posting)
    with FileLock(registry.project.home / "erasure.lock"):  # Two erasures of one file would undo each other.
        users, n_versions = erase_from_versions(registry, ids)
    return Erased(users | posting, n_versions)


def _their_sessions(registry: Registry, users: Collection[str]) -> set[str]:
    """What they did before signing in is theirs too, in each session that no other user shares."""
    ratings = Store(registry.project.tables(registry.name)).current("ratings")
    tables = [EventLog(registry.project, registry.name).table().select(["user", "session"])]
    rows = pa.concat_tables(tables + ([read_table(ratings.folder, "ratings", ["user", "session"])] if ratings else []))
    ids = HashedIds.of(users)
    theirs = rows.filter(ids.flags(rows["user"]))["session"].drop_null().unique()
    visitors = defaultdict[str, set[str | None]](set)
    for row in rows.filter(pc.is_in(rows["session"], theirs)).to_pylist():
        visitor = SESSION_PREFIX + row["session"]
        visitors[visitor].add(None if row["user"] == visitor else row["user"])
    return {visitor for visitor, present in visitors.items() if {user for user in present if user not in ids} == {None}}


def _remove_downloads(registry: Registry) -> None:
    downloads = registry.project.home / "downloads"
    if (downloads / COPIES).exists():
        shutil.rmtree(downloads / COPIES)
    if checksum := registry.project.dataset(registry.name).ratings.checksum:
        for file in downloads.glob(f"{checksum.rpartition(':')[2].lower()[:32]}-*"):
            file.unlink()
