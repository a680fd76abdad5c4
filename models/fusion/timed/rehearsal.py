"""The network's training lists: the judged task, played out inside the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.data import Allowed, Interactions, TrainingData
from kgrec.models.data.holdout import Holdout, ask_before, ask_in_time, build_holdout
from kgrec.models.fusion.network import TrainingLists, sampled_targets
from kgrec.models.fusion.nominees import Draws
from kgrec.models.fusion.timed.features import Features, LinearScore
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.topk import NO_ITEM, best_items

CUTS = (0.87, 0.68, 0.94, 0.78)
"""The shares of the likes that lie before each cut. Later ones are made only while lists are wanted."""
HORIZON, NEAR_HORIZON = 0.25, 0.07
"""How far past a cut the targets reach, as a share of the likes."""
ASKINGS = 2
TARGETS = 16
HARD_NEGATIVES = 48
DRAWN_NEGATIVES = 24
STAND_INS = 128
FLATTENING = 0.7
JUDGED_PLACES = 20


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """A past to fit signals on, and queries about what came after it."""

    events: Interactions
    anonymous: Interactions
    holdouts: list[Holdout]


def rehearsals(data: TrainingData, n_lists: int, random: np.random.Generator) -> Iterator[Rehearsal]:
    events, editions, repeats = data.events, data.catalogue.editions, data.traits.repeats

    def some(users: Array, most: int) -> Array:
        return np.sort(random.permutation(np.unique(users))[:most])

    if data.traits.split == "leave-last-out":
        if len(asked := some(np.flatnonzero(events.sizes > 1), n_lists)):
            theirs, is_last = events.take(asked), np.isin(events.users, asked) & (events.steps_back == 0)
            holdout = ask_before(asked, theirs, theirs.steps_back == 0, editions, repeats)
            yield Rehearsal(events.where(~is_last), data.anonymous, [holdout])
        return

    left, most = n_lists, max(n_lists // (2 * ASKINGS + 2), 1)
    for share in CUTS:
        shares = np.minimum([share, share + NEAR_HORIZON, share + HORIZON], 1)
        cut, near_end, end = np.quantile(events.times, shares, method="inverted_cdf")
        if left <= most or cut == end:
            continue
        # An export asks about everyone when the rows end, and a site asks in the middle of a visit.
        soon, later = events.where(events.times <= near_end), events.where(events.times <= end)
        theirs = soon.take(asked := some(soon.users[soon.times > cut], most))
        past, future = theirs.where(theirs.times <= cut), theirs.where(theirs.times > cut)
        holdouts = [build_holdout(asked, past, future, np.full(len(asked), cut + 1), editions, repeats)]
        for _ in range(ASKINGS):
            theirs = later.take(asked := some(later.users[later.times > cut], most))
            keys = random.integers(2**63, size=len(asked), dtype=np.uint64)
            holdouts.append(ask_in_time(asked, theirs, theirs.times > cut, keys, editions, repeats))
        left -= sum(map(len, holdouts))
        yield Rehearsal(events.where(events.times <= cut), data.anonymous.where(data.anonymous.times <= cut), holdouts)


def draw_lists(
    features: Features,
    linear: LinearScore,
    draws: Draws,
    allowed: Allowed,
    targets: csr_array,
    random: np.random.Generator,
) -> TrainingLists:
    """Negatives are the best by the linear score, and a draw that stands for the rest."""
    others = Allowed(allowed.barred + targets)
    if is_large(targets.shape[1]):
        items, scores, sizes = _stand_ins(features, linear, draws, others, random)
        hard = best_items(scores[:, :-STAND_INS], HARD_NEGATIVES)
    else:
        items, scores, sizes = np.arange(targets.shape[1])[None], others.mask(linear.whole(features)), np.ones((1, 1))
        hard = best_items(scores, HARD_NEGATIVES)
    scores[np.nonzero(hard != NO_ITEM)[0], hard[hard != NO_ITEM]] = -np.inf

    chances = np.exp((scores - np.maximum(scores.max(1, keepdims=True), -1e30)) * np.float32(FLATTENING))
    totals = np.cumsum(chances * sizes.astype(np.float32), 1)
    levels = (np.arange(DRAWN_NEGATIVES) + random.random((len(scores), DRAWN_NEGATIVES))) / DRAWN_NEGATIVES
    levels = (levels * totals[:, -1:]).astype(np.float32)
    drawn = np.stack([row[:-1].searchsorted(draw) for row, draw in zip(totals, levels, strict=True)])
    chance = np.take_along_axis(chances, drawn, 1)
    stands_for = np.divide(totals[:, -1:], chance * DRAWN_NEGATIVES, out=np.zeros_like(chance), where=chance > 1e-20)

    # A list counts for as much as its targets could add to NDCG.
    counts, gains = np.diff(targets.indptr), np.cumsum(1 / np.log2(np.arange(JUDGED_PLACES) + 2))
    masses = np.minimum(counts, 3 * JUDGED_PLACES) / gains[np.clip(counts, 1, JUDGED_PLACES) - 1]
    liked, weights = sampled_targets(targets, 1 if features.signals.singly else TARGETS, masses, random)
    inputs = features.at(np.hstack([liked, np.take_along_axis(items, np.hstack([hard, drawn]), 1)])).astype(np.float16)
    return TrainingLists(inputs, np.hstack([weights, hard != NO_ITEM, stands_for], dtype=np.float32), liked.shape[1])


def _stand_ins(
    features: Features, linear: LinearScore, draws: Draws, allowed: Allowed, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """[batch, places] items, their scores, and how many items each stands for: the nominees, and a draw of the rest."""
    named = linear.nominees(features, allowed, HARD_NEGATIVES)
    drawn, sizes = draws.of((len(named), STAND_INS), random)
    drawn[~allowed.permits(drawn) | (drawn[:, :, None] == named[:, None]).any(2)] = NO_ITEM
    items = np.hstack([named, drawn])
    scores = np.where(items == NO_ITEM, np.float32(-np.inf), features.at(items) @ linear.weights)
    return items, scores, np.hstack([np.ones(named.shape), sizes])
