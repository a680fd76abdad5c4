"""Reviewing the links from items to entities."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.linking.status import Status
from kgrec.assets.reporting.page import Section
from kgrec.assets.reporting.table import COUNT, MOST_ROWS, SHARE, Column, Row, Table, records
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.tables import read_table, table_batches

LINKS_TITLE = "Link quality"
SURE_SCORE = 0.95
NEEDS_QUOTES = re.compile(r'[,"\r\n]')
ORDER_NOTE = "The most rated come first. Where a line says ENTITY, put the right entity's id there."
ITEM_COLUMNS = [Column("title", "Item", detail="item"), Column("ratings", "Ratings", COUNT)]


@dataclass(frozen=True)
class LinkTable(Table):
    """`rows` are only those that the page shows, since a million would fill the memory."""

    links: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def n_rows(self) -> int:
        return len(self.links)

    def all_rows(self) -> Iterator[Row]:
        return (row for at in range(0, self.n_rows, MOST_ROWS) for row in _rows(self.links[at : at + MOST_ROWS]))


def links_section(inputs: Inputs) -> Section:
    links = _read_links(inputs)
    doubtful = links[(links["status"] == Status.MATCHED) & (links["score"] < SURE_SCORE)]
    unlinked = links[(links["entity"] == "") | (links["status"] == Status.NOT_IN_GRAPH)]
    tables = [_statuses(links), _doubtful(doubtful), _unlinked(unlinked)]
    lead = (
        "An item gets the facts of the entity that it is linked to. To correct a link, add its line to the link table: "
        "a CSV file with the header item,entity, which the dataset's setting 'links' names."
    )
    return Section(LINKS_TITLE, [table for table in tables if table.rows], lead)


def _read_links(inputs: Inputs) -> pd.DataFrame:
    """One row per item, the most rated first."""
    links = read_table(inputs["links"], "links").to_pandas().drop_duplicates("item")
    items, ratings = pa.array(links["item"], pa.string()), np.zeros(len(links), int)
    for batch in table_batches(inputs["ratings"], "ratings", ["item"], size=1 << 22):
        ratings += np.bincount(pc.index_in(batch["item"], items).drop_null(), minlength=len(links))
    years = read_table(inputs["catalogue"], "catalogue", ["item", "year"]).to_pandas()
    links = links.assign(ratings=ratings).merge(years, "left", on="item")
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
        Column("score", "Score", ".3f"),
        Column("runner_up_name", "Runner-up", detail="runner_up"),
        Column("runner_up_score", "Its score", ".3f"),
        Column("line_for_none", "Line for no entity, and for another", detail="line"),
    ]
    title, note = f"Doubtful links: {len(links):,}", f"Every title match that scores under {SURE_SCORE}. "
    note += ORDER_NOTE
    return LinkTable("doubtful-links", title, columns, _rows(links[:MOST_ROWS]), note, searchable=True, links=links)


def _unlinked(links: pd.DataFrame) -> Table:
    columns = [
        *ITEM_COLUMNS,
        Column("status", "Status", detail="entity"),
        Column("runner_up_name", "Nearest entity", detail="runner_up"),
        Column("runner_up_score", "Its score", ".3f"),
        Column("line", "Line that links it"),
    ]
    title, note = f"Items without an entity: {len(links):,}", ORDER_NOTE
    return LinkTable("unlinked-items", title, columns, _rows(links[:MOST_ROWS]), note, searchable=True, links=links)


def _rows(links: pd.DataFrame) -> list[Row]:
    return [
        row
        | {
            "title": _dated(row["title"], row["year"]),
            "name": _dated(row["name"], row["entity_year"]),
            "runner_up_name": _dated(row["runner_up_name"], row["runner_up_year"]),
            "runner_up_score": row["runner_up_score"] if row["runner_up"] else None,
            "line": _line(row["item"], row["runner_up"] or "ENTITY"),
            "line_for_none": _line(row["item"], "none"),
        }
        for row in records(links)
    ]


def _dated(name: str, year: float | None) -> str:
    return name if year is None or f"({year:.0f})" in name else f"{name} ({year:.0f})".strip()


def _line(item: str, entity: str) -> str:
    return ",".join(_quoted(text) if NEEDS_QUOTES.search(text) else text for text in (item, entity))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
