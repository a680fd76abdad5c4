"""Small data sets with known structure."""

from typing import Any

import numpy as np
import pandas as pd

from kgrec.models.bundle import Bundle
from kgrec.models.contract import Model
from kgrec.models.data.catalogue import Catalogue, build_catalogue
from kgrec.models.data.dataset import ANONYMOUS, LOW_RATING, Dataset, Details, Part, build_dataset
from kgrec.models.data.interactions import DAY, Pairs
from kgrec.models.data.traits import LogTraits, SplitMethod
from kgrec.models.evaluation.protocol import calibrate

GENRES = 6
EVENTS = {"purchase": 5.0, "return": -1.0, "view": 1.0}
FIRST_DAY = 19_000


def planted_catalogue(n_items: int = 120) -> Catalogue:
    """Item i has genre i % 6 and a director of that genre.

    The last two items are editions of one film, and the two before them have no entity.
    """
    entities = [f"m.{i}" for i in range(n_items - 4)] + ["", "", f"m.{n_items - 1}", f"m.{n_items - 1}"]
    items = [f"i{i:03}" for i in range(n_items)]
    links = pd.DataFrame({"item": items, "entity": entities, "title": [f"Film {i}" for i in range(n_items)]})
    facts = []
    for i in [*range(n_items - 4), n_items - 1]:
        facts += [(f"m.{i}", "genre", f"genre.{i % GENRES}"), (f"m.{i}", "director", f"person.{i % 24}")]
    facts += [(f"person.{i}", "born_in", f"place.{i % 5}") for i in range(24)]
    triples = pd.DataFrame(facts, columns=["head", "relation", "tail"]).assign(head_is_item=False)
    tails = triples["tail"].unique()
    names = pd.DataFrame({"entity": tails, "name": [tail.replace(".", " ").title() for tail in tails]})
    return build_catalogue(links.assign(name=""), triples, names)


def planted_dataset(seed: int = 0, n_users: int = 200, n_items: int = 120, structure: bool = True) -> Dataset:
    """Each user likes mostly one genre, and some items are popular. Without `structure`, likes are uniform."""
    random = np.random.default_rng(seed)
    appeal = random.lognormal(0, 0.8, n_items)
    rows = []
    for user in range(n_users):
        taste = appeal * np.where(np.arange(n_items) % GENRES == user % GENRES, 30, 1)
        liked = random.choice(n_items, 12, replace=False, p=taste / taste.sum() if structure else None)
        others = random.choice(np.setdiff1d(np.arange(n_items), liked), 12, replace=False)
        rows += [(user, item, 1) for item in liked] + [(user, item, 0) for item in others]
    pairs = Pairs(*np.array(rows).T)
    parts = random.choice(4, len(pairs), p=[0.6, 0.15, 0.05, 0.2])
    ratings = np.where(pairs.labels == 1, 5.0, np.nan)
    return build_dataset([f"u{u:03}" for u in range(n_users)], planted_catalogue(n_items), pairs, ratings, parts)


def planted_log(
    seed: int = 0, split: SplitMethod = "time", repeats: bool = True, n_users: int = 300, n_items: int = 120
) -> Dataset:
    """A shop's hundred days, with views, purchases, returns and anonymous rows.

    A user keeps mostly to one genre, often takes its next item, and with `repeats` comes back for things. Each item
    has its season.
    """
    random = np.random.default_rng(seed)
    seasons, genres = random.uniform(0, 100, n_items), np.arange(n_items) % GENRES
    rows = []
    for user in range(ANONYMOUS, n_users):
        had: list[int] = []
        for day in np.sort(random.uniform(max(0, random.uniform(-100, 90)), 100, random.integers(4, 20))):
            taste = np.where(genres == user % GENRES, 30, 1) * (0.2 + np.exp(-np.square((day - seasons) / 25)))
            item, habit = int(random.choice(n_items, p=taste / taste.sum())), random.random()
            if had and habit < 0.35:
                item = (had[-1] + GENRES) % n_items
            elif had and habit < 0.6 and repeats:
                item = int(random.choice(had))
            if repeats or item not in had:
                had.append(item)
                rows.append((user, item, day, random.choice([0, 2])))
                rows += [(user, item, day + 0.01, 1)] if user != ANONYMOUS and random.random() < 0.03 else []
    log = pd.DataFrame(rows, columns=["user", "item", "day", "event"]).sort_values("day", kind="stable")
    log["label"] = np.where(log["event"] == 1, LOW_RATING, 1)
    if split == "time":
        log["part"] = np.select([log["day"] < 70, log["day"] < 85], [Part.TRAIN, Part.VALID], Part.TEST)
    else:
        later = (log["label"] == 1)[::-1].groupby(log["user"]).transform(lambda liked: liked.cumsum() - liked)
        log["part"] = np.where(log["user"] == ANONYMOUS, Part.TRAIN, later.loc[log.index].map({0: 3, 1: 1}).fillna(0))
    log.loc[(log["part"] == Part.VALID) & (log["user"] % 4 == 0), "part"] = Part.GATE

    negatives = log[(log["label"] == 1) & (log["user"] != ANONYMOUS)].assign(label=0, day=0.0, event=0)
    negatives["item"] = random.integers(n_items, size=len(negatives))
    is_rated = pd.MultiIndex.from_frame(negatives[["user", "item"]]).isin(
        pd.MultiIndex.from_frame(log[["user", "item"]])
    )
    log = pd.concat([log, negatives[~is_rated]])
    pairs, events = Pairs(*log[["user", "item", "label"]].to_numpy().T), log["event"].to_numpy(np.int16)
    weights = np.array(list(EVENTS.values()), np.float32)[events] * (pairs.labels != 0)
    times = ((FIRST_DAY + log["day"].to_numpy()) * DAY).astype(np.int64)
    return build_dataset(
        [f"u{u:03}" for u in range(n_users)],
        planted_catalogue(n_items),
        pairs,
        np.full(len(log), np.nan),
        log["part"].to_numpy(np.int8),
        Details(times, events, weights, np.ones(len(log), np.float32)),
        LogTraits(split, True, repeats, EVENTS),
    )


def bundle_of(model: Model[Any], dataset: Dataset) -> Bundle:
    return Bundle.evaluated(model, calibrate(model, dataset), dataset)
