"""What the report says about each model, read back from its stored test results, one model at a time."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from kgrec.assets.storage.store import Output
from kgrec.assets.tables import read_table, table_batches
from kgrec.models.arrays import Array
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.estimates import Estimate, estimate, mean_over_users
from kgrec.models.evaluation.metrics import mean, parse_ranking_metric
from kgrec.models.evaluation.protocol import Evaluation
from kgrec.models.evaluation.ranking import Ranking
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.zoo import model_class

K = 20
"""The length of the lists that the slices, coverage and novelty look at."""
LEADERBOARD_METRICS = ("auc", "f1", "user_auc", f"recall_at_{K}", f"ndcg_at_{K}")


@dataclass(frozen=True, eq=False)
class Band:
    """The users or items with a number of training positives in a range."""

    name: str
    low: int
    high: int
    members: Array
    """[n_users] or [n_items] flags."""


@dataclass(frozen=True, eq=False)
class Outcome:
    model: str
    uses_graph: bool
    metrics: dict[tuple[str, str], float]
    """By part and metric."""
    epochs: pd.DataFrame
    counts: dict[str, Any]
    """The asset's own figures, such as its time and memory."""
    estimates: dict[str, Estimate]
    by_users: dict[str, Estimate]
    """Recall@K in each band of users."""
    by_items: dict[str, Estimate]
    variety: dict[str, float]


class OutcomeReader:
    """Only one model's lists are in memory at a time, as numbers, and only as deep as the report looks."""

    def __init__(self, dataset: Dataset, objective: str) -> None:
        self.dataset = dataset
        self.metrics = list(dict.fromkeys([objective, *LEADERBOARD_METRICS]))
        self.depth = max(K, (parse_ranking_metric(objective) or ("", 0))[1])
        test, data = dataset.holdout(Part.TEST), dataset.before_test
        self.pairs, relevant = test.pairs, test.targets
        asked = np.flatnonzero(np.diff(relevant.indptr))
        self.users = test.numbers[asked]
        self.relevant: csr_array = relevant[asked]

        activity, popularity = np.zeros(len(dataset.users), int), data.item_counts
        activity[test.numbers] = np.diff(test.users.history.indptr)
        # Thirds of the test users, and thirds of the training positives.
        self.user_bands = _bands(("light", "medium", "heavy"), activity, activity[self.users])
        unseen = Band("unseen", 0, 0, popularity == 0)
        by_popularity = _bands(("rare", "common", "popular"), popularity, popularity[data.positives.indices])
        self.item_bands = [band for band in (unseen, *by_popularity) if band.members[relevant.indices].any()]

    def read(self, model: str, output: Output) -> Outcome:
        # Predictions are stored in the order of the test rows.
        scores = read_table(output.folder, "predictions", ["score"])["score"].to_numpy()
        ranking, n_users = self._ranking(output), len(self.dataset.users)
        evaluation, recall = Evaluation(self.pairs, scores, ranking), ranking.per_user("recall", K)
        in_bands = {band.name: band.members[self.users] for band in self.user_bands}
        metrics = read_table(output.folder, "metrics").to_pylist()
        return Outcome(
            model,
            model_class(model).uses_graph,
            metrics={(row["part"], row["metric"]): np.nan if row["value"] is None else row["value"] for row in metrics},
            epochs=read_table(output.folder, "epochs").to_pandas(),
            counts=output.summary.counts,
            estimates={metric: estimate(metric, evaluation, n_users) for metric in self.metrics},
            by_users={
                name: mean_over_users(self.users[kept], recall[kept], n_users) for name, kept in in_bands.items()
            },
            by_items={band.name: self._recall_among(band.members, ranking) for band in self.item_bands},
            variety=variety(
                ranking.items[:, :K], self.dataset.before_test.item_counts, self.dataset.before_test.n_users
            ),
        )

    def _ranking(self, output: Output) -> Ranking:
        user_ids = pa.array(self.dataset.users.names(self.users), pa.string())
        item_ids = pa.array(self.dataset.catalogue.items.ids, pa.string())
        items = np.full((len(self.users), self.depth), NO_ITEM, np.int32)
        hits = np.zeros(items.shape, bool)
        for whole in table_batches(output.folder, "rankings", ["user", "rank", "item"]):
            batch = whole.filter(pc.less_equal(whole["rank"], self.depth))
            if len(batch):
                lists, places = pc.index_in(batch["user"], user_ids).to_numpy(), batch["rank"].to_numpy() - 1
                items[lists, places] = listed = pc.index_in(batch["item"], item_ids).to_numpy()
                hits[lists, places] = self.relevant[lists, listed] > 0
        return Ranking(self.users, items, hits, np.diff(self.relevant.indptr))

    def _recall_among(self, members: Array, ranking: Ranking) -> Estimate:
        """Of each user's test positives in the band, the share in their list of the whole catalogue."""
        wanted = self.relevant @ members.astype(np.float32)
        found = (ranking.hits[:, :K] & members[ranking.items[:, :K]]).sum(1)
        kept = wanted > 0
        return mean_over_users(self.users[kept], found[kept] / wanted[kept], len(self.dataset.users))


def variety(lists: Array, item_counts: Array, n_users: int) -> dict[str, float]:
    """How much of the catalogue the lists reach, how evenly, and how little known their items are."""
    listed, n_items = lists[lists != NO_ITEM], len(item_counts)
    exposure = np.sort(np.bincount(listed, minlength=n_items))
    return {
        "coverage": float(np.count_nonzero(exposure) / n_items),
        "gini": float((2 * np.arange(n_items) - n_items + 1) @ exposure / (n_items * max(len(listed), 1))),
        "novelty": mean(-np.log2((item_counts + 1) / (n_users + 1))[listed]),
    }


def _bands(names: tuple[str, ...], counts: Array, sample: Array) -> list[Band]:
    """Cut `sample` into equal shares, as far as ties allow. A band that ties leave empty is left out."""
    if not len(sample):
        return []
    tops = np.quantile(sample, np.arange(1, len(names) + 1) / len(names), method="inverted_cdf")
    return [
        Band(name, int(below) + 1, int(top), (counts > below) & (counts <= top))
        for name, (below, top) in zip(names, pairwise([0, *tops]), strict=True)
        if top > below
    ]
