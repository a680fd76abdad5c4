"""The two linear heads, fitted on validation over the network's score, PRKG-DI's and the signals.

A prior holds each head near the network alone, so a small validation set moves it little.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import expit, log_softmax

from kgrec.models.arrays import Array
from kgrec.models.fusion.signals import ITEM_SIGNALS, PAIR_SIGNALS, SIGNALS

MODELS = ("network", "prkg-di")
RANKING_INPUTS = (*MODELS, *PAIR_SIGNALS, "popularity")
CLICK_INPUTS = (*MODELS, *PAIR_SIGNALS, *ITEM_SIGNALS, "constant")
"""No signal of the user alone: under a random split, a short history foretells held-out positives, taste aside."""
SIGNAL_DEVIATION = 0.1
"""Of the prior on a signal's weight. The other weights have 1."""

Head = dict[str, float]
Derivatives = Callable[[Array], tuple[float, Array, Array]]


def head_weights(head: Head, names: tuple[str, ...]) -> Array:
    return np.array([head[name] for name in names], np.float32)


def fit_click_head(inputs: Array, labels: Array) -> Head:
    """Logistic regression of `labels` [n] on `inputs` [n, len(CLICK_INPUTS)]."""
    inputs = inputs.astype(np.float64)

    def derivatives(weights: Array) -> tuple[float, Array, Array]:
        scores = inputs @ weights
        chances = expit(scores)
        loss = (np.logaddexp(0, scores) - labels * scores).sum()
        return loss, inputs.T @ (chances - labels), (inputs.T * (chances * (1 - chances))) @ inputs

    return _most_probable(derivatives, CLICK_INPUTS)


def fit_ranking_head(inputs: Array, liked: Array, allowed: Array) -> Head:
    """A softmax over each user's shortlist. `inputs` is [users, places, len(RANKING_INPUTS)]; the rest are masks."""
    useful = liked.any(1)
    inputs, liked, allowed = inputs[useful].astype(np.float64), liked[useful], allowed[useful]
    masses = np.sqrt(liked.sum(1, keepdims=True))
    targets, rows = liked / masses, inputs.reshape(-1, len(RANKING_INPUTS))

    def derivatives(weights: Array) -> tuple[float, Array, Array]:
        log_chances = log_softmax(np.where(allowed, inputs @ weights, -1e9), axis=1)
        chances = np.exp(log_chances)
        expected = (masses * chances).ravel()
        means = (chances[:, None] @ inputs)[:, 0]
        curvature = (rows.T * expected) @ rows - (masses * means).T @ means
        return -(targets * log_chances).sum(), rows.T @ (expected - targets.ravel()), curvature

    return _most_probable(derivatives, RANKING_INPUTS)


def _most_probable(derivatives: Derivatives, names: tuple[str, ...]) -> Head:
    """`derivatives` gives the loss, its gradient and its curvature, to which this adds the prior's."""
    from scipy.optimize import minimize  # Scoring never pays for this import.

    prior = np.array([name == "network" for name in names], np.float64)
    precision = np.array([SIGNAL_DEVIATION**-2 if name in SIGNALS else 1 for name in names])

    @cache
    def posterior(*weights: float) -> tuple[float, Array, Array]:
        (loss, gradient, curvature), gap = derivatives(np.array(weights)), weights - prior
        return loss + precision @ gap**2 / 2, gradient + precision * gap, curvature + np.diag(precision)

    best = minimize(
        lambda x: posterior(*x)[:2], prior, method="trust-exact", jac=True, hess=lambda x: posterior(*x)[2], tol=1e-3
    )
    return dict(zip(names, best.x.round(5).tolist(), strict=True))
