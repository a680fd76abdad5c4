"""The two linear heads, fitted on validation over the network's score, PRKG-DI's and the signals.

A prior holds each head near the network alone, so a small validation set moves it little.
"""

from collections.abc import Callable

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
NEWTON_STEPS = 30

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
    """Newton's method, halving any step that overshoots."""
    prior = np.array([name == "network" for name in names], np.float64)
    precision = np.array([SIGNAL_DEVIATION**-2 if name in SIGNALS else 1 for name in names])
    best, least, step = prior, np.inf, np.zeros(len(names))
    for _ in range(NEWTON_STEPS):
        weights = best + step
        loss, gradient, curvature = derivatives(weights)
        loss += precision @ (weights - prior) ** 2 / 2
        if loss > least:
            step /= 2
            continue
        best, least = weights, loss
        step = -np.linalg.solve(curvature + np.diag(precision), gradient + precision * (weights - prior))
        if np.abs(step).max() < 1e-4:
            break
    return dict(zip(names, best.round(5).tolist(), strict=True))
