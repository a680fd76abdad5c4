"""Ratings files into the `ratings` table. Repeats stay, for the next stage to resolve."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.ingestion.layout import ITEM_HEADERS, TableLayout
from kgrec.assets.ingestion.logged_items import LoggedItems
from kgrec.assets.ingestion.rejects import open_reject_log
from kgrec.assets.ingestion.rows import Rows, flags
from kgrec.assets.ingestion.settings import RatingsSource
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.tabular import read_rows
from kgrec.assets.ingestion.times import TimeReader
from kgrec.assets.ingestion.values import NumberReader, as_flags, or_null
from kgrec.assets.summary import Summary
from kgrec.assets.tables import ITEM_COLUMNS, SCHEMAS, table_path, table_writer
from kgrec.models.arrays import Array
from kgrec.models.errors import KgrecError

_FAULTS = {
    "rating": "the rating is not a number",
    "time": "the time is not a date from 1900 to 2199",
    "label": "the label is not 0 or 1",
    "quantity": "the quantity is not a number",
}
_PRODUCT_CODE = r"B[0-9A-Z]{9}|\d{9}[\dXx]"
_AMAZON_REVIEWER = r"A[0-9A-Z]{5,}"


def _headerless(name: str, separator: str, rows: list[list[str]]) -> list[str] | None:
    def holds(at: int, pattern: str) -> bool:
        share = sum(bool(re.fullmatch(pattern, row[at])) for row in rows) / len(rows)
        return share >= 0.8

    usual = ["user", "item", "rating", "time"][: len(rows[0])]
    if len(rows[0]) not in (3, 4) or not holds(2, r"\d[\d.,Ee+]*"):
        return None
    movielens_100k = separator == "\t" and re.search(r"(^|/)u\w?\.(data|base|test)(\.\w+)?$", name)
    book_crossing = separator == ";" and len(usual) == 3 and holds(0, r"\d{1,9}") and holds(1, _PRODUCT_CODE)
    if separator == "::" or movielens_100k or book_crossing:
        return usual
    if holds(0, _AMAZON_REVIEWER) and holds(1, _PRODUCT_CODE):
        return usual
    if holds(1, _AMAZON_REVIEWER) and holds(0, _PRODUCT_CODE):
        return ["item", "user", *usual[2:]]
    return None


LAYOUT = TableLayout(
    headers={
        "user": (
            "user(id)?",
            "(reviewer|customer|member|visitor|u)id",
            "customer|reviewer|username",
            "(person|client|shopper|buyer|account|profile|cust|userpseudo)id|customer(no|number)",
        ),
        "item": (*ITEM_HEADERS[:-1], "artist|iid", ITEM_HEADERS[-1]),
        "rating": ("rating", "overall|(book|user|star)rating|stars", "score|weight|playcount|plays"),
        "time": (
            "time|timestamp|unixreviewtime",
            "datetime|ratedat|createdat|eventtime|ts",
            "date|reviewdate",
            "(event|order|purchase|transaction|interaction)(timestamp|datetime|time|ts)",
            "(event|order|purchase|transaction|interaction)date|(occurred|ordered|purchased|viewed|watched)at|tdat",
            "invoicedate",
        ),
        "label": ("label",),
        "event": ("event(type)?", "eventname", "(action|interaction|behaviou?r|activity)(type)?"),
        "quantity": ("quantity|qty", "units|(order|item|product)(quantity|qty)|quantityordered"),
        "session": (
            "(user)?session(id)?|visitid",
            "(invoice|order|basket|cart|transaction|receipt)(id|no|number)|invoice|basket",
        ),
        "title": ("title", "(item|product|movie|book)title", "itemname", "productname", "description"),
        "price": ("price", "(unit|item|product)price"),
    },
    required=("user", "item"),
    optional=("user",),
    headerless=_headerless,
)
_OF_ITEMS = ("title", "price")


def read_ratings(source: RatingsSource, files: list[SourceFile], out: Path, describe: bool = True) -> Summary:
    """With `describe`, also write the titles and prices that the rows carry, as `item_columns`."""
    ignored = set() if describe else set(_OF_ITEMS) - source.named_columns().keys()
    layout = replace(LAYOUT, headers={role: usual for role, usual in LAYOUT.headers.items() if role not in ignored})
    tally, logged, schema = Counter[str](), LoggedItems(), SCHEMAS["ratings"]
    present: dict[SourceFile, set[str]] = {}
    with open_reject_log(source, out) as log, table_writer(out, "ratings") as writer:
        for rows in _typed(read_rows(files, source, layout, log), source, tally):
            file = rows.table.file
            present.setdefault(file, set()).update(rows.columns)
            columns = rows.columns | {"line": np.arange(len(rows)) + tally["rows"] + 1}
            if file.part:
                columns["part"] = pa.repeat(file.part, len(rows))
            table = pa.table([columns.get(each.name, pa.nulls(len(rows), each.type)) for each in schema], schema=schema)
            writer.write_table(table)
            for role in _OF_ITEMS:
                if role in columns:
                    logged.add(table, role, columns[role])
            tally["rows"] += len(rows)
            tally["anonymous"] += table["user"].null_count
            tally["in a session"] += len(rows) - table["session"].null_count
            tally["unrated"] += table["rating"].null_count if "rating" in columns else 0
        described = logged.table()
        if "title" in log.columns and "title" not in described.column_names:
            log.unused[log.columns.pop("title")] = None
        summary = log.summary(files, tally["rows"], anonymous=tally["anonymous"])
    pq.write_table(described, table_path(out, ITEM_COLUMNS))
    _check_files_agree(files, present, summary)
    _check_users(files, tally, summary)
    if "time" not in log.columns and log.unused:
        summary.notes.append('No column was taken for the time. If there is one, set `columns = { time = "..." }`.')
    if tally["unrated"] and "event" not in log.columns:
        summary.warnings.append(f"{tally['unrated']:,} rows have an empty rating, which reaches no threshold.")
    return summary


def _typed(batches: Iterator[Rows], source: RatingsSource, tally: Counter[str]) -> Iterator[Rows]:
    for _, of_one_file in groupby(batches, lambda rows: rows.table.file):
        rating = NumberReader(source.decimal)
        price = NumberReader(source.decimal, rating)
        readers: dict[str, Callable[[Rows, str], pa.Array]] = {
            "rating": rating,
            "price": price,
            "quantity": NumberReader(source.decimal, rating, price),
            **dict.fromkeys(("session", "title"), lambda rows, role: or_null(rows.columns[role])),
            "time": TimeReader(source.day_first),
            "label": lambda rows, role: as_flags(rows.columns[role]).cast(pa.int8()),
            "event": lambda rows, role: or_null(pc.utf8_lower(rows.columns[role])),
            "user": lambda rows, role: _null_if_empty(rows.columns[role]),
        }
        for rows in of_one_file:
            tally["called null"] += rows.columns["user"].null_count if "user" in rows.columns else 0
            values = {role: read(rows, role) for role, read in readers.items() if role in rows.columns}
            faults = {
                fault: flags(values[role].is_null()) & (role == "label" or _has_value(rows.columns[role]))
                for role, fault in _FAULTS.items()
                if role in values and values[role].null_count
            }
            yield rows.with_columns(**values).reject(faults)


def _null_if_empty(texts: pa.Array) -> pa.Array:
    empty = pc.equal(texts, "")
    return pc.if_else(empty, None, texts) if empty.true_count else texts


def _check_users(files: list[SourceFile], tally: Counter[str], summary: Summary) -> None:
    if tally["anonymous"] == tally["rows"]:
        remedy = 'Name the column of users, as in `columns = { user = "..." }`.'
        if not tally["in a session"]:
            raise KgrecError(f"{files[0].name}: no row has a user or a session. {remedy}")
        summary.warnings.append(f"No row has a user, so each session stands for one. If that is wrong: {remedy}")
    elif tally["called null"]:
        summary.warnings.append(
            f"{tally['called null']:,} rows have a word such as NULL or NA among numeric user ids. "
            "They are taken as anonymous."
        )


def _has_value(column: pa.Array) -> Array:
    if column.type != pa.string():
        return flags(column.is_valid())
    return flags(pc.or_(or_null(column).is_valid(), pc.equal(pc.ascii_lower(column), "nan")))


def _check_files_agree(files: list[SourceFile], present: dict[SourceFile, set[str]], summary: Summary) -> None:
    for file in files:
        if file.part and not any(other.part == file.part for other in present):
            raise KgrecError(f"{file.name}: the file is empty, so the split has no `{file.part}` rows.")
    for role in ("label", "rating", "time", "user", "event"):
        lacking = [file.name for file, roles in present.items() if role not in roles]
        if 0 < len(lacking) < len(present):
            message = f"{lacking[0]} has no {role} column, though other files of the ratings have one."
            if role == "label":
                raise KgrecError(f"{message} Label every file, or none.")
            summary.warnings.append(message)
