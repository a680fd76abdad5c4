"""Which of several namesakes a catalogue is likely to mean.

The anchors, titles that name exactly one entity, show what this catalogue stocks: which periods, languages and
genres, how well documented, and how long in the graph. A logistic regression learns that. With few anchors, the prior
says only that an entity with more facts is a little likelier.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack
from scipy.special import expit

from kgrec.assets.linking.packaging import MEDIA
from kgrec.assets.linking.variants import NO_YEAR

DEGREE_WEIGHT = 0.25
FEWEST_ANCHORS = 50
FEWEST_HOLDERS = 20
MOST_OTHERS = 30_000
PENALTY = 2.0
PERIOD_SPREAD = 3.0
"""Years over which an anchor's evidence for its medium's period is spread."""


def learn_priors(
    facts: csr_array,
    years: NDArray[np.int32],
    seniority: NDArray[np.floating],
    anchors: NDArray[np.int32],
    media: NDArray[np.int32],
) -> NDArray[np.float32]:
    """[media, entities] log odds, 0 for a typical anchor. `facts` is [entities, distinct facts]."""
    degrees = np.log1p(facts.sum(axis=1))
    priors = np.tile(DEGREE_WEIGHT * degrees, (len(MEDIA) + 1, 1))
    if min(len(np.unique(anchors)), len(years) - len(np.unique(anchors))) >= FEWEST_ANCHORS:
        common = facts[:, np.flatnonzero(facts.sum(axis=0) >= FEWEST_HOLDERS)]
        bins = [_one_hot(np.floor(values)) for values in (years / 5, 3 * degrees, 12 * np.sqrt(seniority))]
        trends = csr_array(np.column_stack([degrees, np.log(seniority), np.full(len(years), 5)]))
        priors += _resemblance(hstack([common, *bins, trends], format="csr"), anchors)
        priors += _periods(years, anchors, media)
    typical = np.median(priors[-1, anchors] if len(anchors) else priors[-1])
    return (priors - typical).astype(np.float32)


def undated_odds(title_years: NDArray[np.int32], is_undated: NDArray[np.bool_]) -> dict[int, float]:
    """For each year in the anchors' titles, the log of how much oftener than usual their entity has no date.

    A graph lacks the dates of what was still to come when it was made, and seldom those of a classic.
    """
    distinct, places = np.unique(title_years, return_inverse=True)
    undated = np.bincount(places, is_undated) @ _nearness(distinct)
    expected = np.bincount(places) @ _nearness(distinct) * is_undated.sum() / max(len(places), 1)
    return dict(zip(distinct.tolist(), np.log((undated + 1) / (expected + 1)).tolist(), strict=True))


def _resemblance(features: csr_array, anchors: NDArray[np.int32]) -> NDArray[np.floating]:
    stocked = np.zeros(features.shape[0], bool)
    stocked[anchors] = True
    others = np.flatnonzero(~stocked)
    rows = np.concatenate([np.flatnonzero(stocked), others[:: len(others) // MOST_OTHERS + 1]])
    inputs, labels = features[rows], stocked[rows]

    def loss(weights: NDArray[np.floating]) -> tuple[float, NDArray[np.floating]]:
        logits = inputs @ weights
        value = np.logaddexp(0, logits).sum() - logits[labels].sum() + PENALTY * weights @ weights
        return value, (expit(logits) - labels) @ inputs + 2 * PENALTY * weights

    fitted = minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 80})
    return features @ fitted.x


def _periods(years: NDArray[np.int32], anchors: NDArray[np.int32], media: NDArray[np.int32]) -> NDArray[np.floating]:
    """[media, entities]: how much commoner each entity's year is on a medium than in the whole catalogue."""
    distinct, places = np.unique(years, return_inverse=True)
    counts = np.zeros((len(MEDIA) + 1, len(distinct)))
    np.add.at(counts, (media, places[anchors]), 1)
    counts = counts @ _nearness(distinct)
    shares = (np.bincount(media, minlength=len(counts))[:, None] + 1) / (len(media) + len(counts))
    expected = shares * counts.sum(axis=0)
    return np.where(distinct == NO_YEAR, 0, np.log((counts + 3) / (expected + 3)))[:, places]


def _nearness(years: NDArray[np.int32]) -> NDArray[np.floating]:
    return np.exp(-0.5 * (np.subtract.outer(years, years) / PERIOD_SPREAD) ** 2)


def _one_hot(values: NDArray[np.floating]) -> csr_array:
    columns = np.unique(values, return_inverse=True)[1]
    return csr_array((np.ones(len(values)), columns, np.arange(len(values) + 1)))
