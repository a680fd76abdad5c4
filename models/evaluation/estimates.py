"""Test figures with standard errors, and paired comparisons of them.

The user is the unit of sampling, since one user's rows are not independent. Each figure is linearised into one term
per user, whose squares add up to its variance. For a mean over users that gives Student's t; for AUC it gives
DeLong's variance, clustered by user. Nothing is resampled.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from kgrec.models.arrays import Array
from kgrec.models.data import Pairs
from kgrec.models.evaluation.metrics import f1, grouped_auc, mean, parse_ranking_metric
from kgrec.models.evaluation.protocol import Evaluation

CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    influence: Array
    """[n_users]: each user's term in the error of `value`, and 0 for a user who is not in it."""
    n: int
    """The users who are in it."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference of two figures over the same users."""
        return Estimate(self.value - other.value, self.influence - other.influence, self.n)

    @property
    def variance(self) -> float:
        return float(np.square(self.influence).sum()) * self.n / (self.n - 1) if self.n > 1 else math.nan

    @property
    def margin(self) -> float:
        return margin(self.variance, self.n - 1)

    @property
    def p_value(self) -> float:
        """Two-sided, against a true value of 0."""
        if self.variance == 0:
            return float(self.value == 0)
        return float(2 * stdtr(self.n - 1, -abs(self.value) / math.sqrt(self.variance)))


def margin(variance: float, degrees_of_freedom: float) -> float:
    """Half the width of the confidence interval."""
    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2) * math.sqrt(variance))


def estimate(metric: str, evaluation: Evaluation, n_users: int) -> Estimate:
    """Any metric of `Evaluation.metrics`."""
    if ranked := parse_ranking_metric(metric):
        return mean_over_users(evaluation.ranking.users, evaluation.ranking.per_user(*ranked), n_users)
    of_clicks = {"auc": _auc, "f1": _f1, "user_auc": _user_auc}[metric]
    return of_clicks(evaluation.pairs, evaluation.probabilities, n_users)


def mean_over_users(users: Array, values: Array, n_users: int) -> Estimate:
    influence = np.zeros(n_users)
    influence[users] = (values - mean(values)) / max(len(users), 1)
    return Estimate(mean(values), influence, len(users))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for being tested together."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def verdict(difference: float, is_clear: bool) -> str:
    if not is_clear:
        return "no clear difference"
    return "better" if difference > 0 else "worse"


def _auc(pairs: Pairs, scores: Array, n_users: int) -> Estimate:
    positive = pairs.labels == 1
    if positive.all() or not positive.any():
        return Estimate(math.nan, np.zeros(n_users), 0)
    levels = np.unique(scores, return_inverse=True)[1]

    def share_under(rows: Array) -> Array:
        """For each other row, the share of `rows` that score less. A tie counts a half."""
        counts = np.bincount(levels[rows], minlength=levels.max() + 1)
        return (np.cumsum(counts) - counts / 2)[levels[~rows]] / counts.sum()

    terms = np.empty(len(pairs))
    wins, losses = share_under(~positive), share_under(positive)
    terms[positive] = (wins - wins.mean()) / len(wins)
    terms[~positive] = (losses.mean() - losses) / len(losses)
    return _summed_by_user(float(wins.mean()), terms, pairs, n_users)


def _f1(pairs: Pairs, probabilities: Array, n_users: int) -> Estimate:
    value, predicted, positive = f1(pairs.labels, probabilities), probabilities >= 0.5, pairs.labels == 1
    counted = predicted.astype(np.int64) + positive
    terms = (2 * (predicted & positive) - value * counted) / max(counted.sum(), 1)
    return _summed_by_user(value, terms, pairs, n_users)


def _user_auc(pairs: Pairs, scores: Array, n_users: int) -> Estimate:
    with_label = [np.bincount(pairs.users[pairs.labels == label], minlength=n_users) > 0 for label in (0, 1)]
    users = np.flatnonzero(with_label[0] & with_label[1])
    return mean_over_users(users, grouped_auc(pairs.users, pairs.labels, scores), n_users)


def _summed_by_user(value: float, terms: Array, pairs: Pairs, n_users: int) -> Estimate:
    return Estimate(value, np.bincount(pairs.users, terms, n_users), int(np.count_nonzero(np.bincount(pairs.users))))
