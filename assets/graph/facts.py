"""A graph's files into the tables `edges`, `names`, `types`, `years` and `subclasses`."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kgrec.assets.graph.mediators import MEDIATOR, collapse, node_fates
from kgrec.assets.graph.ntriples import NTriplesReader
from kgrec.assets.graph.predicates import Relations
from kgrec.assets.graph.quadruples import read_quadruples
from kgrec.assets.graph.statements import TABLES, Staging, open_staging
from kgrec.assets.graph.triple_table import stage_tables
from kgrec.assets.graph.turtle import as_ntriples, needs_parser
from kgrec.assets.ingestion.formats import stated_format
from kgrec.assets.ingestion.identifiers import canonical_id
from kgrec.assets.ingestion.rejects import RejectLog, open_reject_log
from kgrec.assets.ingestion.rows import flags
from kgrec.assets.ingestion.settings import GraphSource
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block, read_blocks
from kgrec.assets.spark import read_frame, together, write_frame
from kgrec.assets.summary import Summary
from kgrec.assets.tables import open_table, write_table
from kgrec.models.errors import KgrecError, unknown_name

FROM_DUMP = "from-dump"
"""A marker file. A dump is cut down to the items' surroundings by default, and a triple table is not."""
_LOOKS_LIKE = {
    "ntriples": r"^\s*(@prefix\s|(<\S*>|\w*:\S+)\s*(<\S*>|\w*:\S+|a)\s*\S.*\.\s*(#.*)?$)",
    "quadruples": r"^/\S+\t/\S+\t(/\S*)?\t",
}


def read_graph(source: GraphSource, files: list[SourceFile], out: Path, spark: Callable[[], SparkSession]) -> Summary:
    relations = Relations(source.relations and [canonical_id(pattern) for pattern in source.relations])
    staged = out / "staged"
    staged.mkdir()
    with open_reject_log(source, out) as log:
        with open_staging(staged, relations, log) as staging:
            from_dump = stage_files(files, source, relations, staging, log)
        summary = log.summary(files, 0)
    wanted = _wanted_relations(relations, staging, files, summary)
    if from_dump:
        (out / FROM_DUMP).touch()

    if from_dump or staging.rows["names"]:
        summary.counts["mediator nodes"] = _resolve(spark(), staged, out, staging, relations, wanted)
    else:
        write_frame(read_frame(spark(), staged, "edges").distinct(), out, "edges")
        for name in TABLES[1:]:
            write_table(out, name)
    shutil.rmtree(staged)

    summary.counts |= {name: open_table(out, name).count_rows() for name in TABLES}
    summary.rows_out = min(
        sum(summary.counts[name] for name in TABLES), summary.rows_in - sum(summary.dropped.values())
    )
    if (merged := summary.rows_in - sum(summary.dropped.values()) - summary.rows_out) > 0:
        summary.dropped["repeated, or merged through a mediator node" if from_dump else "repeated triple"] = merged
    if not summary.counts["edges"]:
        summary.warnings.append(f"{files[0].name} has no edge between two entities.")
    if staging.rows["names"] and not summary.counts["names"]:
        summary.warnings.append(f"{files[0].name} has no name in '{source.language}'. Set the graph's `language`.")
    return summary


def stage_files(
    files: list[SourceFile], source: GraphSource, relations: Relations, staging: Staging, log: RejectLog
) -> bool:
    """Say whether any file was a dump."""
    tables = []
    for scope, file in enumerate(files):
        if source.columns or stated_format(file, source) not in (None, "turtle", *_LOOKS_LIKE):
            tables.append(file)
            continue
        with closing(read_blocks(file, source.encoding)) as rest:
            first = next(rest, Block(1, b"\n"))
            blocks: Iterator[Block] = chain([first], rest)
            form = source.format or dump_format(file, first)
            if form in ("ntriples", "turtle"):
                blocks = as_ntriples(blocks, file) if form == "turtle" else blocks
                found = NTriplesReader(file, scope, source.language, relations, log).read(blocks)
            elif form == "quadruples":
                found = read_quadruples(blocks, file, source.language, relations, log)
            else:
                tables.append(file)
                continue
            for statements in found:
                staging.add(statements.where(source.where, log) if source.where else statements)
    stage_tables(tables, source, relations, staging, log)
    return len(tables) < len(files)


def dump_format(file: SourceFile, first: Block) -> str | None:
    if needs_parser(file, first):
        return "turtle"
    lines = pa.array([line for line in first.sample().values() if not line.lstrip().startswith("#")], pa.string())
    for form, pattern in _LOOKS_LIKE.items():
        if 2 * flags(pc.match_substring_regex(lines, pattern)).sum() > len(lines):
            return form
    return "ntriples" if re.search(r"\.(nt|nq|ttl)(\.\w+)?$", file.name.lower()) else None


def _wanted_relations(relations: Relations, staging: Staging, files: list[SourceFile], summary: Summary) -> list[str]:
    wanted = sorted(filter(relations.wanted, staging.relations))
    if relations.patterns and not wanted:
        seen = unknown_name("relation", relations.patterns[0], staging.relations) if staging.relations else ""
        raise KgrecError(
            f"{files[0].name}: no edge has a relation in `relations`. Correct or remove it. {seen}".strip()
        )
    for pattern in relations.patterns or ():
        if not any(map(Relations([pattern]).wanted, wanted)):
            summary.warnings.append(f"'{pattern}' in `relations` matches no edge.")
    return wanted


def _resolve(
    spark: SparkSession, staged: Path, out: Path, staging: Staging, relations: Relations, wanted: list[str]
) -> int:
    """Write the final tables, and count the mediator nodes."""
    edges, names, types, years, subclasses = (read_frame(spark, staged, name) for name in TABLES)
    is_bulk = F.col("type").isin(relations.bulk_types)
    fates = node_fates(edges, names, types.where(is_bulk), staging.relations, staging.rows["names"] > 0).cache()
    edges = edges.withColumn("wanted", F.col("relation").isin(wanted) if relations.patterns else F.lit(True))

    def write(name: str, frame: DataFrame) -> None:
        if staging.rows[name]:
            write_frame(frame, out, name)
        else:
            write_table(out, name)

    def write_nodes() -> int:
        counts = dict(map(tuple, fates.groupBy("fate").count().collect()))
        # Most graphs have no node to collapse or hide, and the joins would cost more than all the rest.
        kept = collapse(edges, fates) if counts else edges.where("wanted").drop("wanted").distinct()
        shown = names.dropna().join(fates, "entity", "left_anti") if counts else names.dropna()
        distinct_names = shown.groupBy("entity", "name").agg(F.min("is_alias").alias("is_alias"))
        together(partial(write, "edges", kept), partial(write, "names", distinct_names))
        return counts.get(MEDIATOR, 0)

    def write_rest() -> None:
        write("types", types.where(~is_bulk).distinct())
        write("years", years.groupBy("entity").agg(F.min("year").alias("year")))
        write("subclasses", subclasses.distinct())

    try:
        return together(write_nodes, write_rest)[0]
    finally:
        fates.unpersist()
