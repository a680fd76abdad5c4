"""What the `ratings` stage does once it has read the files: erase, filter, and add the posted events."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.erasure.deletions import bundle_rows, deleted_users
from kgrec.assets.erasure.forgetting import erase_users, finish_forgetting
from kgrec.assets.erasure.forgotten import Forgotten
from kgrec.assets.erasure.hashed import HashedIds
from kgrec.assets.erasure.tables import erase_rejects, erase_rows
from kgrec.assets.events.log import EventLog
from kgrec.assets.events.merging import append_events, within_window
from kgrec.assets.storage.store import Store
from kgrec.assets.summary import Summary
from kgrec.assets.tables import read_table, table_path
from kgrec.assets.tracking.registry import CHAMPION, Registry
from kgrec.models.errors import KgrecError
from kgrec.models.system.progress import remark

POSTED_FROM = "first line of posted events"


def take_in(registry: Registry, out: Path, summary: Summary) -> Summary:
    """`out` holds the rows of today's files, and `summary` tells of them."""
    project, name = registry.project, registry.name
    forgotten, events = Forgotten(project, name), EventLog(project, name)
    if forgotten.is_pending:
        finish_forgetting(registry, forgotten, out)
    if ids := forgotten.ids:
        erase_rejects(out, ids)
        if n_rows := erase_rows(table_path(out, "ratings"), ids)[1]:
            summary.dropped["forgotten user"] = n_rows
            summary.rows_out -= n_rows

    if deleted := _deleted_from_source(registry, out, events.users()):
        erase_users(registry, HashedIds.of(deleted), out)
        remark(f"Users deleted from the source, and now erased from every version: {len(deleted):,}.")

    posted = events.table()
    if len(posted := posted.filter(pc.invert(ids.flags(posted["user"])))):
        summary.counts[POSTED_FROM] = (pc.max(read_table(out, "ratings", ["line"])["line"]).as_py() or 0) + 1
        current = within_window(out, posted)
        n_new = append_events(out, current, summary.counts[POSTED_FROM])
        summary.rows_in += len(posted)
        summary.rows_out += n_new
        summary.dropped["posted event that the files hold too"] = len(current) - n_new
        if len(current) < len(posted):
            summary.dropped["posted event older than the files"] = len(posted) - len(current)
        summary.counts["posted events"] = n_new
    return summary


def _deleted_from_source(registry: Registry, out: Path, posting: list[str]) -> set[str]:
    """Since the last run, or since the champion's: a deletion may have come on a day when the source was broken."""
    previous = Store(registry.project.tables(registry.name)).current("ratings")
    champion = _champion_rows(registry)
    if previous is None and champion is None:
        return set()
    today, deleted = _file_rows(out), set[str]()
    if previous is not None and previous.is_whole(read=True):
        deleted |= deleted_users(_file_rows(previous.folder, previous.summary.counts.get(POSTED_FROM)), today)
    # A version with no times, as all of format 1 are, cannot tell a deletion from a window.
    if champion is not None and _has_times(champion) == _has_times(today):
        is_posting = pc.is_in(champion["user"], pa.array(posting, pa.string()))
        deleted |= deleted_users(champion.filter(pc.invert(is_posting)), today)
    return deleted


def _has_times(rows: pa.Table) -> bool:
    return rows["time"].null_count < len(rows)


def _file_rows(folder: Path, posted_from: int | None = None) -> pa.Table:
    rows = read_table(folder, "ratings", ["user", "session", "item", "time", "line"])
    return rows if posted_from is None else rows.filter(pc.field("line") < posted_from)


def _champion_rows(registry: Registry) -> pa.Table | None:
    if not registry.exists or (champion := registry.aliased(CHAMPION)) is None:
        return None
    try:
        return bundle_rows(registry.bundle(champion))
    except KgrecError:  # It is damaged, or its model's code is gone. This run is the way to mend that.
        return None
