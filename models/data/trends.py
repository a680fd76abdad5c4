"""What is popular now: counts of likes that fade with age."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kgrec.models.arrays import Array, State
from kgrec.models.data.interactions import DAY, Interactions
from kgrec.models.data.span import without_late_strays

HALF_LIVES = tuple(2.0**power for power in range(-1, 12))
"""In days."""
NEWEST_SHARE = 0.05
MOST_HALVINGS = 60
"""A like counts for something however old it is, so that stale items still lie in order of their likes."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """When each item was liked, with no trace of by whom. One user's likes of an item on one day count once."""

    items: Array
    times: Array
    """Ascending."""
    n_items: int
    _latest: dict[float, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, likes: Interactions, anonymous: Interactions, n_items: int) -> "Timeline":
        days = likes.times // DAY
        is_new_day = np.r_[True, (days[1:] != days[:-1]) | (likes.users[1:] != likes.users[:-1])][: len(days)]
        firsts = np.unique(np.cumsum(is_new_day) * n_items + likes.items, return_index=True)[1]
        items, times = np.r_[likes.items[firsts], anonymous.items], np.r_[likes.times[firsts], anonymous.times]
        order = np.argsort(times, kind="stable")
        return cls(items[order], times[order], n_items)

    @property
    def end(self) -> int:
        """The moment from which likes are aged: that of the last one, strays aside."""
        return int(without_late_strays(self.times)[-1])

    def counts(self, half_life: float, n_likes: int | None = None) -> Array:
        """[n_items]: the first `n_likes` likes, or all, each halved per `half_life` days before their `end`."""
        times = self.times[:n_likes]
        return np.bincount(self.items[:n_likes], faded(times, without_late_strays(times)[-1:], half_life), self.n_items)

    def counts_before(self, moments: Array, half_life: float) -> tuple[Array, Array]:
        """`counts` of the likes strictly before each distinct moment, [distinct, n_items], and each moment's row."""
        ends, rows = np.unique(np.searchsorted(self.times, moments), return_inverse=True)
        if len(ends) == 1 and ends[0] == len(self.times):  # As in service, where every request comes later.
            if half_life not in self._latest:
                self._latest[half_life] = self.counts(half_life).astype(np.float32)[None]
            return self._latest[half_life], rows
        table, counts, start = np.empty((len(ends), self.n_items), np.float32), np.zeros(self.n_items, np.float32), 0
        for row, n_likes in enumerate(ends):
            if (end := len(without_late_strays(self.times[:n_likes]))) > start:
                fading = np.exp2((self.times[max(start - 1, 0) : end] - self.times[end - 1]) / (half_life * DAY))
                counts *= fading[0]
                np.add.at(counts, self.items[start:end], fading[start - end :].astype(np.float32))
            table[row], start = counts, end
            if n_likes > end:
                np.add.at(table[row], self.items[end:n_likes], 1)
        return table, rows

    @cached_property
    def half_life(self) -> float:
        """The one under which the older likes best foretell the newest twentieth."""
        cut = int(np.searchsorted(self.times, self.times[int(len(self.times) * (1 - NEWEST_SHARE))]))

        def likelihood(half_life: float) -> float:
            counts = self.counts(half_life, cut)
            return float(np.log(0.95 * counts[self.items[cut:]] / counts.sum() + 0.05 / self.n_items).sum())

        return max(reversed(HALF_LIVES), key=likelihood) if cut else HALF_LIVES[-1]

    def state(self) -> State:
        return {"timeline.items": self.items, "timeline.times": self.times}

    @classmethod
    def from_state(cls, state: State, n_items: int) -> "Timeline":
        return cls(state["timeline.items"], state["timeline.times"], n_items)


def faded(times: Array, end: Array | int, half_life: float) -> Array:
    """What likes at those times count for at `end`. A stray that comes later counts for one."""
    return np.exp2(-np.clip((end - times) / (half_life * DAY), 0, MOST_HALVINGS))
