"""Reviewing the links from items to entities."""

import csv
import io
from collections import Counter

import pandas as pd

from kgrec.assets.linking.status import Status
from kgrec.assets.reporting.page import Section
from kgrec.assets.reporting.table import COUNT, SHARE, Column, Row, Table, records
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.tables import read_table, table_batches

SURE_SCORE = 0.95
ITEM_COLUMNS = [Column("title", "Item", detail="item"), Column("ratings", "Ratings", COUNT)]


def links_section(inputs: Inputs) -> Section:
    links = _read_links(inputs)
    doubtful = links[(links["status"] == Status.MATCHED) & (links["score"] < SURE_SCORE)]
    unlinked = links[(links["entity"] == "") | (links["status"] == Status.NOT_IN_GRAPH)]
    tables = [_statuses(links), _doubtful(doubtful), _unlinked(unlinked)]
    lead = (
        "An item gets the facts of the entity that it is linked to. To correct a link, add its line to the link table: "
        "a CSV file with the header item,entity, which the dataset's setting 'links' names."
    )
    return Section("Link quality", [table for table in tables if table.rows], lead)


def _read_links(inputs: Inputs) -> pd.DataFrame:
    """One row per item, the most rated first."""
    ratings: Counter[str] = Counter()
    for batch in table_batches(inputs["ratings"], "ratings", ["item"]):
        ratings.update({each["values"]: each["counts"] for each in batch["item"].value_counts().to_pylist()})
    links = read_table(inputs["links"], "links").to_pandas().drop_duplicates("item")
    years = read_table(inputs["catalogue"], "catalogue", ["item", "year"]).to_pandas()
    links = links.assign(ratings=links["item"].map(ratings)).merge(years, "left", on="item")
    return links.sort_values(["ratings", "item"], ascending=[False, True])


def _statuses(links: pd.DataFrame) -> Table:
    rows = links.groupby("status")["ratings"].agg(items="size", ratings="sum").reset_index()
    rows = rows.assign(of_items=rows["items"] / len(links), of_ratings=rows["ratings"] / links["ratings"].sum())
    columns = [
        Column("status", "Status"),
        Column("items", "Items", COUNT),
        Column("of_items", "Share of items", SHARE),
        Column("of_ratings", "Share of ratings", SHARE),
    ]
    return Table("link-statuses", "Items by status", columns, records(rows.sort_values("items", ascending=False)))


def _doubtful(links: pd.DataFrame) -> Table:
    columns = [
        *ITEM_COLUMNS,
        Column("name", "Linked to", detail="entity"),
        Column("score", "Score", ".2f"),
        Column("runner_up_name", "Runner-up", detail="runner_up"),
        Column("runner_up_score", "Its score", ".2f"),
        Column("line_for_none", "Line for no entity, and for the runner-up", detail="line"),
    ]
    title, note = f"Doubtful links: {len(links):,}", f"Every title match that scores under {SURE_SCORE}."
    return Table("doubtful-links", title, columns, _rows(links), f"{note} The most rated come first.", searchable=True)


def _unlinked(links: pd.DataFrame) -> Table:
    columns = [
        *ITEM_COLUMNS,
        Column("status", "Status", detail="entity"),
        Column("runner_up_name", "Nearest entity", detail="runner_up"),
        Column("runner_up_score", "Its score", ".2f"),
        Column("line", "Line that links them"),
    ]
    title, note = f"Items without an entity: {len(links):,}", "The most rated come first."
    return Table("unlinked-items", title, columns, _rows(links), note, searchable=True)


def _rows(links: pd.DataFrame) -> list[Row]:
    return [
        row
        | {
            "title": _dated(row["title"], row["year"]),
            "name": _dated(row["name"], row["entity_year"]),
            "runner_up_name": _dated(row["runner_up_name"], row["runner_up_year"]),
            "runner_up_score": row["runner_up_score"] if row["runner_up"] else None,
            "line": _line(row["item"], row["runner_up"]) if row["runner_up"] else "",
            "line_for_none": _line(row["item"], "none"),
        }
        for row in records(links)
    ]


def _dated(name: str, year: float | None) -> str:
    return name if year is None or f"({year:.0f})" in name else f"{name} ({year:.0f})".strip()


def _line(item: str, entity: str) -> str:
    text = io.StringIO()
    csv.writer(text).writerow([item, entity])
    return text.getvalue().removesuffix("\r\n")
