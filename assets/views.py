"""The tables that `kgrec show` prints, gathered from the assets that hold them."""

from collections.abc import Collection

import pyarrow as pa

from kgrec.assets.project import Project
from kgrec.assets.settings import DatasetSettings
from kgrec.assets.storage.store import Store
from kgrec.assets.tables import SCHEMAS, open_table, table_batches, table_path
from kgrec.models.errors import KgrecError, unknown_name

SOURCES = ("ratings", "items", "link-table", "facts")
DATA_ASSETS = (*SOURCES, "catalogue", "links", "triples", "interactions", "splits")
PLAIN_TABLES = {
    **{table: table for table in ("ratings", "items", "catalogue", "links", "triples", "interactions", "splits")},
    **dict.fromkeys(("edges", "names", "types", "years"), "facts"),
    "attributes": "items",
    "entities": "triples",
}
MODEL_TABLES = ("metrics", "predictions", "rankings", "epochs")
TABLES = (*PLAIN_TABLES, *MODEL_TABLES, "rejects", "embeddings", "funnel", "versions")


def stored_table(project: Project, dataset: str, table: str) -> tuple[pa.RecordBatchReader, int]:
    """The rows, read as they are asked for, and how many there are."""
    store, removed = Store(project.tables(dataset)), removed_sources(project.dataset(dataset))
    if table == "funnel":
        rows = funnel(store, set(DATA_ASSETS) - removed)
        return rows.to_reader(), len(rows)
    if table in PLAIN_TABLES:
        assets = [PLAIN_TABLES[table]]
    elif table in MODEL_TABLES:
        assets = current_models(store)
    elif table == "rejects":
        assets = [source for source in SOURCES if source not in removed]
    elif table == "embeddings":
        table, assets = "metrics", [a for a in store.assets() if a.startswith("embeddings-") and store.is_consistent(a)]
    else:
        raise KgrecError(unknown_name("table", table, TABLES))
    folders = [store.require(asset).folder for asset in assets if store.was_published(asset)]
    parts = [folder for folder in folders if table_path(folder, table).exists()]
    if not parts:
        raise KgrecError(f"{store.root.name} has no up-to-date {table} table. Make it: kgrec run {store.root.name}")
    batches = (batch.cast(SCHEMAS[table]) for folder in parts for batch in table_batches(folder, table, size=4096))
    count = sum(open_table(folder, table).count_rows() for folder in parts)
    return pa.RecordBatchReader.from_batches(SCHEMAS[table], batches), count


def removed_sources(settings: DatasetSettings) -> set[str]:
    """The source assets that these settings lack. An output of theirs is left over from earlier ones."""
    sources = (settings.ratings, settings.items, settings.links, settings.graph)
    return {asset for asset, source in zip(SOURCES, sources, strict=True) if source is None}


def current_models(store: Store) -> list[str]:
    """The models of the last whole run and any trained since, less those made from older data."""
    metrics = store.current("metrics")
    last_run, since = (list(metrics.inputs), metrics.folder.stat().st_mtime) if metrics else ([], 0.0)
    trained = [name for name in store.assets() if table_path(store.require(name).folder, "rankings").exists()]
    for name in filter(store.was_published, last_run):
        store.require(name)  # A damaged model must not just drop out of the table.
    consistent = [name for name in dict.fromkeys([*last_run, *trained]) if store.is_consistent(name)]
    current = [name for name in consistent if name in last_run or store.require(name).folder.stat().st_mtime > since]
    return [name for name in current if not store.require(name).kept_for] or current or last_run


def funnel(store: Store, among: Collection[str]) -> pa.Table:
    """Rows in, rows out and why, for each stage that prepares data."""
    rows = []
    for asset in DATA_ASSETS:
        if asset in among and (output := store.current(asset)):
            summary = output.summary
            dropped = "; ".join(f"{reason}: {count:,}" for reason, count in summary.dropped.items() if count)
            rows.append({"asset": asset, "rows_in": summary.rows_in, "rows_out": summary.rows_out, "dropped": dropped})
    schema = pa.schema({"asset": pa.string(), "rows_in": pa.int64(), "rows_out": pa.int64(), "dropped": pa.string()})
    return pa.Table.from_pylist(rows, schema)
