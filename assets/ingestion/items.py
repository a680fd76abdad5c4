"""A catalogue into the `items`, `attributes` and `item_columns` tables."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kgrec.assets.ingestion.attributes import prose, split_cells, why_not_by_name, why_not_facts
from kgrec.assets.ingestion.cells import LIST_MARK
from kgrec.assets.ingestion.identifiers import untagged
from kgrec.assets.ingestion.item_columns import ColumnTyper, availability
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
_SPRAWLING = re.compile(r"(details|related|salesRank)\.|also_|similar_item|bought_together")
"""Amazon's objects with thousands of keys, and its long lists of other items. No rule needs them."""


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

    # A query's export has a row for each genre of a film. A row in a later file, or with a new title, replaces it.
    identity = [name for name in ("file", "title", "year") if name in rows]
    current = rows[(rows[identity] == last[identity].reindex(rows.index)).all(axis=1)]
    columns, typer = _role_columns(last, source, log), ColumnTyper(source, log)
    roles = {header.strip(): role for role, header in log.columns.items()}
    facts, passed_over = [SCHEMAS["attributes"].empty_table()], {}
    for header, cells in _other_columns(current).items():
        name, role = column_name(header), roles.get(header)
        if role in (None, "available") or _is_chosen(name, source):
            column = typer(name, _text(cells[~cells.index.duplicated(keep="last")].reindex(last.index)))
            values, reason = _values(header, cells, column.type, source, is_stock=role == "available")
            if not reason:
                attribute = pa.repeat(name.removeprefix("details.").lower(), len(values))
                facts.append(pa.table([_text(values.index), attribute, _text(values)], schema=facts[0].schema))
            elif not role:
                passed_over[name] = reason
            is_list = column.type == pa.string() and (
                _holds_lists(cells) or (not reason and values.index.has_duplicates)
            )
            columns.setdefault(name, _lists(values, last.index) if is_list else column)

    table = pa.table(columns, metadata={OTHER_IDS: json.dumps(_other_ids(source, log, columns))})
    tables = ItemTables(table, pa.concat_tables(facts), summary)
    _summarise(tables, passed_over, merged=len(current) > len(last))
    return tables


def _is_chosen(name: str, source: ItemsSource) -> bool:
    return plain(name) in map(plain, source.attributes or ())


def _holds_lists(cells: pd.Series) -> bool:
    return bool((cells.str.startswith(LIST_MARK) | cells.str.fullmatch(r"\[[^\]]*\]|\[\s*[\[{].*\]")).any())


def _values(
    header: str, cells: pd.Series, kind: pa.DataType, source: ItemsSource, is_stock: bool
) -> tuple[pd.Series, str | None]:
    """A column's separate values, and why they are no facts, if they are not."""
    name = column_name(header)
    if _is_chosen(name, source):
        if (values := split_cells(header, cells)).empty:
            raise KgrecError(f"The items' column '{name}' has no values. Take it out of `attributes`.")
        return values, None
    reason = "not in `attributes`" if source.attributes is not None else "stock" if is_stock else why_not_by_name(name)
    reason = reason or (None if kind in (pa.string(), pa.bool_()) else "numbers or dates")
    values = split_cells(header, cells if not reason or _holds_lists(cells) else cells[:0])
    return values, reason or why_not_facts(values)


def _summarise(tables: ItemTables, passed_over: dict[str, str], merged: bool) -> None:
    summary, counts = tables.summary, tables.attributes["attribute"].to_pandas().value_counts().to_dict()
    summary.counts |= {f"with a {name}": len(tables.columns[name].drop_null()) for name in ("title", "year")}
    summary.counts |= {"attributes": counts, "columns passed over": passed_over}
    reasons = [f"{name} ({why})" for name, why in passed_over.items()]
    notes = {
        f"Facts of the graph: {listing(counts)}.": counts,
        f"Kept, but not as facts: {listing(reasons)}.": reasons,
        "Where an item has several rows, it has the facts of them all.": merged,
    }
    summary.notes += [note for note, applies in notes.items() if applies]
    if "title" not in summary.counts["columns"]:
        summary.notes.append('No column was taken for the title. If there is one, set `columns = { title = "..." }`.')


def _role_columns(items: pd.DataFrame, source: ItemsSource, log: RejectLog) -> dict[str, pa.Array]:
    absent = pd.Series("", items.index, str)
    years = items.get("year", absent).str.extract(r"(?:^|\D)([12][0-9]{3})(?:\D|$)")[0].astype("Int32")
    if source.named_columns().get("year") and years.isna().all():
        raise KgrecError(f"The items' column '{log.columns['year']}' holds no year of four digits. Correct `columns`.")
    return {
        "item": _text(items.index),
        "available": availability(log.columns.get("available", ""), _text(items.get("available", absent)), log),
        "title": prose(_text(items.get("title", absent))),
        "year": pa.array(years, pa.int32()),
    } | ({"description": prose(_text(items["description"]))} if "description" in items else {})


def _other_ids(source: ItemsSource, log: RejectLog, columns: Iterable[str]) -> list[str]:
    """The header taken for the item, and then the others that could have been. The ratings will tell."""
    others = [
        name for name in columns if name != "item" and re.fullmatch("|".join(LAYOUT.headers["item"]), plain(name))
    ]
    return [] if "item" in source.named_columns() else [log.columns["item"], *others]


def _read_cells(source: ItemsSource, files: list[SourceFile], log: RejectLog) -> pd.DataFrame:
    """By item: the text of each role and of each column, and the `file` that the row is from."""
    seen: set[str] = set()

    def keeps(header: str) -> bool:
        name = "genres" if header.endswith(_FLAG) else column_name(header)
        seen.add(name)
        return bool(name) and (not _SPRAWLING.match(name) or not why_not_by_name(name) or _is_chosen(name, source))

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


def _lists(values: pd.Series, items: pd.Index) -> pa.Array:
    positions = items.get_indexer(values.index)
    starts = pd.Series(positions).value_counts().reindex(range(-1, len(items)), fill_value=0).cumsum()
    return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), _text(values).take(positions.argsort(kind="stable")))
