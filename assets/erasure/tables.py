"""Erasing users from stages' outputs."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.erasure.bundles import erase_from_bundle
from kgrec.assets.erasure.hashed import ERASED, HashedIds
from kgrec.assets.erasure.traces import erase_from_page
from kgrec.assets.events.merging import owners
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.tables import ITEM_COLUMNS, table_path
from kgrec.models.bundle import NAMES
from kgrec.models.system.files import replacing


def erase_from_store(store: Store, ids: HashedIds, draft: Path | None = None) -> set[str]:
    """Return the users that were found. Earlier, unfinished and damaged outputs are removed, all but `draft`."""
    found = set[str]()
    for asset in store.root.glob("*/"):
        output = store.current(asset.name)
        output = output if output and output.is_whole(read=True) else None
        if output is None:
            store.withdraw(asset.name)
        for folder in set(asset.glob("*/")) - {output and output.folder, draft}:
            shutil.rmtree(folder)
        if output is not None:
            found |= _erase_from_output(store, output, ids)
    return found


def erase_rows(file: Path, ids: HashedIds) -> tuple[set[str], int]:
    """Return the users that a Parquet file held, and how many rows they had."""
    with pq.ParquetFile(file) as table:
        if "user" not in table.schema_arrow.names:
            return set(), 0
        columns = [name for name in ("user", "session") if name in table.schema_arrow.names]
        batches, n_rows = table.iter_batches(1 << 20, columns=columns), table.metadata.num_rows
        users = {user for batch in batches for user in ids.among(owners(batch)).to_pylist()}
    if not users:
        return users, 0
    named = pa.array(users, pa.string())
    return users, n_rows - _rewrite(file, lambda rows: rows.filter(pc.invert(pc.is_in(owners(rows), named))))


def erase_rejects(ratings: Path, ids: HashedIds) -> bool:
    """A malformed line has no sure user, so the text goes of each that holds one of the ids anywhere."""

    def blanked(rows: pa.RecordBatch) -> pa.RecordBatch:
        texts = [ERASED if ids.is_named_in(text) else text for text in rows["text"].to_pylist()]
        return rows.set_column(rows.schema.get_field_index("text"), "text", pa.array(texts, pa.string()))

    path = table_path(ratings, "rejects")
    is_named = path.exists() and any(map(ids.is_named_in, pq.ParquetFile(path).read(["text"])["text"].to_pylist()))
    if is_named:
        _rewrite(path, blanked)
    return is_named


def _erase_from_output(store: Store, output: Output, ids: HashedIds) -> set[str]:
    folder, found = output.folder, set[str]()
    for file in list(folder.rglob("*.parquet")):
        is_of_items = file == table_path(folder, ITEM_COLUMNS) or (file.parent / NAMES).exists()
        if file.is_file() and not is_of_items:
            found |= erase_rows(file, ids)[0]
    for names in folder.rglob(NAMES):
        found |= erase_from_bundle(names.parent, ids)[0]
    texts = [erase_from_page(page, ids) for page in folder.glob("*.html")]
    texts.append(folder.parent.name == "ratings" and erase_rejects(folder, ids))
    summary = replace(output.summary, warnings=list(map(ids.without_quotes, output.summary.warnings)))
    if found or any(texts) or summary != output.summary:
        # It keeps its digest, so what was made from it stays readable. With no fingerprint, the next run remakes it.
        store.publish(replace(output, fingerprint="", summary=summary))
    return found


def _rewrite(file: Path, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> int:
    """Return the number of rows written."""
    n_rows = 0
    with replacing(file) as draft, pq.ParquetFile(file) as table, pq.ParquetWriter(draft, table.schema_arrow) as writer:
        for rows in map(change, table.iter_batches(1 << 20)):
            writer.write_batch(rows)
            n_rows += len(rows)
    return n_rows
