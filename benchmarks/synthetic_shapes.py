"""Seeded raw files with the sizes and long tails of the papers' data sets, and of a large shop. They are synthetic.

Items fall into circles. A user draws most of their items from three circles, and an item most of its facts from its
own, so there is something to learn from both the ratings and the graph.
"""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from kgrec.models.arrays import Array

CIRCLES, RELATIONS = 200, 20
DAY, DAYS, FIRST_SECOND = 86_400, 365, 1_700_000_000
NS = "http://rdf.freebase.com/ns/"
SYLLABLES = [first + second for first in "bdfgklmnprstv" for second in "aeiou"]


@dataclass(frozen=True)
class Shape:
    ratings: int
    users: int
    items: int
    triples: int
    linked_by_title: bool
    """A Freebase dump and shop titles, or else a triple table and a link table."""
    extremes: bool = False
    """Adds an item liked by all, a user with 50,000 ratings, an entity with a million edges, 5,000 namesakes."""
    event_log: bool = False
    """A year of a shop's events and its item file, with no graph."""

    def scaled(self, share: float) -> "Shape":
        sizes = {name: round(getattr(self, name) * share) for name in ("ratings", "users", "items", "triples")}
        return replace(self, **sizes)  # type: ignore[arg-type]


SHAPES = {
    "ml-20m": Shape(20_000_000, 138_000, 17_000, 500_000, linked_by_title=False),
    "amazon": Shape(4_600_000, 673_000, 41_000, 400_000, linked_by_title=True),
    "extremes": Shape(100_000, 5_000, 60_000, 120_000, linked_by_title=True, extremes=True),
    "million": Shape(30_000_000, 2_000_000, 1_000_000, 0, linked_by_title=False, event_log=True),
}


def write_shape(folder: Path, shape: Shape, seed: int = 0) -> str:
    """Write the files, and return the lines of kgrec.toml that name them."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    if shape.event_log:
        _write_csv(folder / "events.csv", _events(random, shape))
        _write_csv(folder / "items.csv", _products(random, shape))
        return 'ratings = { path = "events.csv" }\nitems = { path = "items.csv" }\n'
    _write_csv(folder / "ratings.csv", _ratings(random, shape))
    items, titles, triples = np.arange(shape.items), _titles(random, shape), _triples(random, shape)
    noise = random.choice(["", " [VHS]", " (Widescreen Edition)", " [Blu-ray]"], shape.items)
    _write_csv(folder / "items.csv", {"item": items, "title": np.char.add(titles, noise)})
    sources = 'ratings = { path = "ratings.csv", threshold = 4 }\nitems = { path = "items.csv" }\n'
    if shape.linked_by_title:
        _write_dump(folder / "films.nt.gz", titles, triples)
        return sources + 'graph = { path = "films.nt.gz" }\n'
    _write_csv(folder / "graph.csv", triples)
    _write_csv(folder / "links.csv", {"item": items, "entity": items})
    return sources + 'graph = { path = "graph.csv" }\nlinks = { path = "links.csv" }\n'


def _long_tailed(random: np.random.Generator, choices: int, size: int, flatness: float) -> Array:
    """Choice i has weight 1 / (i + flatness)."""
    draws = flatness * ((1 + choices / flatness) ** random.random(size) - 1)
    return np.minimum(draws.astype(np.int64), choices - 1)


def _in_circle(random: np.random.Generator, circles: Array, members: int) -> Array:
    return circles + CIRCLES * _long_tailed(random, max(1, members // CIRCLES), len(circles), 1)


def _ratings(random: np.random.Generator, shape: Shape) -> dict[str, Array]:
    activity = random.lognormal(0, 1.1, shape.users)
    tastes = random.integers(CIRCLES, size=(shape.users, 3))
    pairs = np.empty(0, np.int64)
    while (missing := shape.ratings - len(pairs)) > shape.ratings // 1000:
        counts = random.multinomial(missing, activity / activity.sum())
        users = np.repeat(np.arange(shape.users), counts if len(pairs) else np.maximum(counts, 1))
        own = _in_circle(random, tastes[users, random.integers(3, size=len(users))], shape.items)
        items = np.where(random.random(len(users)) < 0.5, own, _long_tailed(random, shape.items, len(users), 40))
        pairs = _distinct(pairs, users * shape.items + np.minimum(items, shape.items - 1))
    if shape.extremes:
        pairs = _distinct(pairs, np.arange(shape.users) * shape.items, np.arange(50_000))
    users, items = np.divmod(pairs, shape.items)
    favoured = (tastes[users] == (items % CIRCLES)[:, None]).any(1)
    stars = np.clip(np.rint(random.normal(3.25, 1, len(pairs)) + favoured), 1, 5).astype(np.int8)
    if shape.extremes:
        stars[(items == 0) | (users == 0)] = 5
    return {"user": users, "item": items, "rating": stars, "timestamp": random.integers(10**9, 14 * 10**8, len(pairs))}


def _events(random: np.random.Generator, shape: Shape) -> dict[str, Array]:
    """In order of time. An event follows its user's taste, the crowd, the news, the event before it, or chance."""
    size, activity = shape.ratings, random.lognormal(0, 1.1, shape.users)
    counts = 1 + random.multinomial(size - shape.users, activity / activity.sum())
    users = np.repeat(np.arange(shape.users), counts)
    earlier = np.arange(size) - np.repeat(np.cumsum(counts) - counts, counts)  # The user's events before this one.

    # Users come for a season, in visits of about three events.
    spans = np.minimum(random.exponential(90, shape.users) + 1, DAYS)
    visit = np.cumsum((earlier == 0) | (random.random(size) < 1 / 3)) - 1
    opening = np.flatnonzero(np.diff(visit, prepend=-1))
    starts = random.uniform(0, DAYS, shape.users)[users[opening]] + spans[users[opening]] * random.random(len(opening))
    seconds = (starts % DAYS * DAY).astype(np.int64)[visit] + 40 * (np.arange(size) - opening[visit])
    seconds = np.sort(users << 32 | seconds) & (2**32 - 1)

    tastes = random.integers(CIRCLES, size=(shape.users, 3))
    items = _in_circle(random, tastes[users, random.integers(3, size=size)], shape.items)
    cause = random.choice(6, size, p=[0.3, 0.1, 0.15, 0.12, 0.25, 0.08])
    crowd, news, chance, sequel, repeat = (np.flatnonzero(cause == each) for each in range(1, 6))
    items[crowd] = _long_tailed(random, shape.items, len(crowd), 40)
    releases = random.permutation(shape.items)[: DAYS * 20]
    newest = seconds[news] * 20 // DAY
    items[news] = releases[(newest - _long_tailed(random, 1200, len(news), 20)) % len(releases)]
    items[chance] = random.integers(shape.items, size=len(chance))
    sequel, repeat = sequel[earlier[sequel] > 0], repeat[earlier[repeat] > 0]
    steps = CIRCLES * random.choice([1, 2, 3], len(sequel), p=[0.6, 0.3, 0.1])
    originals = repeat - 1 - random.integers(earlier[repeat])
    for _ in range(6):  # Each pass settles one more link of a chain.
        items[sequel] = (items[sequel - 1] + steps) % shape.items
        items[repeat] = items[originals]

    order = np.argsort(seconds, kind="stable")
    events = pa.array(["view", "cart", "purchase"]).take(random.choice(3, size, p=[0.8, 0.12, 0.08]))
    return {"user": users[order], "item": items[order], "event": events, "timestamp": FIRST_SECOND + seconds[order]}


