"""Histories cut into windows, and windows packed side by side into the rows that the transformer reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data.interactions import Interactions

PADDING = -1


def reordered(events: Interactions, keys: Array) -> Interactions:
    """Each user's events by ascending `keys` [n_events], which lie in [0, 0.5], and with no times."""
    places = np.argsort(events.users + keys, kind="stable")
    return Interactions.of(events.users, events.n_users, events.items[places], weights=events.weights[places])


def with_baskets_shuffled(events: Interactions, random: np.random.Generator) -> Interactions:
    """The events that a user has at one moment, in a random order."""
    is_first = np.r_[True, (np.diff(events.times) != 0) | (np.diff(events.users) != 0)]
    places = np.argsort(np.cumsum(is_first) + random.random(len(is_first)), kind="stable")
    return replace(events, items=events.items[places], weights=events.weights[places])


def next_moments(events: Interactions, moments: Array | int) -> Array:
    """[n_events]: the time of the user's next event or, after their last, their moment of asking."""
    following, has_events = np.roll(events.times, -1), events.sizes > 0
    following[events.offsets[1:][has_events] - 1] = np.broadcast_to(moments, events.n_users)[has_events]
    return following


@dataclass(frozen=True, eq=False)
class Windows:
    """Runs of one user's consecutive events. None is empty."""

    starts: Array
    sizes: Array

    @classmethod
    def covering(cls, starts: Array, ends: Array, width: int, shifts: Array | int = 0) -> "Windows":
        """All of each span, cut every `width` events from `shifts` past its end."""
        counts = np.where(ends > starts, -((starts - ends - shifts) // width), 0)
        spans = np.repeat(np.arange(len(starts)), counts)
        cuts = (ends + shifts)[spans] - width * _ranks(counts)
        firsts = np.maximum(cuts - width, starts[spans])
        return cls(firsts, np.minimum(cuts, ends[spans]) - firsts)

    def __getitem__(self, chosen: Array | slice) -> "Windows":
        return Windows(self.starts[chosen], self.sizes[chosen])

    def in_batches(self, n_events: int) -> "list[Windows]":
        """Consecutive windows, with about `n_events` events in each batch."""
        firsts = np.unique((np.cumsum(self.sizes) - self.sizes) // n_events, return_index=True)[1]
        return [self[start:end] for start, end in pairwise([*firsts, len(self.sizes)])]

    @cached_property
    def places(self) -> Array:
        """The events, window after window."""
        return np.repeat(self.starts, self.sizes) + _ranks(self.sizes)

    def packed(self) -> "Packing":
        """Each row takes the longest window that is left, and then the shortest ones while they fit."""
        sizes, waiting = self.sizes.tolist(), np.argsort(self.sizes, kind="stable").tolist()
        width, firsts, shortest, n_rows = max(sizes), [0] * len(sizes), 0, 0
        while shortest < len(waiting):
            longest = waiting.pop()
            firsts[longest], used = n_rows * width, sizes[longest]
            while shortest < len(waiting) and used + sizes[window := waiting[shortest]] <= width:
                firsts[window] = n_rows * width + used
                used, shortest = used + sizes[window], shortest + 1
            n_rows += 1
        return Packing(self, np.repeat(firsts, self.sizes) + _ranks(self.sizes), (n_rows, width))


@dataclass(frozen=True, eq=False)
class Packing:
    """Where windows lie in a [rows, width] grid."""

    windows: Windows
    slots: Array
    """For each of `windows.places`, its place in the flattened grid."""
    shape: tuple[int, int]

    def grid(self, values: Array, padding: int = 0) -> Array:
        """[rows, width], from a value for each of `windows.places`."""
        grid = np.full(self.shape, padding, values.dtype)
        grid.reshape(-1)[self.slots] = values
        return grid

    @property
    def owners(self) -> Array:
        """[rows, width]: each slot's window, or `PADDING`."""
        return self.grid(np.repeat(np.arange(len(self.windows.sizes)), self.windows.sizes), PADDING)


def _ranks(sizes: Array) -> Array:
    """0, 1, 2 and so on, starting again for each of `sizes`."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
