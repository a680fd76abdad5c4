"""Ratings files into the `ratings` table. Repeats stay, for the next stage to resolve."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.ingestion.layout import ITEM_HEADERS, Rows, TableLayout, flags
from kgrec.assets.ingestion.logged_items import LoggedItems
from kgrec.assets.ingestion.rejects import RejectLog, open_reject_log
from kgrec.assets.ingestion.settings import RatingsSource
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.tabular import read_rows
from kgrec.assets.ingestion.values import NumberReader, TimeReader, or_null
from kgrec.assets.summary import Summary
from kgrec.assets.tables import ITEM_COLUMNS, SCHEMAS, table_path, table_writer
from kgrec.models.arrays import Array
from kgrec.models.errors import KgrecError

_LABELS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
_FAULTS = {
    "rating": "the rating is not a number",
    "time": "the time is not a date",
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
            "user userid",
            "reviewerid customerid memberid visitorid uid",
            "customer reviewer username",
            "personid > clientid > userpseudoid > shopperid > buyerid > accountid > profileid > customerno",
        ),
        "item": (*ITEM_HEADERS, "artist iid"),
        "rating": ("rating", "overall bookrating userrating starrating stars", "score weight playcount plays"),
        "time": (
            "time timestamp unixreviewtime",
            "datetime ratedat createdat eventtime ts",
            "date reviewdate",
            "eventtimestamp > invoicedate > orderdate > transactiondate > purchasedate > eventdate > tdat > "
            "ordertime > orderedat > purchasedat > occurredat",
        ),
        "label": ("label",),
        "event": (
            "event > eventtype > eventname > action > actiontype > interactiontype > interaction > "
            "behavior > behaviortype > behaviour > behaviourtype > activitytype",
        ),
        "quantity": ("quantity > qty > units > orderquantity > itemquantity > quantityordered",),
        "session": (
            "session > sessionid > usersession > visitid > invoiceno > invoice > invoiceid > invoicenumber > orderid > "
            "orderno > ordernumber > basketid > basket > cartid > transactionid > transactionno > transactionnumber",
        ),
        "title": ("title > itemtitle > producttitle > movietitle > booktitle > itemname > productname > description",),
        "price": ("price > unitprice > itemprice > productprice",),
    },
    required=("user", "item"),
    optional=("user",),
    headerless=_headerless,
)


def read_ratings(source: RatingsSource, files: list[SourceFile], out: Path) -> Summary:
    tally, logged = Counter[str](), LoggedItems()
    present: dict[str, set[str]] = {}
    with open_reject_log(source, out) as log, table_writer(out, "ratings") as writer:
        for file in files:
            for rows in _read_file(file, source, log, tally):
                present.setdefault(file.name, set()).update(rows.columns)
                columns = rows.columns | {"line": np.arange(len(rows)) + tally["rows"] + 1}
                if file.part:
                    columns["part"] = pa.repeat(file.part, len(rows))
                schema = SCHEMAS["ratings"]
                arrays = [columns.get(field.name, pa.nulls(len(rows), field.type)) for field in schema]
                table = pa.table(arrays, schema=schema)
                writer.write_table(table)
                for role in ("title", "price"):
                    if role in columns:
                        logged.add(table, role, columns[role])
                tally["rows"] += len(rows)
                tally["anonymous"] += table["user"].null_count
                tally["in a session"] += len(rows) - table["session"].null_count
                tally["unrated"] += columns["rating"].null_count if "rating" in columns else 0
        summary = log.summary(files, tally["rows"], anonymous=tally["anonymous"])
    pq.write_table(logged.table(), table_path(out, ITEM_COLUMNS))
    _check_users(files, tally, summary)
    _check_files_agree(files, present, summary)
    if tally["unrated"] and "event" not in summary.counts["columns"]:
        summary.warnings.append(f"{tally['unrated']:,} rows have an empty rating, which reaches no threshold.")
    return summary


def _read_file(file: SourceFile, source: RatingsSource, log: RejectLog, tally: Counter[str]) -> Iterator[Rows]:
    readers: dict[str, Callable[[Rows, str], pa.Array]] = {
        "rating": NumberReader(source.decimal),
        "time": TimeReader(source.day_first),
        "label": _labels,
        "quantity": NumberReader(source.decimal),
        "price": NumberReader(source.decimal),
        "event": lambda rows, role: or_null(pc.utf8_lower(rows.columns[role])),
        "session": lambda rows, role: or_null(rows.columns[role]),
        "title": lambda rows, role: or_null(rows.columns[role]),
        "user": lambda rows, role: pc.if_else(pc.equal(rows.columns[role], ""), None, rows.columns[role]),
    }
    for rows in read_rows([file], source, LAYOUT, log):
        tally["called null"] += rows.columns["user"].null_count if "user" in rows.columns else 0
        values = {role: read(rows, role) for role, read in readers.items() if role in rows.columns}
        faults = {}
        for role, fault in _FAULTS.items():
            if role in values and values[role].null_count:
                unread = flags(values[role].is_null())
                faults[fault] = unread if role == "label" else unread & _has_value(rows.columns[role])
        yield rows.with_columns(**values).reject(faults, log)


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


def _labels(rows: Rows, role: str) -> pa.Array:
    spellings = rows.columns[role].dictionary_encode()
    labels = [
        _LABELS.get(re.sub(r"[.,]0*$|([.,]0*)?e\+0+$", "", text.lower())) for text in spellings.dictionary.to_pylist()
    ]
    return pa.array(labels, pa.int8()).take(spellings.indices)


def _has_value(column: pa.Array) -> Array:
    if column.type != pa.string():
        return flags(column.is_valid())
    return flags(pc.or_(or_null(column).is_valid(), pc.equal(pc.ascii_lower(column), "nan")))


def _check_files_agree(files: list[SourceFile], present: dict[str, set[str]], summary: Summary) -> None:
    for file in files:
        if file.part and not any(other.name in present for other in files if other.part == file.part):
            raise KgrecError(f"{file.name}: the file is empty, so the split has no `{file.part}` rows.")
    for role in ("label", "rating", "time", "user", "event"):
        lacking = [name for name, roles in present.items() if role not in roles]
        if 0 < len(lacking) < len(present):
            message = f"{lacking[0]} has no {role} column, though other files of the ratings have one."
            if role == "label":
                raise KgrecError(f"{message} Label every file, or none.")
            summary.warnings.append(message)
