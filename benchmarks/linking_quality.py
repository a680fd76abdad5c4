"""Precision and recall of title linking on two sets of true links.

    python -m benchmarks.linking_quality [--seeds 3] [--data ../shared/data]

A hashed tenth of the true films is removed from the graph, so the right answer is sometimes "none". Precision is over
the links made for judged items, and recall over the judged items whose film is still there. The rules were developed
on one hashed half of the items, with seed 0. The other half is the one to quote.
"""

import argparse
import csv
import gzip
from collections import Counter, defaultdict
from hashlib import sha256
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pyarrow.compute as pc

from kgrec.assets.graph.facts import read_graph
from kgrec.assets.ingestion.items import read_items
from kgrec.assets.ingestion.settings import GraphSource, ItemsSource
from kgrec.assets.ingestion.sources import source_files
from kgrec.assets.linking.catalogue import gather_catalogue
from kgrec.assets.linking.links import link_items
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.spark import spark_session
from kgrec.assets.tables import open_table, read_table, write_table

CATALOGUES = {"ml-latest-small": "movies.csv", "amazon-movies": "products.csv"}
HALVES = ("development", "held out")
MOST_RATINGS = 2
"""Of a MovieLens film that counts as little known."""


def remove_films(facts: Path, removed: set[str], out: Path) -> None:
    write_table(out, "subclasses", read_table(facts, "subclasses"))
    for name, column in (("names", "entity"), ("types", "entity"), ("years", "entity"), ("edges", "head")):
        write_table(out, name, open_table(facts, name).to_table(filter=~pc.field(column).isin(removed)))


def precision_and_recall(links: dict[str, str], truth: dict[str, str], removed: set[str]) -> tuple[float, float]:
    right = sum(links[item] == film for item, film in truth.items())
    return right / sum(bool(links[item]) for item in truth), right / sum(film not in removed for film in truth.values())


def little_known(data: Path, items: set[str]) -> set[str]:
    with gzip.open(data / "ml-latest-small/ratings.csv.gz", "rt") as file:
        counts = Counter(row["movieId"] for row in csv.DictReader(file))
    return {item for item in items if counts[item] <= MOST_RATINGS}


def judge(data: Path, name: str, facts: Path, seeds: int, scratch: Path) -> dict[str, list[tuple[float, float]]]:
    with (data / name / "truth.csv").open() as file:
        truth = {row["item"]: row["entity"] for row in csv.DictReader(file)}
    items = Path(mkdtemp(dir=scratch))
    source = ItemsSource(path=f"{name}/{CATALOGUES[name]}")
    read_items(source, source_files(source, data, scratch), items)
    write_table(items, "ratings")
    gather_catalogue(items, items, None, items)

    groups = {"": set(truth)} | ({", little known": little_known(data, set(truth))} if name.startswith("ml") else {})
    results = defaultdict(list)
    for seed in range(seeds):
        out = Path(mkdtemp(dir=scratch))
        removed = {
            film for film in truth.values() if int.from_bytes(sha256(f"{seed} {film}".encode()).digest()[:4]) % 10 == 0
        }
        remove_films(facts, removed, out)
        link_items(spark_session, items, None, out, None, LinkingSettings(), None, None, out)
        links = {row["item"]: row["entity"] for row in read_table(out, "links", ["item", "entity"]).to_pylist()}
        for (group, members), (number, half) in product(groups.items(), enumerate(HALVES)):
            judged = {item: truth[item] for item in members if sha256(item.encode()).digest()[0] % 2 == number}
            results[f"{half}{group} ({len(judged):,})"].append(precision_and_recall(links, judged, removed))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="how many tenths to remove in turn")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        source = GraphSource(path="freebase/films.nt.gz")
        facts = Path(mkdtemp(dir=scratch))
        read_graph(source, source_files(source, options.data, scratch), facts, spark_session)
        print(f"{'titles':17}{'half (judged)':35}{'precision (lowest)':20}recall (lowest)")
        for name in CATALOGUES:
            for half, results in judge(options.data, name, facts, options.seeds, scratch).items():
                cells = [f"{np.mean(values):.4f} ({min(values):.4f})" for values in zip(*results, strict=True)]
                print(f"{name:17}{half:35}{cells[0]:20}{cells[1]}")


if __name__ == "__main__":
    main()
