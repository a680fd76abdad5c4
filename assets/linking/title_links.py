"""Links by title, from choosing the candidates to the rows of `links`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from kgrec.assets.linking.candidates import Candidates
from kgrec.assets.linking.entity_types import choose_entities
from kgrec.assets.linking.learning import build_matcher
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.linking.status import Status
from kgrec.assets.linking.tasks import match_titles, sample_items
from kgrec.assets.linking.variants import NO_YEAR
from kgrec.assets.summary import Summary
from kgrec.assets.tables import SCHEMAS, TEXT, open_table, read_table

Row = dict[str, Any]


@dataclass(frozen=True)
class TitleLinker:
    facts: Path
    settings: LinkingSettings
    types: Sequence[str] | None
    earliest_year: int | None

    def link(
        self, spark: Callable[[], SparkSession], catalogue: pa.Table, settled: set[str], summary: Summary
    ) -> list[Row]:
        """A row for each item outside `settled`. Adds what it finds out about the data to `summary`."""
        has_title = pc.field("title") != ""
        is_open = ~pc.field("item").isin(pa.array(settled, TEXT))
        rows = _unlinked(catalogue.filter(is_open & ~has_title), Status.NO_TITLE)
        wanted = catalogue.filter(is_open & has_title)
        if not len(wanted) or not open_table(self.facts, "names").count_rows():
            return rows + _unlinked(wanted, Status.NO_NAMES)

        # Settled items are sampled too, so that correcting one link changes no other.
        sample = sample_items(catalogue.filter(has_title))
        choice = choose_entities(self.facts, self.types, [item.title for item in sample])
        summary.counts |= {"types matched": choice.types, "candidate entities": len(choice.entities)}
        summary.warnings += choice.warnings
        if not len(choice.entities):
            return rows + _unlinked(wanted, Status.NO_MATCH)

        matcher = build_matcher(Candidates(self.facts, choice.entities), sample, self.settings)
        if matcher.years_are_editions:
            summary.counts["year column"] = "dates editions, so it only rules out later works"
        matches, years = match_titles(spark(), matcher, wanted), matcher.years
        del matcher  # The index is the largest thing in memory.
        ids = [*choice.entities.to_pylist(), ""]  # The last stands for `NOBODY`.
        return rows + [self._row(match, ids, years[match["best"]]) for match in matches.to_pylist()]

    def _row(self, match: Row, ids: list[str], year: int) -> Row:
        """Where there is no link, the runner-up is the best candidate."""
        status, best = match["status"], ids[match["best"]]
        # Early works compete in the matching, or their titles would go to their remakes.
        if status == Status.MATCHED and NO_YEAR != year < (self.earliest_year or year):
            status = Status.TOO_EARLY
        row = {"item": match["item"], "status": status, "score": match["score"]}
        if status != Status.MATCHED:
            return row | {"runner_up": best, "runner_up_score": match["score"]}
        return row | {"entity": best, "runner_up": ids[match["second"]], "runner_up_score": match["second_score"]}


def with_attributes(catalogue: pa.Table, items: Path | None) -> pa.Table:
    attributes = read_table(items, "attributes") if items else SCHEMAS["attributes"].empty_table()
    lists = attributes.group_by("item", use_threads=False).aggregate([("attribute", "list"), ("value", "list")])
    lists = lists.take(pc.index_in(catalogue["item"], lists["item"]))
    return catalogue.append_column("attributes", lists["attribute_list"]).append_column("values", lists["value_list"])


def _unlinked(items: pa.Table, status: Status) -> list[Row]:
    return [{"item": item, "status": status} for item in items["item"].to_pylist()]
