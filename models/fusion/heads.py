"""Linear heads, fitted on validation over the network's score, a sub-model's and some signals.

A prior holds each head near the network alone, so a small validation set moves it little.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from scipy.special import expit, log_softmax

from kgrec.models.arrays import Array
from kgrec.models.evaluation.metrics import mean, ranking_metric

Head = dict[str, float]
Prior = dict[str, tuple[float, float]]
"""The mean and the deviation of each input's weight, in the order of the inputs."""
Derivatives = Callable[[Array], tuple[float, Array, Array]]
"""A loss, its gradient and its Hessian at some weights."""
LEAST_GAIN = 0.01
"""A sub-model must add this share to `shortlist_ndcg`, or no refit and no request pays for it."""


def head_weights(head: Head, names: Iterable[str]) -> Array:
    return np.array([head[name] for name in names], np.float32)


def fit_click_head(inputs: Array, labels: Array, prior: Prior) -> Head:
    """Logistic regression of `labels` [n] on `inputs` [n, len(prior)]."""
    inputs = inputs.astype(np.float64)

    def derivatives(weights: Array) -> tuple[float, Array, Array]:
        scores = inputs @ weights
        chances = expit(scores)
        loss = (np.logaddexp(0, scores) - labels * scores).sum()
        return loss, inputs.T @ (chances - labels), (inputs.T * (chances * (1 - chances))) @ inputs

    return _most_probable(derivatives, prior)


def fit_ranking_head(inputs: Array, liked: Array, allowed: Array, prior: Prior) -> Head:
    """A softmax over each user's shortlist. `inputs` is [users, places, len(prior)]; the next two are masks."""
    useful = liked.any(1)
    inputs, liked, allowed = inputs[useful].astype(np.float64), liked[useful], allowed[useful]
    masses = np.sqrt(liked.sum(1, keepdims=True))
    targets, rows = liked / masses, inputs.reshape(-1, len(prior))

    def derivatives(weights: Array) -> tuple[float, Array, Array]:
        log_chances = log_softmax(np.where(allowed, inputs @ weights, -1e9), axis=1)
        chances = np.exp(log_chances)
        expected = (masses * chances).ravel()
        means = (chances[:, None] @ inputs)[:, 0]
        curvature = (rows.T * expected) @ rows - (masses * means).T @ means
        return -(targets * log_chances).sum(), rows.T @ (expected - targets.ravel()), curvature

    return _most_probable(derivatives, prior)


def shortlist_ndcg(scores: Array, liked: Array, is_listed: Array, n_targets: Array) -> float:
    """NDCG@20 of shortlists in the order of their `scores` [users, places], over the users who have a target."""
    hits = np.take_along_axis(liked, np.argsort(np.where(is_listed, -scores, np.inf)), 1)
    return mean(ranking_metric("ndcg", 20, hits[n_targets > 0], n_targets[n_targets > 0]))


def _most_probable(derivatives: Derivatives, prior: Prior) -> Head:
    from scipy.optimize import minimize  # Scoring never pays for this import.

    means, deviations = np.array(list(prior.values()), np.float64).T
    precision = deviations**-2

    @lru_cache(1)
    def posterior(*weights: float) -> tuple[float, Array, Array]:
        (loss, gradient, curvature), shift = derivatives(np.array(weights)), np.array(weights) - means
        return loss + precision @ shift**2 / 2, gradient + precision * shift, curvature + np.diag(precision)

    found = minimize(
        lambda at: posterior(*at)[:2],
        means,
        jac=True,
        hess=lambda at: posterior(*at)[2],
        method="trust-exact",
        tol=0.01,
    )
    return dict(zip(prior, found.x.round(5).tolist(), strict=True))
