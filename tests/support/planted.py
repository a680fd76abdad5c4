"""Small data sets with known structure."""

import numpy as np
import pandas as pd

from kgrec.models.bundle import Bundle
from kgrec.models.data import Pairs
from kgrec.models.data.catalogue import build_catalogue
from kgrec.models.data.dataset import build_dataset
from kgrec.models.evaluation.protocol import calibrate

GENRES = 6


def planted_catalogue(n_items=120):
    """Item i has genre i % 6 and a director of that genre. The last two items are editions of one film,
    and the two before them have no entity."""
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


def planted_dataset(seed=0, n_users=200, n_items=120, structure=True):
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


def bundle_of(model, dataset):
    calibrator = calibrate(model, dataset)
    return Bundle.evaluated(model, calibrator, dataset)
