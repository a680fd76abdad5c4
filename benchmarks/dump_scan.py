"""Ingestion beside its floors: a dump beside `gzip -dc`, ratings beside pyarrow, and a million-edge entity.

All inputs are synthetic. A run at a tenth of each size shows that memory is flat. Each dump gets a new JVM, and
the time includes its start. Dumps are written once, and kept in benchmarks/work.
"""

import argparse
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from benchmarks.datasets import WORK
from benchmarks.synthetic_dump import mid, write_dump
from kgrec.assets.graph.facts import read_graph
from kgrec.assets.graph.subgraph import extract_subgraph
from kgrec.assets.ingestion.ratings import read_ratings
from kgrec.assets.ingestion.settings import GraphSource, RatingsSource
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.spark import spark_session, stop_spark
from kgrec.assets.tables import SCHEMAS, write_table
from kgrec.models.system.files import replacing


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    python_mb: int
    children_mb: int

    def __str__(self) -> str:
        return f"{self.wall:6.1f} s {self.cpu:6.1f} CPU s {self.python_mb:5} MB Python {self.children_mb:5} MB JVM"

    def over(self, floor: "Cost") -> str:
        return f"{self.wall / floor.wall:.2f}x in time, {self.cpu / floor.cpu:.2f}x in CPU"


def measure(work: Callable[[], object]) -> Cost:
    this, peaks, done = psutil.Process(), [0, 0], threading.Event()

    def cpu() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in (this, *this.children(recursive=True)))

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.Error):
                now = this.memory_info().rss, sum(child.memory_info().rss for child in this.children())
                peaks[:] = map(max, peaks, now)

    threading.Thread(target=watch).start()
    wall_before, cpu_before = time.perf_counter(), cpu()
    try:
        work()
    finally:
        done.set()
    return Cost(time.perf_counter() - wall_before, cpu() - cpu_before, peaks[0] >> 20, peaks[1] >> 20)


def bench_ratings(folder: Path, rows: int) -> None:
    path, rng = folder / "ratings.csv", np.random.default_rng(0)
    schema = pa.schema({"userId": pa.int64(), "movieId": pa.int64(), "rating": pa.float64(), "timestamp": pa.int64()})
    with arrow_csv.CSVWriter(path, schema) as writer:
        for count in np.diff([*range(0, rows, 100_000), rows]).tolist():
            users, items = rng.integers(138_000, size=count), (17_000 * rng.random(count) ** 3).astype(int)
            ratings, times = rng.integers(1, 11, count) / 2, rng.integers(8 * 10**8, 14 * 10**8, count)
            writer.write_table(pa.table([users, items, ratings, times], schema=schema))

    def with_pyarrow() -> None:
        ids_as_text = arrow_csv.ConvertOptions(column_types={"userId": pa.string(), "movieId": pa.string()})
        batches = arrow_csv.open_csv(path, arrow_csv.ReadOptions(block_size=4 << 20), convert_options=ids_as_text)
        with pq.ParquetWriter(folder / "floor.parquet", batches.schema) as parquet:
            for batch in batches:
                parquet.write_batch(batch)

    source, files = RatingsSource(path=path.name), [SourceFile(path, path.name)]
    ours = measure(partial(read_ratings, source, files, Path(mkdtemp(dir=folder))))
    floor = measure(with_pyarrow)
    print(f"{rows:,} ratings\n  pyarrow  {floor}\n  kgrec    {ours}  {ours.over(floor)}", flush=True)


def kept_dump(lines: int, hub_edges: int = 0) -> Path:
    if not (folder := WORK / "dumps" / f"{lines}-{hub_edges}").exists():
        with replacing(folder) as draft:
            draft.mkdir(exist_ok=True)
            write_dump(draft / "dump.nt.gz", lines, hub_edges=hub_edges)
    return folder / "dump.nt.gz"


def bench_dump(folder: Path, lines: int, hub_edges: int = 0) -> None:
    path = kept_dump(lines, hub_edges)
    facts, links, triples = (Path(mkdtemp(dir=folder)) for _ in range(3))
    source = GraphSource(path=path.name)
    films = [mid("film", number) for number in range(17_000)]
    blank = {field.name: pa.nulls(len(films), field.type) for field in SCHEMAS["links"]}
    write_table(links, "links", blank | {"item": films, "entity": films})

    floor = measure(partial(subprocess.run, ["gzip", "-dc", path], stdout=subprocess.DEVNULL, check=True))
    marks = [time.perf_counter(), time.process_time()]

    def after_the_scan() -> SparkSession:
        marks[:] = time.perf_counter() - marks[0], time.process_time() - marks[1]
        return spark_session(input_bytes=path.stat().st_size)

    ours = measure(partial(read_graph, source, [SourceFile(path, path.name)], facts, after_the_scan))
    scan = Cost(marks[0], marks[1], ours.python_mb, 0)
    subgraph = measure(partial(extract_subgraph, spark_session(), links, facts, None, source, triples))
    stop_spark()
    print(f"{lines + hub_edges:,} lines" + (f", {hub_edges:,} of them edges of one linked film" if hub_edges else ""))
    print(f"  gzip -dc         {floor}\n  scan             {scan}  {scan.over(floor)}")
    print(f"  scan and Spark   {ours}  {ours.over(floor)}\n  then subgraph    {subgraph}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, default=100_000_000)
    parser.add_argument("--ratings", type=int, default=20_000_000)
    parser.add_argument("--hub-edges", type=int, default=1_000_000)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        for rows in (options.ratings // 10, options.ratings):
            bench_ratings(folder, rows)
        for lines in (options.lines // 10, options.lines):
            bench_dump(folder, lines)
        if options.hub_edges:
            bench_dump(folder, 100_000, options.hub_edges)


if __name__ == "__main__":
    main()
