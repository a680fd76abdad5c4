"""Matches a catalogue's titles in Spark tasks, which share one index of the graph's names."""

from collections.abc import Iterable, Iterator
from math import ceil
from zlib import crc32

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from kgrec.assets.linking.matcher import Listing, Matcher
from kgrec.assets.linking.variants import NO_YEAR
from kgrec.assets.tables import FLOAT, INT, TEXT

MATCHES = pa.schema({"item": TEXT, "status": TEXT, "best": INT, "score": FLOAT, "second": INT, "second_score": FLOAT})
TITLES_PER_TASK = 10_000
SAMPLE_SIZE = 20_000


def sample_items(items: pa.Table) -> list[Listing]:
    """A hashed sample, which new items barely change."""
    hashes = [crc32(item.encode()) for item in items["item"].to_pylist()]
    return _items(items.take(np.argsort(hashes, kind="stable")[:SAMPLE_SIZE]))


def match_titles(spark: SparkSession, matcher: Matcher, items: pa.Table) -> pa.Table:
    # Each Python worker loads its own copy of the index, so a larger index gets fewer, longer tasks.
    tasks = ceil(len(items) / max(TITLES_PER_TASK, len(matcher.years) // 10))
    if tasks == 1 and str(spark.sparkContext.master).startswith("local"):
        return match_batch(matcher, items)  # Sending the index would take as long as the task.
    shared = spark.sparkContext.broadcast(matcher)

    def match(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from match_batch(shared.value, batch).to_batches()

    frame = spark.createDataFrame(items).repartition(tasks)
    matches = frame.mapInArrow(match, from_arrow_schema(MATCHES)).toArrow()
    shared.destroy()
    return matches


def match_batch(matcher: Matcher, items: pa.RecordBatch | pa.Table) -> pa.Table:
    """`items` has the columns item, title, year, attributes and values; the last two are parallel lists."""
    pairs = zip(items["item"].to_pylist(), _items(items), strict=True)
    return pa.Table.from_pylist([{"item": id_, **matcher.match(item)._asdict()} for id_, item in pairs], MATCHES)


def _items(rows: pa.RecordBatch | pa.Table) -> list[Listing]:
    return [
        Listing(
            row["title"], row["year"] or NO_YEAR, list(zip(row["attributes"] or (), row["values"] or (), strict=True))
        )
        for row in rows.to_pylist()
    ]
