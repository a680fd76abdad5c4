"""Click and top-K metrics, as plain functions of arrays."""

import re

import numpy as np

from kgrec.models.arrays import Array

LIST_LENGTH = 100
CUTOFFS = (1, 2, 5, 10, 20, 50, 100)
RANKING_METRICS = ("precision", "recall", "f_measure", "ndcg", "hit_rate")


def parse_ranking_metric(metric: str) -> tuple[str, int] | None:
    """("ndcg", 20) for "ndcg_at_20", and None for any other kind of name."""
    found = re.fullmatch(rf"({'|'.join(RANKING_METRICS)})_at_(\d+)", metric)
    return (found[1], int(found[2])) if found else None


def grouped_auc(groups: Array, labels: Array, scores: Array) -> Array:
    """The AUC within each group that has both labels. A tie counts a half."""
    if not len(groups):
        return np.empty(0)
    order = np.lexsort((scores, groups))
    groups, scores, positive = groups[order], scores[order], labels[order] == 1
    new_group = np.r_[True, groups[1:] != groups[:-1]]
    new_score = new_group | np.r_[True, scores[1:] != scores[:-1]]
    group, tie = np.cumsum(new_group) - 1, np.cumsum(new_score) - 1
    ranks = (np.flatnonzero(new_score) + (np.bincount(tie) + 1) / 2)[tie] - np.flatnonzero(new_group)[group]
    positives = np.bincount(group, positive)
    comparisons = positives * (np.bincount(group) - positives)
    wins = np.bincount(group, ranks * positive) - positives * (positives + 1) / 2
    return wins[comparisons > 0] / comparisons[comparisons > 0]


def auc(labels: Array, scores: Array) -> float:
    """The chance that a positive outscores a negative, over all rows. NaN without both."""
    return mean(grouped_auc(np.zeros(len(labels), np.int8), labels, scores))


def f1(labels: Array, probabilities: Array) -> float:
    predicted, positive = probabilities >= 0.5, labels == 1
    return float(2 * (predicted & positive).sum() / max(predicted.sum() + positive.sum(), 1))


def ranking_metric(name: str, k: int, hits: Array, n_relevant: Array) -> Array:
    """[n_users] values at `k`, from `hits` [n_users, places] and each user's count of held-out positives."""
    hits = hits[:, :k]
    if name == "ndcg":
        gains = 1 / np.log2(np.arange(k) + 2)
        return (hits * gains[: hits.shape[1]]).sum(1) / np.cumsum(gains)[np.minimum(n_relevant, k) - 1]
    if name == "hit_rate":
        return np.minimum(hits.sum(1), 1.0)
    divisor = {"precision": k, "recall": n_relevant, "f_measure": (k + n_relevant) / 2}[name]
    return hits.sum(1) / divisor


def mean(values: Array) -> float:
    return float(values.mean()) if len(values) else float("nan")
