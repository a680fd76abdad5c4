"""What users did: events in order, with their times, types and weights, and labelled pairs for the click protocol."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, State, sparse_matrix

DAY = 86_400_000
"""Times are milliseconds since 1970, UTC."""


@dataclass(frozen=True, eq=False)
class Interactions:
    """The events of some users, each user's oldest first. Repeats are kept."""

    offsets: Array
    """[n_users + 1]: user `u` has the events `offsets[u]:offsets[u + 1]`."""
    items: Array
    """[n_events] int32"""
    times: Array
    """[n_events] int64"""
    events: Array
    """[n_events] int16: places in `LogTraits.events`."""
    weights: Array
    """[n_events] float32: the event type's. Under 0 it is a dislike: a low rating, or a return."""
    quantities: Array
    """[n_events] float32: 1 where none was given."""

    @classmethod
    def of(
        cls,
        users: Array,
        n_users: int,
        items: Array,
        times: Array | int = 0,
        events: Array | int = 0,
        weights: Array | float = 1,
        quantities: Array | float = 1,
    ) -> "Interactions":
        """From rows that are in order already. A single number stands for every row."""
        typed = zip((items, times, events, weights, quantities), ("i4", "i8", "i2", "f4", "f4"), strict=True)
        columns = (filled(np.asarray(values, kind), len(users)) for values, kind in typed)
        return cls(np.searchsorted(users, np.arange(n_users + 1)), *columns)

    @classmethod
    def from_matrix(cls, matrix: csr_array) -> "Interactions":
        """A like with no time for each stored entry."""
        n_users = matrix.shape[0]
        return cls.of(np.repeat(np.arange(n_users), np.diff(matrix.indptr)), n_users, matrix.indices)

    @classmethod
    def stacked(cls, batches: "list[Interactions]") -> "Interactions":
        """The users of each batch, one batch after another."""
        offsets = np.cumsum(np.concatenate([[0], *(batch.sizes for batch in batches)]))
        return cls(offsets, *map(np.concatenate, zip(*(batch._columns for batch in batches), strict=True)))

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def users(self) -> Array:
        """[n_events]: whose each event is."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.sizes)

    @property
    def steps_back(self) -> Array:
        """[n_events]: 0 for a user's latest event, 1 for the one before, and so on."""
        return self.offsets[1:][self.users] - 1 - np.arange(len(self.items))

    def take(self, users: Array | slice) -> "Interactions":
        starts, ends = self.offsets[:-1][users], self.offsets[1:][users]
        offsets = np.concatenate([[0], np.cumsum(ends - starts)])
        return self._at(offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts))

    def where(self, keep: Array) -> "Interactions":
        """The same users, with the events that `keep` flags."""
        if keep.all():
            return self
        places = np.flatnonzero(keep)
        return self._at(np.searchsorted(places, self.offsets), places)

    def likes(self) -> "Interactions":
        """The likes that still stand: no dislike of the same item follows them."""
        return self.where((self.weights > 0) & ~self._is_followed_by(self.weights < 0))

    def dislikes(self) -> "Interactions":
        """The dislikes that still stand."""
        is_dislike = self.weights < 0
        return self.where(is_dislike & ~self._is_followed_by(self.weights > 0) if is_dislike.any() else is_dislike)

    def matrix(self, n_items: int, values: Array | None = None) -> csr_array:
        """[n_users, n_items] float32: the sum of `values` over each pair's events, or else a one for each pair."""
        data = np.ones(len(self.items), np.float32) if values is None else values.astype(np.float32)
        matrix = csr_array((data, self.items.copy(), self.offsets.astype(np.int32)), shape=(self.n_users, n_items))
        matrix.sum_duplicates()
        if values is None:
            matrix.data[:] = 1
        return matrix

    def state(self, name: str) -> State:
        """A column with one value throughout is saved as that value."""
        columns = {f"{name}.{each.name}": getattr(self, each.name) for each in fields(self)[1:]}
        packed = {key: column[:1] if (column == column[:1]).all() else column for key, column in columns.items()}
        return {f"{name}.offsets": self.offsets, **packed}

    @classmethod
    def from_state(cls, name: str, state: State) -> "Interactions":
        offsets, *columns = (state[f"{name}.{each.name}"] for each in fields(cls))
        return cls(offsets, *(filled(column, offsets[-1]) for column in columns))

    @property
    def _columns(self) -> tuple[Array, ...]:
        return self.items, self.times, self.events, self.weights, self.quantities

    def _at(self, offsets: Array, places: Array) -> "Interactions":
        return Interactions(offsets, *(pick(column, places) for column in self._columns))

    def _is_followed_by(self, flagged: Array) -> Array:
        """[n_events]: whether a flagged event of the same user and item comes later."""
        if not flagged.any():
            return flagged
        pairs = self.users.astype(np.int64) << 32 | self.items
        places = np.flatnonzero(flagged)[::-1]
        theirs, latest = np.unique(pairs[places], return_index=True)
        found = np.minimum(np.searchsorted(theirs, pairs), len(theirs) - 1)
        return (theirs[found] == pairs) & (places[latest[found]] > np.arange(len(pairs)))


def filled(values: Array, size: int) -> Array:
    """A column of `size` values. One number, as the time is where there is none, stands for all and takes no memory."""
    if values.shape == (size,):
        return values
    return np.ndarray(size, values.dtype, values.reshape(1).copy(), strides=(0,))


def pick(column: Array, places: Array) -> Array:
    """`column[places]`, for a column that may be `filled`."""
    return filled(column[:1], len(places)) if len(column) > 1 and column.strides == (0,) else column[places]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Labelled (user, item) rows, sorted by user."""

    users: Array
    items: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.users)

    def where(self, keep: Array) -> "Pairs":
        return Pairs(self.users[keep], self.items[keep], self.labels[keep])

    def distinct(self) -> "Pairs":
        """The first row of each pair, by user and then item."""
        keys = self.users.astype(np.int64) << 32 | self.items
        return self if (keys[1:] > keys[:-1]).all() else self.where(np.unique(keys, return_index=True)[1])

    def positives(self, shape: tuple[int, int]) -> csr_array:
        liked = self.where(self.labels == 1).distinct()
        return sparse_matrix(liked.users, liked.items, shape)


NO_PAIRS = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int8))
