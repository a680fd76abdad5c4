"""Comparing two evaluated models that were trained on different days' data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data import Pairs, Users
from kgrec.models.data.dataset import Seen
from kgrec.models.evaluation.metrics import parse_ranking_metric
from kgrec.models.evaluation.ranking import click_scores, full_ranking


@dataclass(frozen=True)
class Comparison:
    positives: int
    incumbent: float = float("nan")
    challenger: float = float("nan")
    standard_error: float = float("nan")
    """Of the paired difference."""


class SharedView:
    """A model seen through the users and items that it shares with another. It keeps its own training history."""

    def __init__(self, bundle: Bundle, users: pd.Index, items: pd.Index) -> None:
        self.model = bundle.model
        self.rows, self.columns = bundle.users.numbers(users), bundle.catalogue.items.numbers(items)
        self.training = csr_array(bundle.history == Seen.TRAINING_POSITIVE).astype(np.float32)

    def users(self, shared: Array) -> Users:
        return Users(self.rows[shared], self.training[self.rows[shared]])

    def trained_on(self) -> csr_array:
        return self.training[self.rows][:, self.columns]


def compare(incumbent: Bundle, challenger: Bundle, gate: pd.DataFrame, objective: str) -> Comparison:
    """Both models on the rows of `gate` (user, item, label) that they share and that neither was trained on."""
    twins = (incumbent, challenger)
    users = _shared(*(twin.users.ids[: twin.n_trained_users] for twin in twins))
    items = _shared(*(twin.catalogue.items.ids for twin in twins))
    rows = Pairs(
        users.get_indexer(pd.Index(gate["user"])), items.get_indexer(pd.Index(gate["item"])), gate["label"].to_numpy()
    )
    rows = rows.where((rows.users >= 0) & (rows.items >= 0))
    if not len(rows):
        return Comparison(0)
    views = [SharedView(twin, users, items) for twin in twins]
    known = views[0].trained_on() + views[1].trained_on()
    rows = rows.where(known[rows.users, rows.items] == 0)
    rows = rows.where(np.lexsort((rows.items, rows.users)))
    positives = int(rows.labels.sum())
    if min(positives, len(rows) - positives) < 2:
        return Comparison(0)

    ranked = parse_ranking_metric(objective)
    old, new = (_per_user(view, rows, known, *ranked) if ranked else _placements(view, rows) for view in views)
    variance = sum(np.var(after - before) / len(before) for before, after in zip(old, new, strict=True))
    return Comparison(positives, float(old[0].mean()), float(new[0].mean()), float(np.sqrt(variance)))


def _shared(first: list[str], second: list[str]) -> pd.Index:
    return pd.Index(first).intersection(pd.Index(second))


def _per_user(view: SharedView, rows: Pairs, hidden: csr_array, metric: str, k: int) -> list[Array]:
    ranking = full_ranking(view.model, view.users, rows.positives(hidden.shape), hidden, k, among=view.columns)
    return [ranking.per_user(metric, k)]


def _placements(view: SharedView, rows: Pairs) -> list[Array]:
    """DeLong's components: the share of negatives under each positive, and of positives under each negative."""
    own = Pairs(rows.users, view.columns[rows.items], rows.labels)
    scores = click_scores(view.model, view.users, own, view.training.shape[1])
    positives, negatives = scores[rows.labels == 1], scores[rows.labels == 0]
    return [_share_under(positives, negatives), _share_under(negatives, positives)]


def _share_under(scores: Array, others: Array) -> Array:
    others = np.sort(others)
    return (np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")) / (2 * len(others))
