"""A catalogue into the `items`, `attributes` and `item_columns` tables."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kgrec.assets.ingestion.attributes import split_cells, unescape, why_not_by_name, why_not_facts
from kgrec.assets.ingestion.cells import LIST_MARK
from kgrec.assets.ingestion.identifiers import untagged
from kgrec.assets.ingestion.item_columns import availability, typed
from kgrec.assets.ingestion.layout import ITEM_HEADERS, TableLayout, column_name, plain
from kgrec.assets.ingestion.rejects import RejectLog, listing, open_reject_log
from kgrec.assets.ingestion.rows import OTHER
from kgrec.assets.ingestion.settings import ItemsSource
from kgrec.assets.ingestion.sources import SourceFile, source_files
from kgrec.assets.ingestion.tabular import read_rows
from kgrec.assets.summary import Summary
from kgrec.assets.tables import ITEM_COLUMNS, SCHEMAS, table_path, write_table
from kgrec.models.errors import KgrecError, unknown_name

_MOVIELENS_100K_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical "
    "Mystery Romance Sci-Fi Thriller War Western"
)
OTHER_IDS = b"ids"
"""The key, in the metadata of `item_columns`, of the headers that could be the item's."""
_FLAG = ":flag"
_SPRAWLING = ("details.", "related.", "salesRank.")
"""Amazon's nested objects, which have thousands of keys."""


def _headerless(name: str, separator: str, rows: list[list[str]]) -> list[str] | None:
    flags = [genre + _FLAG for genre in _MOVIELENS_100K_GENRES.split()]
    names = {"::": ["item", "title", "genres"], "|": ["item", "title", "", "", "", *flags]}.get(separator, [])
    return names if rows[0][0].isdigit() and len(rows[0]) == len(names) else None


LAYOUT = TableLayout(
    headers={
        "item": (*ITEM_HEADERS[:3], "id", *ITEM_HEADERS[3:]),
        "title": (
            "title",
            "(movie|book|product|item|film|primary)title",
            "name",
            "(item|product|movie|artist)name",
            "prodname|(item|film|movie|book|work)label",
            "(track|song|game|article|app)(name|title)",
            "displayname",
            "originaltitle",
        ),
        # No release date: in a shop's catalogue, that is the disc's.
        "year": ("year", "(release|publication|production|start)year|yearofpublication", "originalpublicationyear"),
        "available": (
            "(is)?(available|instock)|availability|stockstatus",
            "(stock|inventory)(count|level|quantity|qty)?|(units|quantity|qty)?(instock|available|onhand)",
            "(is)?(outofstock|soldout|unavailable|discontinued)",
        ),
        "description": ("description", "(product|item|long|short|detail)?desc(ription)?", "overview|synopsis|plot"),
    },
    required=("item",),
    headerless=_headerless,
)


@dataclass(frozen=True)
class ItemTables:
    columns: pa.Table
    """A row for each item: `item`, `available`, `title`, `year`, any `description`, and the file's other columns."""
    attributes: pa.Table
    """The facts, as `item`, `attribute` and `value`."""
    summary: Summary


def load_items(source: ItemsSource, base: Path, cache: Path) -> ItemTables:
    """Read an item source as it is now, outside the pipeline. Paths are relative to `base`."""
    return _item_tables(source, source_files(source, base, cache), RejectLog(source))


def read_items(source: ItemsSource, files: list[SourceFile], out: Path) -> Summary:
    with open_reject_log(source, out) as log:
        tables = _item_tables(source, files, log)
    write_table(out, "items", tables.columns)
    write_table(out, "attributes", tables.attributes)
    pq.write_table(tables.columns, table_path(out, ITEM_COLUMNS))
    return tables.summary


