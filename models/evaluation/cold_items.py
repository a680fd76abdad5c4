"""How well a model recommends items that have facts and no ratings."""

from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.contract import Model
from kgrec.models.data import Allowed, Lists, Users
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.metrics import mean
from kgrec.models.evaluation.ranking import full_ranking
from kgrec.models.numerics.topk import NO_ITEM, best_items

ONE_IN = 10


@dataclass(frozen=True, eq=False)
class ColdSplit:
    dataset: Dataset
    """A cold item has only test rows here. Fit the model on `dataset.training`."""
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
    is_hidden = is_cold[dataset.rows.items]
    # In time, a row that moved to the test would be asked about at a moment that the model has seen past.
    keep = ~is_hidden | (dataset.parts == Part.TEST) | (not dataset.traits.sequential)
    return ColdSplit(dataset.with_parts(np.where(is_hidden, Part.TEST, dataset.parts), keep), np.flatnonzero(is_cold))


def cold_item_recall(model: Model[Any], split: ColdSplit, k: int = 20) -> ColdRecall:
    """Recall@k when each user's list is drawn from the cold items alone."""
    dataset, n_items = split.dataset, len(split.items)
    test = dataset.holdout(Part.TEST).known_to(dataset.n_warm_users)
    is_cold = np.isin(np.arange(dataset.shape[1]), split.items)
    asked = replace(test, targets=csr_array(test.targets.multiply(is_cold) > 0))

    def retrieve(users: Users, k: int, allowed: Allowed) -> Lists:
        # Ids often follow age or popularity, so ties fall at random and not to the lower number.
        order = np.random.default_rng(users.rows + 1).permuted(np.tile(split.items, (len(users), 1)), axis=1)
        is_barred = np.take_along_axis(allowed.barred.toarray(), order, 1) > 0
        scores = np.where(is_barred, -np.inf, model.score_candidates(users, order))
        order, scores = (
            np.pad(each, ((0, 0), (0, k)), constant_values=pad) for each, pad in ((order, NO_ITEM), (scores, -np.inf))
        )
        places = best_items(scores, min(k, users.n_items))  # A place of `NO_ITEM` is the last, which is padding.
        return Lists(np.take_along_axis(order, places, 1), np.take_along_axis(scores, places, 1))

    recalls = full_ranking(retrieve, asked, dataset.catalogue.editions, k).per_user("recall", k)
    return ColdRecall(mean(recalls), k / max(n_items, k), len(recalls), n_items)
