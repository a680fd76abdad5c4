"""The catalogue: every item in the ratings, the item file or the link table."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.ingestion.cells import cells
from kgrec.assets.ingestion.items import OTHER_IDS
from kgrec.assets.summary import Summary
from kgrec.assets.tables import (
    FLAG,
    INT,
    ITEM_COLUMNS,
    SCHEMAS,
    TEXT,
    read_table,
    table_batches,
    table_path,
    write_table,
)
from kgrec.models.errors import KgrecError


def gather_catalogue(ratings: Path, items: Path | None, given_links: Path | None, out: Path) -> Summary:
    """Write `catalogue` and `item_columns`, in order of id. An item that the item file lacks is not available."""
    described = _described(items or ratings)
    rated = _distinct_items(ratings, "ratings")
    linked = _distinct_items(given_links, "given_links") if given_links else set()
    listed = set(described["item"].to_pylist()) if items else set()

    _check_ids(described, rated)

    ids = pa.array(sorted(rated | listed | linked), TEXT)
    details = described.take(pc.index_in(ids, described["item"]))
    columns = {"item": ids, "available": pa.nulls(len(ids), FLAG), "title": pa.nulls(len(ids), TEXT)}
    columns |= {"year": pa.nulls(len(ids), INT)} | {name: details[name] for name in details.column_names[1:]}
    columns["available"] = columns["available"].fill_null(items is None)
    pq.write_table(pa.table(columns), table_path(out, ITEM_COLUMNS))
    write_table(out, "catalogue", columns | {"title": columns["title"].fill_null("")})

    warnings = []
    if items and len(rated - listed) > len(rated) / 2:
        warnings.append(
            f"The item file lacks {len(rated - listed):,} of the {len(rated):,} rated items, such as "
            f"'{min(rated - listed)}'. Check that both files use the same item ids."
        )
    counts = {
        "rated": len(rated),
        "rated, but missing from the item file": len(rated - listed) if items else 0,
        "in the item file, but never rated": len(listed - rated),
        "only in the link table": len(linked - rated - listed),
        "unavailable": len(ids) - pc.sum(columns["available"], min_count=0).as_py(),
    }
    return Summary(len(ids), len(ids), counts=counts, warnings=warnings)


def _check_ids(described: pa.Table, rated: set[str]) -> None:
    """Refuse where a second column of ids, such as `id` beside `book_id`, fits the ratings as well or better."""
    taken, *others = json.loads((described.schema.metadata or {}).get(OTHER_IDS, "[]")) or [""]
    for other in others:
        ours, theirs = (
            {id_: row for row, id_ in enumerate(cells(described[name].combine_chunks()).to_pylist()) if id_ in rated}
            for name in ("item", other)
        )
        if len(theirs) >= len(ours) and theirs != ours:
            raise KgrecError(
                f"In the item file, both '{taken}' and '{other}' could be the item: they match {len(ours):,} and "
                f"{len(theirs):,} of the {len(rated):,} rated items. Choose, as in "
                f'`items.columns = {{ item = "{other}" }}`.'
            )


def _described(folder: Path) -> pa.Table:
    """What a source says of its items. One that was stored by release 0.1 has only titles and years, or nothing."""
    if (path := table_path(folder, ITEM_COLUMNS)).exists():
        return pq.ParquetFile(path).read()
    items = read_table(folder, "items") if table_path(folder, "items").exists() else SCHEMAS["items"].empty_table()
    return items.append_column("available", pa.repeat(True, len(items)))


def _distinct_items(folder: Path, name: str) -> set[str]:
    found: set[str] = set()
    for batch in table_batches(folder, name, ["item"]):
        found.update(batch["item"].unique().to_pylist())
    return found
