"""The `links` table: every item's entity, or the reason that it has none."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from kgrec.assets.linking.candidates import names_of, years_of
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.linking.status import Status
from kgrec.assets.linking.title_links import Row, TitleLinker, with_attributes
from kgrec.assets.summary import Summary
from kgrec.assets.tables import FLOAT, SCHEMAS, TEXT, open_table, read_table, write_table
from kgrec.models.errors import KgrecError

LINKED = (Status.MATCHED, Status.GIVEN, Status.SAME_ID)
MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "\\n"})
"""How R, spreadsheets, pandas and databases write no value. A graph may have an entity of such a name."""


def link_items(
    spark: Callable[[], SparkSession],
    catalogue: Path,
    items: Path | None,
    facts: Path | None,
    given_links: Path | None,
    settings: LinkingSettings,
    types: Sequence[str] | None,
    earliest_year: int | None,
    out: Path,
) -> Summary:
    """Write `links`. Spark is started only if there are titles to match."""
    table = read_table(catalogue, "catalogue")
    ids = table["item"].to_pylist()
    summary = Summary(len(ids), len(ids))
    if facts is None:
        rows = [{"item": item, "status": Status.NO_GRAPH} for item in ids]
        if given_links:
            summary.warnings.append("The link table has no effect without a graph.")
    else:
        rows = _stated_links(ids, facts, given_links, settings)
        stated = {row["item"] for row in rows}
        if settings.method == "title":
            linker = TitleLinker(facts, settings, types, earliest_year)
            rows += linker.link(spark, with_attributes(table, items), stated, summary)
        else:
            rows += [{"item": item, "status": Status.NOT_LISTED} for item in ids if item not in stated]
        _review(rows, summary)
    summary.rows_out = len(rows)
    summary.counts |= Counter(str(row["status"]) for row in rows).most_common()
    _write_links(rows, table, facts, out)
    return summary


def _stated_links(ids: list[str], facts: Path, given_links: Path | None, settings: LinkingSettings) -> list[Row]:
    """The links that need no matching. One to an entity that the graph lacks stays, under its own status."""
    given = read_table(given_links, "given_links").to_pylist() if given_links else []
    pairs = {(row["item"], row["entity"]): Status.GIVEN for row in given}
    if settings.method == "same-id":
        listed = {item for item, _ in pairs}
        pairs |= {(item, item): Status.SAME_ID for item in ids if item not in listed}
    known = _in_graph(facts, {entity for _, entity in pairs if entity})
    return [
        {"item": item, "entity": entity, "status": status if entity in known else Status.NOT_IN_GRAPH, "score": 1.0}
        if entity in known or entity.casefold() not in MISSING_VALUES
        else {"item": item, "status": Status.GIVEN_NONE}
        for (item, entity), status in pairs.items()
    ]


def _in_graph(facts: Path, entities: set[str]) -> set[str]:
    found: set[str] = set()
    for name, column in (("names", "entity"), ("edges", "head"), ("edges", "tail")):
        if missing := entities - found:
            for batch in open_table(facts, name).to_batches([column], pc.field(column).isin(pa.array(missing, TEXT))):
                found.update(batch[column].unique().to_pylist())
    return found


def _review(rows: list[Row], summary: Summary) -> None:
    statuses = Counter(row["status"] for row in rows)
    linked = [row for row in rows if row["status"] in LINKED]
    strangers = sorted(row["entity"] for row in rows if row["status"] == Status.NOT_IN_GRAPH)
    if not linked:
        raise KgrecError(f"no item links to an entity of the graph: {_cause(statuses, strangers, summary)}")
    n_linked = len({row["item"] for row in linked})
    summary.counts |= {"linked items": n_linked, "linked entities": len({row["entity"] for row in linked})}
    if strangers:
        summary.warnings.append(
            f"{len(strangers):,} links name an entity that the graph lacks, such as '{strangers[0]}'. "
            "Their items get no facts from it."
        )


def _cause(statuses: Counter[Status], strangers: list[str], summary: Summary) -> str:
    if strangers:
        return (
            f"the graph lacks every entity that the links name, such as '{strangers[0]}'. Spell them as the graph does."
        )
    otherwise = 'Give a link table, or set linking.method = "same-id" if item ids are entity ids.'
    causes = {
        Status.NO_TITLE: f"the items have no titles. Name an item file with a title column. {otherwise}",
        Status.NO_NAMES: f"the graph has no names to match titles with. {otherwise}",
        Status.TOO_EARLY: "every match is older than graph.earliest_year. Lower it.",
        Status.GIVEN_NONE: "the link table says none for every item. Correct it, or remove the graph.",
        Status.NOT_LISTED: f'linking.method is "table", and no link table names an entity. {otherwise}',
    }
    commonest = Status.TOO_EARLY if Status.TOO_EARLY in statuses else statuses.most_common(1)[0][0]
    tally = ", ".join(f"{status}: {count:,}" for status, count in statuses.most_common())
    return causes.get(
        commonest,
        f"no title matches a name among {', '.join(summary.counts.get('types matched', ['the entities']))} ({tally}). "
        "Check graph.types and the graph's language, or give a link table.",
    )


def _write_links(rows: list[Row], catalogue: pa.Table, facts: Path | None, out: Path) -> None:
    links = pa.Table.from_pylist(rows, SCHEMAS["links"])
    columns = {name: links[name] for name in links.column_names}
    columns["title"] = catalogue["title"].take(pc.index_in(links["item"], catalogue["item"]))
    if facts is not None:
        columns |= {"name": names_of(facts, links["entity"]), "runner_up_name": names_of(facts, links["runner_up"])}
        columns |= {f"{role}_year": years_of(facts, links[role]) for role in ("entity", "runner_up")}
    for name, column in columns.items():
        if column.type == TEXT:
            columns[name] = column.fill_null("")
        elif column.type == FLOAT:
            columns[name] = pc.round(column.fill_null(0), 4)
    write_table(out, "links", pa.table(columns).sort_by([("item", "ascending"), ("entity", "ascending")]))
