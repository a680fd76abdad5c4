"""Running a reader on files given as text or bytes."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from kgrec.assets.graph.facts import read_graph, stage_files
from kgrec.assets.graph.predicates import Relations
from kgrec.assets.graph.statements import open_staging
from kgrec.assets.ingestion.given_links import read_links
from kgrec.assets.ingestion.items import read_items
from kgrec.assets.ingestion.ratings import read_ratings
from kgrec.assets.ingestion.rejects import open_reject_log
from kgrec.assets.ingestion.settings import GraphSource, ItemsSource, LinksSource, RatingsSource
from kgrec.assets.ingestion.sources import source_files
from kgrec.assets.spark import spark_session
from kgrec.assets.summary import Summary

FREEBASE = "http://rdf.freebase.com/ns/"


@dataclass
class Result:
    summary: Summary
    tables: dict

    def rows(self, table, *columns):
        table = self.tables[table]
        return list(zip(*(table[name].to_pylist() for name in columns or table.column_names), strict=True))


def run_reader(read, source_class, content, name="data.txt", **settings):
    """`content` is one file's, or a dict of them by name, or the path of a file that exists."""
    with TemporaryDirectory() as folder:
        base, out = Path(folder, "raw"), Path(folder, "out")
        base.mkdir()
        out.mkdir()
        if isinstance(content, Path):
            settings["path"] = str(content)
        else:
            for file, data in (content if isinstance(content, dict) else {name: content}).items():
                (base / file).write_bytes(data.encode() if isinstance(data, str) else data)
        source = source_class(**settings if settings.keys() & {"train", "query"} else {"path": "."} | settings)
        summary = read(source, source_files(source, base, base), out)
        assert read is _stage or summary.rows_in == summary.rows_out + sum(summary.dropped.values())
        return Result(summary, {path.stem: pq.read_table(path) for path in out.glob("*.parquet")})


def ratings(content, name="ratings.txt", **settings):
    return run_reader(read_ratings, RatingsSource, content, name, **settings)


def items(content, name="items.txt", **settings):
    return run_reader(read_items, ItemsSource, content, name, **settings)


def links(content, name="links.txt", **settings):
    return run_reader(read_links, LinksSource, content, name, **settings)


def graph(content, name="graph.txt", **settings):
    return run_reader(lambda *args: read_graph(*args, spark_session), GraphSource, content, name, **settings)


def staged(content, name="graph.txt", **settings):
    """A graph's tables before Spark has resolved them."""
    return run_reader(_stage, GraphSource, content, name, **settings)


def _stage(source, files, out):
    relations = Relations(source.relations)
    with open_reject_log(source, out) as log, open_staging(out, relations, log) as staging:
        stage_files(files, source, relations, staging, log)
        return log.summary(files, 0)


def freebase_dump(facts):
    """N-Triples from lines of `subject relation object`, with ids as in `m.0dyb1`."""
    rows = (line.strip().split(" ", 2) for line in facts.strip().splitlines())
    return "".join("\t".join(t if t[0] in '"<_' else f"<{FREEBASE}{t}>" for t in row) + "\t.\n" for row in rows)
