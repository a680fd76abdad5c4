"""A user's table of item and entity, into `given_links`. An empty entity means that the item has none."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.identifiers import canonical_ids
from kgrec.assets.ingestion.layout import ITEM_HEADERS, TableLayout, lacks_header, plain
from kgrec.assets.ingestion.rejects import open_reject_log
from kgrec.assets.ingestion.settings import LinksSource
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.tabular import read_rows
from kgrec.assets.summary import Summary
from kgrec.assets.tables import SCHEMAS, write_table

_NONE = ("none", "null", "-")
_SPREADSHEET_GUARD = r"^'([=+@\t\r-])"


def _headerless(name: str, separator: str, rows: list[list[str]]) -> list[str] | None:
    if len(rows[0]) != 2 or not lacks_header(rows) or re.fullmatch("|".join(ITEM_HEADERS), plain(rows[0][0])):
        return None
    first, second = (any(re.search(r"\bm[./]0\w+|://", row[at]) for row in rows) for at in (0, 1))
    return ["entity", "item"] if first and not second else ["item", "entity"]


LAYOUT = TableLayout(
    headers={
        "item": (*ITEM_HEADERS[:-1], "id", ITEM_HEADERS[-1]),
        "entity": ("entity(id)?", "mid|qid|(freebase|wikidata)(id)?|dbpedia|uri|iri"),
    },
    required=("item", "entity"),
    optional=("entity",),
    headerless=_headerless,
)


def read_links(source: LinksSource, files: list[SourceFile], out: Path) -> Summary:
    with open_reject_log(source, out) as log:
        parts = [SCHEMAS["given_links"].empty_table()]
        for rows in read_rows(files, source, LAYOUT, log):
            # `kgrec show --format csv` puts a quote before text that a spreadsheet would take for a formula.
            item, entity = (
                pc.replace_substring_regex(rows.columns[role], _SPREADSHEET_GUARD, r"\1") for role in LAYOUT.required
            )
            entity = pc.if_else(pc.is_in(pc.ascii_lower(entity), pa.array(_NONE)), "", entity)
            parts.append(pa.table({"item": item, "entity": canonical_ids(entity)}))
        given = pa.concat_tables(parts).to_pandas()
        links = given.drop_duplicates()
        log.drop("repeated link", len(given) - len(links))

        none = links["entity"] == ""
        overruled = none & links["item"].isin(links["item"][~none])
        log.drop("empty entity beside another row that names one", overruled.sum())
        links = links[~overruled]
        summary = log.summary(
            files, len(links), items=links["item"].nunique(), said_none=int((none & ~overruled).sum())
        )
    write_table(out, "given_links", links)
    return summary
