"""What is popular now: counts of likes that fade with age."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, spans, sparse_matrix
from kgrec.models.data.interactions import DAY, Interactions
from kgrec.models.data.span import usual_sizes, without_late_strays
from kgrec.models.numerics.topk import best_items, best_with_scores

HALF_LIVES = tuple(2.0**power for power in range(-1, 12))
"""In days."""
NEWEST_SHARE = 0.05
MOST_HALVINGS = 60
"""A like counts for something however old it is, so that stale items still lie in order of their likes."""
TRIAL_DAYS, CLEAR_GAIN = 24, 0.2
PERIODS = 128
LEADERS = 1024


@dataclass(frozen=True, eq=False)
class Timeline:
    """When each item was liked, with no trace of by whom. One user's likes of an item on one day count once."""

    items: Array
    times: Array
    """Ascending."""
    n_items: int
    _kept: dict[tuple[float, int], Array] = field(default_factory=dict, init=False)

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

    def settled(self, moments: Array) -> int | None:
        """How many likes are before each moment, if that is all of them or all but the strays, as it is in service."""
        times, n_usual = self.times, self._n_usual
        if not len(times) or (moments > times[-1]).all():
            return len(times)
        if n_usual < len(times) and ((moments > times[n_usual - 1]) & (moments <= times[n_usual])).all():
            return n_usual
        return None

    @cached_property
    def _n_usual(self) -> int:
        return len(without_late_strays(self.times))

    def kept_counts(self, half_life: float, n_likes: int) -> Array:
        """`counts` in float32, worked out once for each `settled` number of likes."""
        if (key := (half_life, n_likes)) not in self._kept:
            self._kept[key] = self.counts(*key).astype(np.float32)
        return self._kept[key]

    def counts_before(self, moments: Array, half_life: float) -> tuple[Array, Array]:
        """`counts` of the likes strictly before each distinct moment, [distinct, n_items], and each moment's row."""
        if (settled := self.settled(moments)) is not None:
            return self.kept_counts(half_life, settled)[None], np.zeros(moments.shape, np.int64)
        ends, rows = np.unique(np.searchsorted(self.times, moments), return_inverse=True)
        table, counts, start = np.empty((len(ends), self.n_items), np.float32), np.zeros(self.n_items, np.float32), 0
        for row, (n_likes, end) in enumerate(zip(ends.tolist(), usual_sizes(self.times, ends).tolist(), strict=True)):
            if end > start:
                fading = np.exp2((self.times[max(start - 1, 0) : end] - self.times[end - 1]) / (half_life * DAY))
                counts *= fading[0]
                np.add.at(counts, self.items[start:end], fading[start - end :].astype(np.float32))
            table[row], start = counts, end
            if n_likes > end:
                np.add.at(table[row], self.items[end:n_likes], 1)
        return table, rows

    @cached_property
    def by_item(self) -> csr_array:
        """[n_items, likes]: each item's likes, by their places in time."""
        size = len(self.items)
        return sparse_matrix(self.items, np.arange(size), (self.n_items, size), np.ones(size, bool))

    @cached_property
    def half_life(self) -> float:
        """The one under which the older likes best foretell the newest twentieth."""
        cut = int(np.searchsorted(self.times, self.times[int(len(self.times) * (1 - NEWEST_SHARE))]))

        def likelihood(half_life: float) -> float:
            counts = self.counts(half_life, cut)
            return float(np.log(0.95 * counts[self.items[cut:]] / counts.sum() + 0.05 / self.n_items).sum())

        return max(reversed(HALF_LIVES), key=likelihood) if cut else HALF_LIVES[-1]

    @cached_property
    def daily_half_life(self) -> float:
        """A shorter one where its top ten would have caught clearly more of the next day's likes, as with news."""
        usual = without_late_strays(self.times)
        starts = np.unique(usual[(len(usual) * np.linspace(0.8, 0.999, TRIAL_DAYS)).astype(np.int64)] // DAY * DAY)
        days = [self.items[slice(*np.searchsorted(usual, [start, start + DAY]))] for start in starts]

        def caught(half_life: float) -> Array:
            table, rows = self.counts_before(starts, half_life)
            return np.array([np.isin(*pair).sum() for pair in zip(days, best_items(table, 10)[rows], strict=True)])

        shorter = [half_life for half_life in HALF_LIVES[::-1] if half_life < self.half_life]
        if not shorter or len(starts) < 5:
            return self.half_life
        usually = caught(self.half_life)
        best, gains = max(((each, caught(each) - usually) for each in shorter), key=lambda pair: pair[1].sum())
        is_clear = gains.mean() > max(CLEAR_GAIN * usually.mean(), 2.5 * gains.std(ddof=1) / len(gains) ** 0.5)
        return best if is_clear else self.half_life

    def state(self) -> State:
        return {"timeline.items": self.items, "timeline.times": self.times}

    @classmethod
    def from_state(cls, state: State, n_items: int) -> "Timeline":
        return cls(state["timeline.items"], state["timeline.times"], n_items)


class Fading:
    """A timeline's counts under one half-life, at any moment, for chosen items. Keep it, since it builds indexes."""

    def __init__(self, timeline: Timeline, half_life: float) -> None:
        self.timeline, self.half_life = timeline, half_life

    @property
    def latest(self) -> Array:
        """[n_items] float32: the counts at any moment that is after every like."""
        return self.timeline.kept_counts(self.half_life, len(self.timeline.times))

    def at(self, moments: Array, items: Array) -> Array:
        """As `Timeline.counts_before`, for `items`, to whose shape `moments` broadcast."""
        if (settled := self.timeline.settled(moments)) is not None:
            return self.timeline.kept_counts(self.half_life, settled)[items]
        times, by_item = self.timeline.times, self.timeline.by_item
        sizes = np.searchsorted(times, moments)
        ends = usual_sizes(times, sizes)
        n_usual = self._earlier(items, ends)
        last = by_item.indices[by_item.indptr[items] + n_usual - 1]
        counts = (n_usual > 0) * self._levels[last] * faded(times[last], times[ends - 1], self.half_life)
        return (counts if (ends == sizes).all() else counts + (self._earlier(items, sizes) - n_usual)).astype("f4")

    def leaders(self, moments: Array, width: int) -> tuple[Array, Array]:
        """[batch, at most `width`] items that lead about each moment, and [batch] ceilings on the others' counts."""
        (items, peaks), times = self._peaks, self.timeline.times
        sizes, width = np.searchsorted(times, moments), min(width, items.shape[1] - 1)
        periods = np.maximum(sizes - 1, 0) // self._period
        return items[periods, :width], np.where(usual_sizes(times, sizes) == sizes, peaks[periods, width], np.inf)

    def _earlier(self, items: Array, limits: Array) -> Array:
        from kgrec.models.data.trend_kernels import count_earlier

        flat = (np.broadcast_to(each, items.shape).astype(np.int64).ravel() for each in (items, limits))
        return count_earlier(self.timeline.by_item.indptr, self.timeline.by_item.indices, *flat).reshape(items.shape)

    @cached_property
    def _levels(self) -> Array:
        from kgrec.models.data.trend_kernels import levels_after

        items, times = self.timeline.items.astype(np.int32), np.ascontiguousarray(self.timeline.times)
        return levels_after(items, times, self.timeline.n_items, 1 / (self.half_life * DAY))

    @property
    def _period(self) -> int:
        """In likes."""
        return -(-len(self.timeline.times) // PERIODS)

    @cached_property
    def _peaks(self) -> tuple[Array, Array]:
        """[periods, LEADERS + 1] items, and the highest count that each has in the period, highest first."""
        items, times, counts, found = self.timeline.items, self.timeline.times, np.zeros(self.timeline.n_items), []
        for span in spans(len(times), self._period):
            peaks, end = counts.astype(np.float32), times[span][-1]
            np.maximum.at(peaks, items[span], self._levels[span])
            found.append(best_with_scores(peaks[None], LEADERS + 1))
            counts *= faded(times[max(span.start - 1, 0)], end, self.half_life)
            np.add.at(counts, items[span], faded(times[span], end, self.half_life))
        leaders, peaks = map(np.concatenate, zip(*found, strict=True))
        return leaders, peaks


def faded(times: Array, end: Array | int, half_life: float) -> Array:
    """What likes at those times count for at `end`. A stray that comes later counts for one."""
    return np.exp2(-np.clip((end - times) / (half_life * DAY), 0, MOST_HALVINGS))
