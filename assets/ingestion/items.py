"""A catalogue into the `items`, `attributes` and `item_columns` tables."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kgrec.assets.ingestion.attributes import may_be_attribute, split_cells, unescape, why_not_facts
from kgrec.assets.ingestion.item_columns import availability, typed
from kgrec.assets.ingestion.layout import ITEM_HEADERS, LIST_MARK, OTHER, TableLayout, column_name, plain
from kgrec.assets.ingestion.rejects import RejectLog, open_reject_log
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
            "movietitle booktitle producttitle itemtitle filmtitle primarytitle",
            "name",
            "itemname productname moviename artistname",
            "prodname > itemlabel > displayname > trackname > originaltitle",
        ),
        # No release date: in a shop's catalogue, that is the disc's.
        "year": (
            "year",
            "releaseyear yearofpublication publicationyear productionyear startyear",
            "originalpublicationyear",
        ),
        "available": (
            "available > isavailable > instock > isinstock > availability > stockstatus > stock > stockcount > "
            "stocklevel > stockquantity > stockqty > unitsinstock > quantityinstock > inventory > inventoryquantity > "
            "inventorycount > quantityavailable > onhand > outofstock > isoutofstock > soldout > "
            "issoldout > discontinued",
        ),
        "description": (
            "description > productdescription > itemdescription > desc > detaildesc > overview > synopsis > plot",
        ),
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
    rows = _read_cells(source, files, log)
    last = rows[~rows.index.duplicated(keep="last")]
    log.drop("repeated item", len(rows) - len(last))
    summary = log.summary(files, len(last))
    headers = summary.counts["columns"]

    absent = pd.Series("", last.index, str)
    years = last.get("year", absent).str.extract(r"(?:^|\D)([12][0-9]{3})(?:\D|$)")[0].astype("Int32")
    columns = {
        "item": _text(last.index),
        "available": availability(headers.get("available", ""), _text(last.get("available", absent)), source.decimal),
        "title": _prose(last.get("title", absent)),
        "year": pa.array(years, pa.int32()),
    }
    if "description" in last:
        columns["description"] = _prose(last["description"])

    # A query's export has a row for each genre of a film. A row in a later file, or with a new title, replaces it.
    identity = [name for name in ("file", "title", "year") if name in rows]
    current = rows[(rows[identity] == last[identity].reindex(rows.index)).all(axis=1)]
    in_a_role = {header.strip(): role for role, header in headers.items()}
    facts, passed_over = [SCHEMAS["attributes"].empty_table()], {}
    for header, cells in _other_columns(current).items():
        name, role = column_name(header), in_a_role.get(header)
        is_chosen = plain(name) in map(plain, source.attributes or ())
        if role not in (None, "available") and not is_chosen:
            continue
        column = typed(name, _text(cells[~cells.index.duplicated(keep="last")].reindex(last.index)), source.decimal)
        may_be_fact = is_chosen or (source.attributes is None and not role and may_be_attribute(name))
        if may_be_fact or cells.str.startswith(LIST_MARK).any():
            values = split_cells(header, cells)
            reason = None if is_chosen else why_not_facts(values)
            if reason and may_be_fact:
                passed_over[name] = reason
            elif may_be_fact:
                attribute = pa.repeat(name.removeprefix("details.").lower(), len(values))
                facts.append(pa.table([_text(values.index), attribute, _text(values)], schema=facts[0].schema))
            is_list = cells.str.startswith((LIST_MARK, "[")).any() or (not reason and values.index.has_duplicates)
            if column.type == pa.string() and is_list:
                column = _lists(values, last.index)
        columns.setdefault(name, column)

    attributes = pa.concat_tables(facts)
    summary.counts |= {
        "with a title": len(last) - columns["title"].null_count,
        "with a year": len(last) - columns["year"].null_count,
        "attributes": attributes["attribute"].to_pandas().value_counts().to_dict(),
        "columns passed over": passed_over,
    }
    return ItemTables(pa.table(columns), attributes, summary)


def _read_cells(source: ItemsSource, files: list[SourceFile], log: RejectLog) -> pd.DataFrame:
    """By item: the text of each role and of each column, and the `file` that the row is from."""
    seen: set[str] = set()
    chosen = {plain(name) for name in source.attributes or ()}

    def keeps(header: str) -> bool:
        name = "genres" if header.endswith(_FLAG) else column_name(header)
        seen.add(name)
        return bool(name) and (not name.startswith(_SPRAWLING) or may_be_attribute(name) or plain(name) in chosen)

    batches = [
        pa.table(rows.columns | {"file": pa.repeat(rows.file.name, len(rows))})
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
    return pa.chunked_array(pa.table({"": pa.array(cells, pa.string())})[0]).combine_chunks().cast(pa.string())


def _prose(cells: pd.Series) -> pa.Array:
    return pa.array([" ".join(unescape(text).split()) or None for text in cells.tolist()], pa.string())


def _lists(values: pd.Series, items: pd.Index) -> pa.Array:
    positions = items.get_indexer(values.index)
    starts = pd.Series(positions).value_counts().reindex(range(-1, len(items)), fill_value=0).cumsum()
    return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), _text(values).take(positions.argsort(kind="stable")))