def _products(random: np.random.Generator, shape: Shape) -> dict[str, Array]:
    items = np.arange(shape.items)
    brands = _in_circle(random, items % CIRCLES, shape.items // 50)
    return {
        "item": items,
        "title": np.array(_titles(random, shape)),
        "brand": np.char.add("Brand ", brands.astype(str)),
        "category": np.char.add("Category ", (items % CIRCLES).astype(str)),
        "price": random.lognormal(3, 1, shape.items).round(2),
    }


def _distinct(*keys: Array) -> Array:
    ordered = np.sort(np.concatenate(keys))
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]]]


def _titles(random: np.random.Generator, shape: Shape) -> list[str]:
    words = np.array(["".join(word).title() for word in random.choice(SYLLABLES, (20_000, 3))])
    titles = [" ".join(title) for title in random.choice(words, (shape.items, 2))]
    if shape.extremes:
        titles[-5000:] = ["Hamlet"] * 5000
    return titles


def _triples(random: np.random.Generator, shape: Shape) -> dict[str, Array]:
    heads, others = np.arange(shape.triples) % shape.items, max(shape.triples // 6, CIRCLES)
    anywhere = _long_tailed(random, others, shape.triples, 3)
    tails = np.where(random.random(shape.triples) < 0.6, _in_circle(random, heads % CIRCLES, others), anywhere)
    if shape.extremes:
        heads, tails = np.r_[heads, np.ones(10**6, np.int64)], np.r_[tails, others + np.arange(10**6)]
    return {"head": heads, "relation": tails // CIRCLES % RELATIONS, "tail": shape.items + tails}


def _write_csv(path: Path, columns: dict[str, Array]) -> None:
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def _write_dump(path: Path, titles: list[str], triples: dict[str, Array]) -> None:
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as dump:
        for film, title in enumerate(titles):
            dump.write(f'<{NS}m.0{film}>\t<{NS}type.object.name>\t"{title}"@en\t.\n')
            dump.write(f"<{NS}m.0{film}>\t<{NS}type.object.type>\t<{NS}film.film>\t.\n")
        for tail in np.unique(triples["tail"]):
            dump.write(f'<{NS}m.0{tail}>\t<{NS}type.object.name>\t"Subject {tail}"@en\t.\n')
        for head, relation, tail in zip(*(column.tolist() for column in triples.values()), strict=True):
            dump.write(f"<{NS}m.0{head}>\t<{NS}film.film.fact_{relation}>\t<{NS}m.0{tail}>\t.\n")