def _item_tables(source: ItemsSource, files: list[SourceFile], log: RejectLog) -> ItemTables:
    log.tolerated = "no item"  # Many books have no ISBN.
    rows = _read_cells(source, files, log)
    last = rows[~rows.index.duplicated(keep="last")]
    log.drop("repeated item", len(rows) - len(last))
    summary = log.summary(files, len(last))
    columns = _role_columns(last, source, log)

    # A query's export has a row for each genre of a film. A row in a later file, or with a new title, replaces it.
    identity = [name for name in ("file", "title", "year") if name in rows]
    current = rows[(rows[identity] == last[identity].reindex(rows.index)).all(axis=1)]
    roles = {header.strip(): role for role, header in log.columns.items()}
    facts, passed_over = [SCHEMAS["attributes"].empty_table()], {}
    for header, cells in _other_columns(current).items():
        name, role = column_name(header), roles.get(header)
        is_chosen = plain(name) in map(plain, source.attributes or ())
        if role not in (None, "available") and not is_chosen:
            continue
        column = typed(name, _text(cells[~cells.index.duplicated(keep="last")].reindex(last.index)), source, log)
        is_list = column.type == pa.string() and cells.str.startswith((LIST_MARK, "[")).any()
        reason = (
            None if is_chosen else "not in `attributes`" if source.attributes is not None else why_not_by_name(name)
        )
        if is_list or not (reason or (role and not is_chosen)):
            values = split_cells(header, cells)
            if is_chosen and values.empty:
                raise KgrecError(f"{files[0].name}: the column '{name}' has no values. Take it out of `attributes`.")
            reason = reason or (None if is_chosen else why_not_facts(values))
            if not reason:
                attribute = pa.repeat(name.removeprefix("details.").lower(), len(values))
                facts.append(pa.table([_text(values.index), attribute, _text(values)], schema=facts[0].schema))
            if is_list or (column.type == pa.string() and not reason and values.index.has_duplicates):
                column = _lists(values, last.index)
        if reason and not role:
            passed_over[name] = reason
        columns.setdefault(name, column)

    attributes = pa.concat_tables(facts)
    counts = attributes["attribute"].to_pandas().value_counts().to_dict()
    summary.counts |= {
        "with a title": len(last) - columns["title"].null_count,
        "with a year": len(last) - columns["year"].null_count,
        "attributes": counts,
        "columns passed over": passed_over,
    }
    summary.notes += [f"Facts of the graph: {listing(counts)}."] if counts else []
    if passed_over:
        summary.notes.append(
            f"Kept, but not as facts: {listing([f'{name} ({why})' for name, why in passed_over.items()])}."
        )
    if len(current) > len(last):
        summary.notes.append("Where an item has several rows, it has the facts of them all.")
    if "title" not in log.columns:
        summary.notes.append('No column was taken for the title. If there is one, set `columns = { title = "..." }`.')
    return ItemTables(
        pa.table(columns, metadata={OTHER_IDS: json.dumps(_other_ids(source, log, columns))}), attributes, summary
    )


def _role_columns(items: pd.DataFrame, source: ItemsSource, log: RejectLog) -> dict[str, pa.Array]:
    absent = pd.Series("", items.index, str)
    years = items.get("year", absent).str.extract(r"(?:^|\D)([12][0-9]{3})(?:\D|$)")[0].astype("Int32")
    if source.named_columns().get("year") and years.isna().all():
        raise KgrecError(f"The items' column '{log.columns['year']}' holds no year of four digits. Correct `columns`.")
    return {
        "item": _text(items.index),
        "available": availability(log.columns.get("available", ""), _text(items.get("available", absent)), log),
        "title": _prose(items.get("title", absent)),
        "year": pa.array(years, pa.int32()),
    } | ({"description": _prose(items["description"])} if "description" in items else {})


def _other_ids(source: ItemsSource, log: RejectLog, columns: Iterable[str]) -> list[str]:
    """The header taken for the item, and then the others that could have been. The ratings will tell."""
    others = [
        name for name in columns if name != "item" and re.fullmatch("|".join(LAYOUT.headers["item"]), plain(name))
    ]
    return [] if "item" in source.named_columns() else [log.columns["item"], *others]


def _read_cells(source: ItemsSource, files: list[SourceFile], log: RejectLog) -> pd.DataFrame:
    """By item: the text of each role and of each column, and the `file` that the row is from."""
    seen: set[str] = set()
    chosen = {plain(name) for name in source.attributes or ()}

    def keeps(header: str) -> bool:
        name = "genres" if header.endswith(_FLAG) else column_name(header)
        seen.add(name)
        return bool(name) and (not name.startswith(_SPRAWLING) or not why_not_by_name(name) or plain(name) in chosen)

    batches = [
        pa.table(
            {key: untagged(column) for key, column in rows.columns.items()}
            | {"file": pa.repeat(rows.table.file.name, len(rows))}
        )
        for rows in read_rows(files, source, replace(LAYOUT, keeps=keeps), log)
    ]
    for name in source.attributes or ():
        if seen and plain(name) not in map(plain, seen):
            raise KgrecError(f"{files[0].name}: `attributes` has an {unknown_name('column', name, seen)}")
    table = pa.concat_tables(batches or [pa.table({"item": []})], promote_options="default")
    return table.to_pandas().set_index("item").fillna("")


def _other_columns(rows: pd.DataFrame) -> dict[str, pd.Series]:
    columns = {name.removeprefix(OTHER): rows[name] for name in rows.columns if name.startswith(OTHER)}
    if genres := {name.removesuffix(_FLAG): columns.pop(name) for name in list(columns) if name.endswith(_FLAG)}:
        columns["genres"] = (pd.DataFrame(genres) == "1").apply(lambda row: "|".join(row.index[row]), axis=1)
    return columns


def _text(cells: pd.Series | pd.Index) -> pa.Array:
    return pa.table([pa.array(cells, pa.string())], [""])[0].combine_chunks().cast(pa.string())


def _prose(cells: pd.Series) -> pa.Array:
    return pa.array([" ".join(unescape(text).split()) or None for text in cells.tolist()], pa.string())


def _lists(values: pd.Series, items: pd.Index) -> pa.Array:
    positions = items.get_indexer(values.index)
    starts = pd.Series(positions).value_counts().reindex(range(-1, len(items)), fill_value=0).cumsum()
    return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), _text(values).take(positions.argsort(kind="stable")))
