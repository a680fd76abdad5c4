"""Statements from any graph format, sorted into staged tables of edges, names, types and years."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.graph.predicates import SKIPPED, Kind, Relations
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.row_filter import LEFT_OUT
from kgrec.assets.ingestion.rows import flags
from kgrec.assets.tables import SCHEMAS, table_writer
from kgrec.models.arrays import Array
from kgrec.models.data.conditions import Condition
from kgrec.models.errors import KgrecError, unknown_name

TABLES = ("edges", "names", "types", "years", "subclasses")
ROW_GROUP_ROWS = 200_000
_IDLE_TYPES = r"^(common|base|user|freebase|type|dataworld|media_common\.cataloged_instance)(\.|$)|/owl#"
_WEB_ADDRESS = r"^(https?|ftp|mailto):"


@dataclass(frozen=True)
class Statements:
    """Subjects, relations and entity objects are in their canonical spelling."""

    subjects: pa.Array
    relations: pa.Array
    objects: pa.Array
    kinds: Array
    literal: Array
    """[n] bool: the object is text, not an entity."""
    foreign: Array
    """[n] bool: the object is text in another language."""

    def where(self, condition: str, log: RejectLog) -> "Statements":
        """Those that pass a source's `where`, to which they are rows of head, relation and tail."""
        columns = {"head": self.subjects, "relation": self.relations, "tail": self.objects}
        parsed = Condition(condition)
        for name in set(parsed.names) - columns.keys():
            raise KgrecError(f"The graph's `where` has an {unknown_name('column', name, columns)}")
        kept = flags(parsed.holds(lambda name, _: columns[name]))
        log.drop(LEFT_OUT, (~kept).sum())
        terms = (column.filter(kept) for column in columns.values())
        return Statements(*terms, self.kinds[kept], self.literal[kept], self.foreign[kept])  # type: ignore[call-arg]


def classify(relations: pa.Array, kind: Callable[[str], int]) -> Array:
    """Ask about each distinct relation once."""
    distinct = relations.dictionary_encode()
    return np.array([kind(name) for name in distinct.dictionary.to_pylist()], np.int8)[distinct.indices.to_numpy()]


def drop_skipped(kinds: Array, log: RejectLog) -> Array:
    """Count the statements that their relation rules out, and return the mask of the others."""
    for kind, reason in SKIPPED.items():
        log.drop(reason, (kinds == kind).sum())
    return kinds < min(SKIPPED)


def in_language(tags: pa.Array, language: str) -> Array:
    """Text with no tag, or Wikidata's `mul`, is in every language, and `en` takes in `en-GB`."""
    distinct = tags.dictionary_encode()
    fits = pc.match_substring_regex(distinct.dictionary, f"^(|mul|{language}(-.*)?)$", ignore_case=True)
    return flags(fits)[distinct.indices.to_numpy()]


class Staging:
    """A name that is null only says that its entity has one in another language, and so is no mediator."""

    def __init__(self, writers: dict[str, pq.ParquetWriter], relations: Relations, log: RejectLog) -> None:
        self.rows: Counter[str] = Counter()
        self.relations: set[str] = set()
        self._writers = writers
        self._pending: dict[str, list[pa.Table]] = {name: [] for name in writers}
        self._bulk_types = pa.array(relations.bulk_types, pa.string())
        self._log = log

    def add(self, found: Statements) -> None:
        table = pa.table({"entity": found.subjects, "relation": found.relations, "value": found.objects})
        is_type, is_edge, is_year = (found.kinds == kind for kind in (Kind.TYPE, Kind.EDGE, Kind.YEAR))
        is_name = (found.kinds == Kind.NAME) | (found.kinds == Kind.ALIAS)
        # DBpedia's `title` is also a person's rank.
        is_edge, is_name = is_edge | (is_name & ~found.literal), is_name & found.literal

        types = table.filter(is_type)
        is_bulk = pc.is_in(types["value"], self._bulk_types)
        bulk = pc.unique(types["entity"].filter(is_bulk))
        self.write("types", types.filter(is_bulk).select(["entity", "value"]))
        # A dump keeps an entity's lines together, so most of the bulk goes here. Spark finds the rest.
        needed = ~flags(pc.is_in(found.subjects, bulk))
        self._log.drop(SKIPPED[Kind.BULK], (~needed).sum())

        self._add_types(table.filter(is_type & needed))
        self._add_names(table, found, is_name & needed)
        is_parent = (found.kinds == Kind.SUBCLASS) | flags(pc.equal(found.relations, "P279"))
        if is_parent.any():
            self.write("subclasses", table.filter(is_parent & ~found.literal).select(["entity", "value"]))
        self._add_years(table.filter(is_year & needed))
        self._log.drop("its value is text or a number, not an entity", (is_edge & needed & found.literal).sum())
        self._add_edges(table.filter(is_edge & needed & ~found.literal))

    def write(self, name: str, rows: pa.Table) -> None:
        """`rows` has the table's columns in order, under any names."""
        schema = SCHEMAS[name]
        distinct = rows.rename_columns(schema.names).group_by(schema.names, use_threads=False).aggregate([])
        self.rows[name] += len(rows)
        if name == "edges":
            self.relations.update(pc.unique(distinct["relation"]).to_pylist())
        self._pending[name].append(distinct.cast(schema))
        if sum(map(len, self._pending[name])) >= ROW_GROUP_ROWS or len(self._pending[name]) >= 100:
            self.flush(name)

    def flush(self, name: str) -> None:
        if self._pending[name]:
            self._writers[name].write_table(pa.concat_tables(self._pending[name]))
        self._pending[name] = []

    def _add_edges(self, edges: pa.Table) -> None:
        # In Freebase and Wikidata, an IRI that is not an entity's is a web page.
        has_own_ids = pc.invert(pc.match_substring(edges["relation"], ":"))
        to_page = pc.and_(has_own_ids, pc.match_substring_regex(edges["value"], _WEB_ADDRESS))
        to_page = pc.and_not(to_page, pc.match_substring(edges["entity"], "://"))
        self._log.drop(SKIPPED[Kind.BOOKKEEPING], pc.sum(to_page).as_py())
        self.write("edges", edges.filter(pc.invert(to_page)))

    def _add_types(self, types: pa.Table) -> None:
        idle = pc.match_substring_regex(types["value"], _IDLE_TYPES)
        self._log.drop(SKIPPED[Kind.BOOKKEEPING], pc.sum(idle).as_py())
        self.write("types", types.filter(pc.invert(idle)).select(["entity", "value"]))

    def _add_names(self, table: pa.Table, found: Statements, is_name: Array) -> None:
        unusable = found.foreign | flags(pc.equal(found.objects, ""))
        self._log.drop("name in another language, or empty", (is_name & unusable).sum())
        names = pc.if_else(unusable, None, found.objects)
        rows = pa.table({"entity": table["entity"], "name": names, "is_alias": found.kinds == Kind.ALIAS})
        self.write("names", rows.filter(is_name))

    def _add_years(self, dates: pa.Table) -> None:
        years = pc.struct_field(pc.extract_regex(dates["value"], r"(?:^|\D)(?P<year>\d{4})(?:\D|$)"), "year")
        self._log.drop("date with no year", years.null_count)
        self.write("years", pa.table({"entity": dates["entity"], "year": years}).drop_null())


@contextmanager
def open_staging(folder: Path, relations: Relations, log: RejectLog) -> Iterator[Staging]:
    with ExitStack() as stack:
        staging = Staging({name: stack.enter_context(table_writer(folder, name)) for name in TABLES}, relations, log)
        yield staging
        for name in TABLES:
            staging.flush(name)
