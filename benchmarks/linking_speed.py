"""Title linking against comparing all pairs with rapidfuzz's `cdist`, on synthetic names.

    python -m benchmarks.linking_speed [--titles 200000] [--names 1000000] [--data ../shared/data]

Names are drawn from the words of real film names, at their real frequencies. kgrec is charged for the whole stage,
Spark included. `cdist` is charged for the comparisons alone, on keys that are already normalised, from a sample.
"""

import argparse
import gzip
import re
import string
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from kgrec.assets.linking.links import link_items
from kgrec.assets.linking.normalise import match_key
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.linking.variants import read_title
from kgrec.assets.spark import spark_session, stop_spark
from kgrec.assets.tables import read_table, write_table

ALL_PAIRS_CUTOFF = 0.85
NAMES_PER_BLOCK = 20_000
"""`cdist` is more than twice as fast on blocks that fit the cache as on all the names at once."""
PACKAGING = ("", "", " [VHS]", " (Widescreen Edition)", " [Blu-ray]")
ABSENT_SHARE, MISSPELT_SHARE = 0.1, 0.2


def invent_names(data: Path, count: int, rng: np.random.Generator) -> list[str]:
    dump = gzip.decompress((data / "freebase/films.nt.gz").read_bytes()).decode()
    real = [name.split() for name in re.findall(r'"([A-Za-z ]+)"@en', dump)]
    words = np.array([word for name in real for word in name], object)
    names: dict[str, str] = {}
    while len(names) < count:
        lengths = rng.choice([len(name) for name in real], count // 4)
        for drawn in np.split(rng.choice(words, lengths.sum()), np.cumsum(lengths)[:-1]):
            name = " ".join(drawn)
            names.setdefault(match_key(name), name)
    return rng.permutation(np.array(list(names.values()), object))[:count].tolist()


def shop_title(name: str, rng: np.random.Generator) -> str:
    if rng.random() < MISSPELT_SHARE:
        at, letter = rng.integers(len(name)), string.ascii_lowercase[rng.integers(26)]
        name = name[:at] + ("", letter, name[at] + letter)[rng.integers(3)] + name[at + 1 :]
    return name + PACKAGING[rng.integers(len(PACKAGING))]


def write_inputs(folder: Path, names: list[str], titles: list[str]) -> None:
    entities = [str(number) for number in range(len(names))]
    write_table(folder, "names", {"entity": entities, "name": names, "is_alias": [False] * len(names)})
    write_table(folder, "types", {"entity": entities, "type": ["film.film"] * len(names)})
    write_table(folder, "edges")
    write_table(folder, "years")
    write_table(folder, "subclasses")
    items = [str(number) for number in range(len(titles))]
    write_table(folder, "catalogue", {"item": items, "title": titles, "year": [None] * len(titles)})


def measure_linking(folder: Path) -> tuple[float, float]:
    """CPU seconds and peak gigabytes, of this process and all that it starts."""
    me, done, peak = psutil.Process(), threading.Event(), 0
    seconds = {me.pid: -sum(me.cpu_times()[:2])}

    def look() -> None:
        nonlocal peak
        memory = me.memory_info().rss
        for child in me.children(recursive=True):
            try:
                seconds[child.pid] = sum(child.cpu_times()[:2])
                memory += child.memory_info().rss
            except psutil.NoSuchProcess:
                continue
        peak = max(peak, memory)

    def watch() -> None:
        while not done.wait(0.25):
            look()
        seconds[me.pid] -= time.thread_time()  # Watching is no part of the work.

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    link_items(spark_session, folder, None, folder, None, LinkingSettings(), None, None, folder)
    done.set()
    watcher.join()
    look()
    total = sum(seconds.values()) + sum(me.cpu_times()[:2])
    stop_spark()
    return total, peak / 1e9


def all_pairs(titles: list[str], names: list[str]) -> tuple[np.ndarray, float]:
    """The nearest name of each title, or -1, and the CPU seconds spent comparing."""
    keys = [match_key(name) for name in names]
    queries = [next((variant.key for variant in read_title(title).variants), "") for title in titles]
    best, highest, seconds = np.full(len(queries), -1), np.zeros(len(queries)), 0.0
    for start in range(0, len(keys), NAMES_PER_BLOCK):
        block = keys[start : start + NAMES_PER_BLOCK]
        began = time.process_time()
        scores = cdist(queries, block, scorer=Levenshtein.normalized_similarity, score_cutoff=ALL_PAIRS_CUTOFF)
        seconds += time.process_time() - began
        best = np.where(scores.max(axis=1) > highest, start + scores.argmax(axis=1), best)
        highest = np.maximum(highest, scores.max(axis=1))
    return best, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--titles", type=int, default=200_000)
    parser.add_argument("--names", type=int, default=1_000_000)
    parser.add_argument("--sample", type=int, default=2_000)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    names = invent_names(options.data, int(options.names / (1 - ABSENT_SHARE)), rng)
    meant = rng.choice(len(names), options.titles, replace=False)
    titles = [shop_title(names[number], rng) for number in meant]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder, names[: options.names], titles)
        del names
        seconds, gigabytes = measure_linking(folder)
        links = {row["item"]: row for row in read_table(folder, "links").to_pylist()}
        theirs, their_seconds = all_pairs(titles[: options.sample], read_table(folder, "names")["name"].to_pylist())

    rows, meant = [links[str(number)] for number in range(options.sample)], meant[: options.sample]
    ours = np.array([int(row["entity"] or -1) for row in rows])
    first = np.array([int(row["entity"] or row["runner_up"] or -1) for row in rows])
    right = theirs == meant
    their_seconds *= options.titles / options.sample
    print(f"{options.titles:,} titles against {options.names:,} names (synthetic); links from {options.sample:,}")
    print(f"{'':16}{'CPU s':>8}{'right':>8}{'wrong':>8}")
    for name, spent, found in (("all-pairs cdist", their_seconds, theirs), ("kgrec", seconds, ours)):
        print(f"{name:16}{spent:8.0f}{(found == meant).sum():8}{((found != meant) & (found >= 0)).sum():8}")
    print(f"{their_seconds / seconds:.1f}x faster, in {gigabytes:.1f} GB for all processes")
    print(f"Of cdist's right links, kgrec ranks another or none first for {(first != meant)[right].mean():.2%}")
    print(f"and finds but abstains on {((first == meant) & (ours < 0))[right].mean():.2%}")


if __name__ == "__main__":
    main()
