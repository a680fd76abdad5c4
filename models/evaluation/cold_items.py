"""How well a model recommends items that have facts and no ratings."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.contract import Model
from kgrec.models.data.dataset import Dataset, Part, build_dataset
from kgrec.models.evaluation.metrics import mean, ranking_metric
from kgrec.models.evaluation.ranking import user_batches
from kgrec.models.numerics.topk import best_items

ONE_IN = 10


@dataclass(frozen=True, eq=False)
class ColdSplit:
    dataset: Dataset
    """Every row of a cold item is a test row here. Fit the model on `dataset.training`."""
    items: Array
    """The cold items, ascending."""


@dataclass(frozen=True)
class ColdRecall:
    recall: float
    """NaN if no user likes a cold item."""
    chance: float
    n_users: int
    n_items: int

    @property
    def lift(self) -> float:
        return self.recall / self.chance


def hold_out_items(dataset: Dataset, seed: int = 0) -> ColdSplit:
    """Hide a tenth of the items, chosen by a hash of their ids. Editions of one entity go together."""
    catalogue = dataset.catalogue
    digests = (blake2b(f"{seed} {item}".encode(), digest_size=8).digest() for item in catalogue.items.ids)
    is_cold = np.array([int.from_bytes(digest) % ONE_IN == 0 for digest in digests])[catalogue.graph.editions]
    parts = np.where(is_cold[dataset.rows.items], Part.TEST, dataset.parts)
    hidden = build_dataset(dataset.users.ids, catalogue, dataset.rows, dataset.ratings, parts)
    return ColdSplit(hidden, np.flatnonzero(is_cold))


def cold_item_recall(model: Model[Any], split: ColdSplit, k: int = 20) -> ColdRecall:
    """Recall@k when each user's list is drawn from the cold items alone."""
    dataset, n_items = split.dataset, len(split.items)
    relevant = dataset.pairs(Part.TEST).positives(dataset.shape)[:, split.items]
    n_relevant = np.diff(relevant.indptr)
    rows = np.flatnonzero(n_relevant)
    recalls, random = np.empty(len(rows)), np.random.default_rng(0)
    for batch in user_batches(len(rows), dataset.shape[1]):
        scores = model.score_items(dataset.training.users(rows[batch]))[:, split.items]
        # Ids often follow age or popularity, so ties fall at random and not to the lower number.
        order = random.permuted(np.broadcast_to(np.arange(n_items), scores.shape), axis=1)
        best = np.take_along_axis(order, best_items(np.take_along_axis(scores, order, 1), k), 1)
        hits = np.take_along_axis(relevant[rows[batch]].toarray(), best, 1)
        recalls[batch] = ranking_metric("recall", k, hits, n_relevant[rows[batch]])
    return ColdRecall(mean(recalls), k / max(n_items, k), len(rows), n_items)
