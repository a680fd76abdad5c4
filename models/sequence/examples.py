"""An epoch's training batches: windows of events, what followed each event, and shared negatives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data.interactions import Interactions
from kgrec.models.data.training import TrainingData
from kgrec.models.sequence.items import familiarity
from kgrec.models.sequence.settings import EPOCH_EVENTS, Plan
from kgrec.models.sequence.windows import Windows, next_moments, reordered, with_baskets_shuffled

LATER_TARGETS = 3
NEGATIVES_POWER = 0.5
COUNTED_EVENTS = 4096
"""Training counts repeats this far back from a window, so that one huge history costs no more than its length."""
WITHIN_BASKET = 0.5
"""The weight of an event that is not the last of its basket, where no query will fall inside one."""


@dataclass(frozen=True, eq=False)
class Examples:
    """One step's. Each of the n events in `windows` asks what comes after it."""

    events: Interactions
    moments: Array
    """For each of `events`, when the next one came."""
    windows: Windows
    targets: Array
    """[n, k] items: the next, and some later ones."""
    target_weights: Array
    """[n, k] float32"""
    target_familiarity: Array
    """[n, k] float32"""
    negatives: Array
    """Distinct items."""
    log_chances: Array
    """float32: of each negative's being among them."""
    negative_familiarity: Array
    """[n, len(negatives)] float32"""


class ExampleSource:
    """Draws the epochs of one fit. Where order means nothing, each epoch puts every history in a new order."""

    def __init__(self, data: TrainingData, plan: Plan, n_negatives: int, is_unseen: Array | None = None) -> None:
        """In a warm refit, epochs keep to the windows that lead up to the events that `is_unseen` flags."""
        self.data, self.plan, self.n_negatives = data, plan, n_negatives
        if is_unseen is not None and not plan.order:  # Shuffling takes an event anywhere in its history.
            is_unseen = np.bincount(data.events.users, is_unseen)[data.events.users] > 0
        self.unseen_before = None if is_unseen is None else np.r_[0, np.cumsum(is_unseen)]
        # An item with no training event is never a negative: nothing speaks against it.
        self.pool = np.flatnonzero(data.item_counts)
        shares = data.item_counts[self.pool] ** NEGATIVES_POWER
        self.cumulative = np.cumsum(shares) / shares.sum()
        self.log_chances = np.log(-np.expm1(-n_negatives * shares / shares.sum())).astype(np.float32)
        self.familiarities = familiarity(np.arange(COUNTED_EVENTS, dtype=np.float32))
        self.whole_baskets = plan.order and data.traits.split == "time"
        """A query then never falls inside a basket, and the order within one means nothing."""

    def epoch(self, random: np.random.Generator) -> tuple[int, Iterator[Examples]]:
        """The number of steps, and the steps. A long history is cut at other places each epoch."""
        events, width = self.data.events, self.plan.window
        if not self.plan.order:
            events = reordered(events, random.random(len(events.items)) / 2)
        elif self.whole_baskets:
            events = with_baskets_shuffled(events, random)
        starts, ends = events.offsets[:-1], events.offsets[1:] - 1  # Nothing follows a user's last event.
        shifts = random.integers(width, size=len(starts)) * (ends - starts > width)
        windows = Windows.covering(starts, ends, width, shifts)
        if (before := self.unseen_before) is not None:
            windows = windows[before[windows.starts + windows.sizes + 1] > before[windows.starts + 1]]
        windows = windows[random.permutation(len(windows.sizes))]
        batches = windows[np.cumsum(windows.sizes) <= EPOCH_EVENTS].in_batches(self.plan.batch_size)
        moments = next_moments(events, 0)
        return len(batches), (self._examples(events, moments, batch, random) for batch in batches)

    def _examples(
        self, events: Interactions, moments: Array, windows: Windows, random: np.random.Generator
    ) -> Examples:
        from kgrec.models.sequence.kernels import look_up_counts

        places, lookahead = windows.places, self.plan.lookahead
        n_later = LATER_TARGETS if lookahead else 0
        reach = np.minimum(events.offsets[events.users[places] + 1] - 1 - places, self.plan.horizon)
        ahead = (random.random((len(places), 1 + n_later)) * reach[:, None]).astype(np.int64)
        ahead[:, 0] = 0
        targets = events.items[places[:, None] + 1 + ahead]
        weights = np.tile(np.array([1 - lookahead] + [lookahead / LATER_TARGETS] * n_later, "f4"), (len(places), 1))
        if self.whole_baskets:
            weights[moments[places] == events.times[places]] *= WITHIN_BASKET

        negatives, log_chances = self._negatives(random)
        firsts = np.maximum(events.offsets[events.users[windows.starts]], windows.starts - COUNTED_EVENTS)
        spans = np.stack([firsts, windows.starts, windows.starts + windows.sizes], 1)
        of_targets, of_negatives = look_up_counts(
            events.items, spans, targets, negatives, self.data.n_items, self.familiarities
        )
        if not self.data.traits.repeats:
            weights[of_targets > 0] = 0
        return Examples(events, moments, windows, targets, weights, of_targets, negatives, log_chances, of_negatives)

    def _negatives(self, random: np.random.Generator) -> tuple[Array, Array]:
        if len(self.pool) <= self.n_negatives:
            return self.pool, np.zeros(len(self.pool), np.float32)
        drawn = np.unique(np.searchsorted(self.cumulative[:-1], random.random(self.n_negatives)))
        return self.pool[drawn], self.log_chances[drawn]
