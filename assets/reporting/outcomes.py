"""What the report says about each model, read back from its stored test results, one model at a time."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from kgrec.assets.storage.store import Output
from kgrec.assets.tables import read_table, table_batches
from kgrec.assets.tracking.registry import BUNDLE
from kgrec.models.arrays import Array, entry_rows
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Model
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.estimates import Estimate, estimate, mean_over_users
from kgrec.models.evaluation.metrics import mean, parse_ranking_metric
from kgrec.models.evaluation.protocol import Evaluation
from kgrec.models.evaluation.ranking import Ranking, full_ranking
from kgrec.models.lists.cold_start import Ranker
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.zoo import model_class

K = 20
"""The length of the lists that the slices, coverage and novelty look at."""
LEADERBOARD_METRICS = ("auc", "f1", "user_auc", f"recall_at_{K}", f"ndcg_at_{K}")
KNOWN_AUC = "known_auc"
NOTABLE_SHARE = 0.05
"""From this share of test positives that are of unseen items, a time split's AUC needs a second figure."""
MOST_RANKED_ANEW = 20_000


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
    is_baseline: bool
    """Whether it is of a kind that never reads a graph."""
    uses_graph: bool
    """Whether it read one here."""
    metrics: dict[tuple[str, str], float]
    """By part and metric."""
    epochs: pd.DataFrame
    counts: dict[str, Any]
    """The asset's own figures, such as its time and memory."""
    estimates: dict[str, Estimate]
    by_users: dict[str, Estimate]
    """Recall@K in each band of users."""
    by_items: dict[str, Estimate]
    by_arrival: dict[str, Estimate]
    """NDCG@K of known users and of newcomers."""
    repeats: dict[str, Estimate]
    """Figures for repeats and new items apart. Empty where lists hold no repeats."""
    variety: dict[str, float]


class OutcomeReader:
    """Only one model's lists are in memory at a time, as numbers, and only as deep as the report looks."""

    def __init__(self, dataset: Dataset, objective: str) -> None:
        dataset.prepare_to_evaluate()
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
        sizes = activity[self.users]
        self.user_bands = _bands(("light", "medium", "heavy"), activity, sizes[sizes > 0])
        unseen = Band("unseen", 0, 0, popularity == 0)
        by_popularity = _bands(("rare", "common", "popular"), popularity, popularity[data.positives.indices])
        self.item_bands = [band for band in (unseen, *by_popularity) if band.members[relevant.indices].any()]
        has_history, is_known = activity > 0, np.arange(len(activity)) < data.n_users
        arrivals = {"known": is_known, "newcomers": ~is_known & has_history, "first_visit": ~is_known & ~has_history}
        self.arrivals = {name: members for name, members in arrivals.items() if members[self.users].any()}
        self.had: csr_array = test.past.matrix(len(popularity))[asked]
        self.is_of_known_item = popularity[self.pairs.items] > 0
        unseen_share = 1 - mean(self.is_of_known_item[self.pairs.labels == 1])
        self.unseen_share = unseen_share if dataset.traits.split == "time" and unseen_share >= NOTABLE_SHARE else 0

    def read(self, model: str, output: Output) -> Outcome:
        # Predictions are stored in the order of the test rows.
        scores = read_table(output.folder, "predictions", ["score"])["score"].to_numpy()
        ranking, n_users = self._ranking(output), len(self.dataset.users)
        evaluation, recall = Evaluation(self.pairs, scores, ranking), ranking.per_user("recall", K)
        estimates = dict(in_threads(lambda metric: (metric, estimate(metric, evaluation, n_users)), self.metrics))
        if self.unseen_share:
            known = Evaluation(self.pairs.where(self.is_of_known_item), scores[self.is_of_known_item], ranking)
            estimates[KNOWN_AUC] = estimate("auc", known, n_users)
        asked = self.dataset.holdout(Part.TEST).numbers
        reads_graphs = model_class(model).uses_graph
        metrics = read_table(output.folder, "metrics").to_pylist()
        return Outcome(
            model,
            is_baseline=not reads_graphs,
            uses_graph=reads_graphs and len(self.dataset.catalogue.graph.triples) > 0,
            metrics={(row["part"], row["metric"]): np.nan if row["value"] is None else row["value"] for row in metrics},
            epochs=read_table(output.folder, "epochs").to_pandas(),
            counts=output.summary.counts,
            estimates={name: replace(each, influence=each.influence[asked]) for name, each in estimates.items()},
            by_users=self._by_group(recall, {band.name: band.members for band in self.user_bands}),
            by_items={band.name: self._recall_among(band.members, ranking) for band in self.item_bands},
            by_arrival=self._by_group(ranking.per_user("ndcg", K), self.arrivals),
            repeats=self._repeats(output, ranking) if self.dataset.holdout(Part.TEST).repeats else {},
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

    def _by_group(self, per_user: Array, groups: dict[str, Array]) -> dict[str, Estimate]:
        return {name: _unpaired_mean(per_user[members[self.users]]) for name, members in groups.items()}

    def _recall_among(self, members: Array, ranking: Ranking) -> Estimate:
        return self._recall(ranking, members[ranking.items[:, :K]], self.relevant @ members.astype(np.float32))

    def _recall(self, ranking: Ranking, counted: Array, n_wanted: Array) -> Estimate:
        """Of some of each user's targets, the share in their whole list. `counted` [n, K] flags items of that kind."""
        found, kept = (ranking.hits[:, :K] & counted).sum(1), n_wanted > 0
        return _unpaired_mean(found[kept] / n_wanted[kept])

    def _repeats(self, output: Output, ranking: Ranking) -> dict[str, Estimate]:
        listed = ranking.items[:, :K]
        is_repeat = (self.had[np.arange(len(listed))[:, None], listed].toarray() > 0) & (listed != NO_ITEM)
        n_repeats = self.relevant.multiply(self.had).sum(1)
        return {
            "share": _unpaired_mean(is_repeat.sum(1) / np.maximum((listed != NO_ITEM).sum(1), 1)),
            "repeats": self._recall(ranking, is_repeat, n_repeats),
            "new_items": self._recall(ranking, ~is_repeat, ranking.n_relevant - n_repeats),
            "new_items_alone": self._without_repeats(Bundle.load(output.folder / BUNDLE).model),
        }

    def _without_repeats(self, model: Model[Any]) -> Estimate:
        """NDCG@K of lists that are ranked anew, since a stored one may be all repeats."""
        data, editions = self.dataset.before_test, self.dataset.catalogue.editions
        test = self.dataset.holdout(Part.TEST).known_to(data.n_users)
        targets = csr_array(test.targets > editions.barred(test.past, repeats=False))
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(targets.indptr)))[:MOST_RANKED_ANEW]
        targets.data[~np.isin(entry_rows(targets), chosen)] = False
        targets.eliminate_zeros()
        asked = replace(test, repeats=False, targets=targets)
        ranking = full_ranking(Ranker.of(model, data).retrieve, asked, editions, K)
        return _unpaired_mean(ranking.per_user("ndcg", K))


def _unpaired_mean(values: Array) -> Estimate:
    """With the users' terms folded into one, which keeps the interval and saves a number per user."""
    whole = mean_over_users(np.arange(len(values)), values, len(values))
    return replace(whole, influence=np.array([np.linalg.norm(whole.influence)]))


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
