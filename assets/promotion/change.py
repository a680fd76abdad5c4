"""Today's data, lined up with the data that a champion was made from."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data import Interactions, LogTraits, TrainingData
from kgrec.models.data.dataset import Dataset
from kgrec.models.data.events import RATING, event_weight
from kgrec.models.data.interactions import DAY
from kgrec.models.data.span import time_span
from kgrec.models.data.vocabulary import UNKNOWN, Vocabulary
from kgrec.models.serving.lookup import whole_number

EARLY_EXIT = 7 * DAY
"""Old rows may leave this much sooner than new ones arrive, or a tenth of the log's span if that is less."""


class Change:
    """An event's counterpart has its user and item, and the same place among that pair's events.

    So no split, threshold or weight decides what is the same row, and a champion with no times can be compared too.
    """

    def __init__(self, champion: Bundle, dataset: Dataset, weights: Mapping[str, float]) -> None:
        self.champion, self.dataset = champion, dataset
        self.timed = champion.traits.timed and dataset.traits.timed
        self.today = _standing(dataset.history(), dataset.traits, self.is_later if self.timed else None)
        self.old_users = _old_numbers(champion.users, dataset.users)
        """[today's users]: the champion's number for each, or `UNKNOWN`."""
        self.old_items = _old_numbers(champion.catalogue.items, dataset.catalogue.items)
        """[today's items]: likewise."""
        self._weights = weights

    @cached_property
    def everything(self) -> TrainingData:
        return self.dataset.everything()

    @cached_property
    def expected(self) -> Interactions:
        """The champion's events, but those that a rolling window has passed and those of a type that is now ignored."""
        events, counted = _standing(self.champion.history, self.champion.traits), self.dataset.traits.events
        counts = [name in counted or bool(event_weight(name, self._weights)) for name in self.champion.traits.events]
        return events.where(np.array(counts)[events.events] & (events.times >= self._window_start))

    @cached_property
    def counterparts(self) -> Array:
        """[expected events]: each one's place among today's, or `UNKNOWN`."""
        before, today = self.champion.traits, self.dataset.traits
        labelled_alike = (before.threshold, before.events) == (today.threshold, today.events)

        def keys(events: Interactions, users: Array, items: Array) -> Array:
            """Negative where the champion lacks the user or the item."""
            return (users.astype(np.int64) << 31 | items) << 1 | (labelled_alike & (events.weights < 0))

        old = keys(self.expected, self.expected.users, self.expected.items)
        return _counterparts(old, keys(self.today, self.old_users[self.today.users], self.old_items[self.today.items]))

    @cached_property
    def is_added(self) -> Array:
        """[today's events]: whether each is no expected event's counterpart."""
        flags = np.ones(len(self.today.items), bool)
        flags[self.counterparts[self.counterparts != UNKNOWN]] = False
        return flags

    @cached_property
    def is_new(self) -> Array:
        """[today's events]: whether each came after the champion's data, as far as can be told."""
        return self.is_later(self.today.times) if self.timed else self.is_added

    @cached_property
    def end(self) -> int:
        """The moment just after the champion's data, strays aside."""
        return min(time_span(self._old_times)[1] + 1, self.champion.end)

    def is_later(self, times: Array) -> Array:
        """Whether each time lies after the champion's data, and is not that of one of its strays."""
        return (times >= self.end) & ~np.isin(times, self._strays)

    @cached_property
    def _strays(self) -> Array:
        return self._old_times[self._old_times >= self.end]

    @property
    def _old_times(self) -> Array:
        """Its last like may be anonymous, and so in no history."""
        return np.append(self.champion.history.times, self.champion.end - 1)

    @property
    def _window_start(self) -> float:
        """A window's start moves on about as far as its end does. Rows lost beyond that were cut off."""
        if not self.timed or not len(self.today.times) or not len(self.champion.history.times):
            return -np.inf
        (start, end), (new_start, new_end) = map(time_span, (self.champion.history.times, self.today.times))
        return min(new_start, start + max(new_end - end, 0) + min(EARLY_EXIT, (end - start) / 10))


def _standing(
    events: Interactions, traits: LogTraits, is_later: Callable[[Array], Array] | None = None
) -> Interactions:
    """Less the ratings that were given again, unless the new one `is_later`.

    A time split keeps a replaced rating only while a boundary lies between the two, and boundaries move every day.
    """
    if traits.split != "time" or RATING not in traits.events:
        return events
    is_rating = events.events == list(traits.events).index(RATING)
    places = np.flatnonzero(is_rating & ~is_later(events.times) if is_later else is_rating)
    pairs = events.users[places].astype(np.int64) << 31 | events.items[places]
    if np.diff(np.sort(pairs)).all():  # As is usual, and far quicker than the stable sort.
        return events
    order, stands = np.argsort(pairs, kind="stable"), np.ones(len(events.items), bool)
    stands[places[order[:-1][np.diff(pairs[order]) == 0]]] = False
    return events.where(stands)


def _old_numbers(old: Vocabulary, today: Vocabulary) -> Array:
    """Release 0.1.0 stored `17850.0` where `17850` is read now."""
    numbers = old.numbers(today.ids)
    if not any(name and "." in name for name in old.ids):
        return numbers
    plain = Vocabulary(name and whole_number(name) for name in old.ids)
    return np.where(numbers == UNKNOWN, plain.numbers(today.ids), numbers)


def _counterparts(keys: Array, others: Array) -> Array:
    """For the nth entry of `keys` with some value, the place of the nth entry of `others` with that value."""
    order, other_order = np.argsort(keys, kind="stable"), np.argsort(others, kind="stable")
    keys, others = keys[order], others[other_order]
    places = np.searchsorted(others, keys) + np.arange(len(keys)) - np.searchsorted(keys, keys)
    exists = places < np.searchsorted(others, keys, "right")
    found = np.full(len(keys), UNKNOWN)
    found[order[exists]] = other_order[places[exists]]
    return found
