"""A split data set in dense numbers, and the views of it that fitting and evaluation may take."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from pandas.util import hash_array

from kgrec.models.arrays import Array, sparse_matrix
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.holdout import Holdout, ask_before, ask_in_time, balanced_pairs, build_holdout
from kgrec.models.data.interactions import Interactions, Pairs, pick
from kgrec.models.data.training import TrainingData
from kgrec.models.data.traits import LogTraits
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.numerics.threads import in_threads

LOW_RATING = -1
"""The label of a rating under the threshold, and of a return: neither a positive nor a negative."""
ANONYMOUS = -1
"""The user of a row that has none."""


class Part(IntEnum):
    """In the order in which they come into use."""

    TRAIN = 0
    VALID = 1
    GATE = 2
    TEST = 3


MAX_USERS = {Part.VALID: 5000, Part.GATE: 20_000}
"""These parts only steer choices, so a sample of users will do."""
ROWS_PER_SORT = 1 << 15


@dataclass(frozen=True, eq=False)
class Details:
    """The columns of `Interactions`, for each row of a data set. A sampled negative has the weight 0."""

    times: Array
    events: Array
    weights: Array
    quantities: Array

    def at(self, places: Array) -> "Details":
        return Details(*(pick(column, places) for column in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Users are numbered by the first part that holds a like of theirs, so no later row can change a number."""

    users: Vocabulary
    n_users_until: tuple[int, ...]
    """For each part: the users with a like in it or before it."""
    catalogue: Catalogue
    rows: Pairs
    """By user, and then in the order in which they happened. The `ANONYMOUS` rows come first."""
    ratings: Array
    """Per row, float32: NaN for a sampled negative and where the file gives no value."""
    parts: Array
    details: Details
    traits: LogTraits
    most_test_users: int | None = None
    """Where the test has more, a seeded sample of this many is asked."""
    _holdouts: dict[Part, Holdout] = field(default_factory=dict, init=False)

    @property
    def n_warm_users(self) -> int:
        """Users with a training positive."""
        return self.n_users_until[Part.TRAIN]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_warm_users, len(self.catalogue.items)

    @cached_property
    def training(self) -> TrainingData:
        return self._training_data(Part.TRAIN, self.holdout(Part.VALID).known_to(self.n_warm_users))

    @cached_property
    def before_test(self) -> TrainingData:
        """What a model is fitted on for the test."""
        return self._training_data(Part.GATE) if self.traits.is_refitted_for_test else self.training

    def everything(self) -> TrainingData:
        """All rows as training rows, for the refit."""
        return self._everything

    @cached_property
    def latest(self) -> tuple[Array, int]:
        """The `daily_trend` and the `end` of all rows."""
        everything = self.everything()
        return everything.daily_trend, everything.end

    def prepare_to_evaluate(self) -> None:
        """Free the view of all rows, which is about as large as the data set, keeping what a bundle needs of it."""
        _ = self.latest
        vars(self).pop("_everything", None)

    def prepare_to_refit(self) -> None:
        """Free the views of the earlier parts. They are built again if they are asked for."""
        for view in ("training", "before_test"):
            vars(self).pop(view, None)

    def history(self) -> Interactions:
        """All that each user has done, dislikes included."""
        return self._interactions(np.flatnonzero(self._is_event), len(self.users))

    def holdout(self, part: Part) -> Holdout:
        """The part's queries. Their `rows` are this data set's numbers: see `Holdout.known_to`."""
        if part not in self._holdouts:
            self._holdouts[part] = self._holdout(part)
        return self._holdouts[part]

    def users_of(self, part: Part) -> Array:
        """Those who could be asked in a part, before any sample is drawn."""
        rows = self.rows
        if self.traits.sequential:
            counts = self._is_event & (rows.labels == 1)
        else:
            counts = (rows.labels != LOW_RATING) & (rows.users != ANONYMOUS) & (rows.users < self.n_warm_users)
        return np.flatnonzero(np.bincount(rows.users[counts & (self.parts == part)])).astype(np.int32)

    def pairs(self, part: Part) -> Pairs:
        """The labelled rows of a part, for warm users."""
        rows = self.rows
        is_warm = (rows.users != ANONYMOUS) & (rows.users < self.n_warm_users)
        return rows.where((self.parts == part) & (rows.labels != LOW_RATING) & is_warm).distinct()

    def with_parts(self, parts: Array, keep: Array | None = None) -> "Dataset":
        """The same rows, or those that `keep` flags, divided another way."""
        kept = np.arange(len(parts)) if keep is None else np.flatnonzero(keep)
        columns = self.rows.where(kept), self.ratings[kept], parts[kept], self.details.at(kept)
        divided = build_dataset(self.users.ids, self.catalogue, *columns, self.traits, kept)
        return replace(divided, most_test_users=self.most_test_users)

    @cached_property
    def _everything(self) -> TrainingData:
        return self._training_data(Part.TEST)

    @cached_property
    def _is_event(self) -> Array:
        return (self.details.weights != 0) & (self.rows.users != ANONYMOUS)

    def _interactions(self, places: Array, n_users: int) -> Interactions:
        users = np.maximum(self.rows.users[places], 0)
        return Interactions.of(users, n_users, self.rows.items[places], **vars(self.details.at(places)))

    def _holdout(self, part: Part) -> Holdout:
        rows, in_part, sequential = self.rows, self.parts == part, self.traits.sequential
        numbers, most = self.users_of(part), self.most_test_users if part == Part.TEST else MAX_USERS.get(part)
        if most is not None and len(numbers) > most:
            numbers = np.sort(np.random.default_rng(0).choice(numbers, most, replace=False))
        is_asked = np.bincount(numbers, minlength=len(self.users) + 1).astype(bool)[rows.users]  # The last is nobody.
        places = np.flatnonzero(self._is_event & is_asked & (self.parts <= part))
        events, editions = self._interactions(places, len(self.users)).take(numbers), self.catalogue.editions

        if not sequential:
            return self._hidden_rows(numbers, events, self.parts[places], part, self.pairs(part))
        keys = hash_array(np.array(self.users.names(numbers), object))
        if self.traits.split == "time":
            holdout = ask_in_time(numbers, events, in_part[places], keys, editions, self.traits.repeats)
        else:
            holdout = ask_before(numbers, events, in_part[places], editions, self.traits.repeats)
        return replace(
            holdout, pairs=balanced_pairs(holdout, rows.where(in_part & is_asked & (rows.labels == 0)), keys)
        )

    def _hidden_rows(self, numbers: Array, events: Interactions, parts: Array, part: Part, pairs: Pairs) -> Holdout:
        """The papers' protocol: a history is the rows fitted on, and a list holds nothing of an earlier part."""
        is_training = (self.parts == Part.TRAIN) & (self.rows.labels == 1)
        moments = np.full(len(numbers), self.details.times[is_training].max(initial=0) + self.traits.timed)
        past, future = events.where(parts < part), events.where(parts == part)
        holdout = build_holdout(numbers, past, future, moments, self.catalogue.editions, repeats=False)
        last_seen = Part.GATE if part == Part.TEST and self.traits.carved else Part.TRAIN
        users = replace(holdout.users, events=events.where(parts <= last_seen).likes())
        return replace(holdout, users=users, pairs=pairs.where(np.isin(pairs.users, numbers)))

    def _training_data(self, last: Part, valid: Holdout | None = None) -> TrainingData:
        rows, n_users = self.rows, self.n_users_until[last]
        until = self.parts <= last
        chosen = until & (rows.users != ANONYMOUS) & (rows.users < n_users)
        is_rated = chosen & ((rows.labels != 0) | ~np.isnan(self.ratings))
        # Of a pair's rows, the latest that has a rating gives it.
        has_value = ~np.isnan(self.ratings)
        places = np.r_[np.flatnonzero(is_rated & has_value)[::-1], np.flatnonzero(is_rated & ~has_value)]
        rated = Pairs(rows.users, rows.items, self.ratings).where(places).distinct()
        shape = (n_users, len(self.catalogue.items))
        return TrainingData(
            catalogue=self.catalogue,
            events=self._interactions(np.flatnonzero(chosen & self._is_event), n_users).likes(),
            ratings=sparse_matrix(rated.users, rated.items, shape, np.nan_to_num(rated.labels, nan=1.0)),
            negatives=rows.where(chosen & (rows.labels == 0)).distinct(),
            valid=valid,
            traits=self.traits,
            anonymous=self._interactions(np.flatnonzero(until & (rows.users == ANONYMOUS) & (rows.labels == 1)), 1),
        )


def build_dataset(
    user_ids: list[str],
    catalogue: Catalogue,
    rows: Pairs,
    ratings: Array,
    parts: Array,
    details: Details | None = None,
    traits: LogTraits | None = None,
    lines: Array | None = None,
) -> Dataset:
    """Order users and rows, so that the order of the input leaves no trace. `rows.users` index `user_ids`.

    Rows of one user and moment are ordered by `lines` if given, and otherwise by item.
    """
    traits, details = traits or LogTraits(), details or _plain_details(rows.labels, ratings)
    first_part = np.full(len(user_ids), len(Part))
    for part in reversed(Part):
        first_part[rows.users[(rows.labels == 1) & (parts == part) & (rows.users != ANONYMOUS)]] = part
    by_id = np.array(sorted(range(len(user_ids)), key=user_ids.__getitem__), np.int64)
    user_order = by_id[np.argsort(first_part[by_id], kind="stable")]
    users = np.append(np.argsort(user_order), ANONYMOUS).astype(np.int32)[rows.users]
    order = _row_order(users, rows.items, details, traits.timed, lines)
    return Dataset(
        users=Vocabulary(user_ids[number] for number in user_order),
        n_users_until=tuple(int((first_part <= part).sum()) for part in Part),
        catalogue=catalogue,
        rows=Pairs(users[order], np.asarray(rows.items[order], np.int32), np.asarray(rows.labels[order], np.int8)),
        ratings=np.asarray(pick(ratings, order), np.float32),
        parts=parts[order].astype(np.int8),
        details=details.at(order),
        traits=traits,
    )


def _row_order(users: Array, items: Array, details: Details, timed: bool, lines: Array | None) -> Array:
    """First by user, and then a few users at a time: one sort of all rows by every key would wait on memory."""
    order = users.astype(np.int64) << 32
    order |= np.arange(len(users), dtype=np.uint32)
    order.sort()
    starts = np.unique(np.searchsorted(order, order[::ROWS_PER_SORT] >> 32 << 32))
    order &= 2**32 - 1

    def sort(span: slice) -> None:
        places = order[span]
        # A dislike follows a like of the same moment, and so undoes it.
        in_moment = (items[places].astype(np.int64) << 1 | (details.weights[places] < 0)) << 16 | details.events[places]
        keys = [in_moment if lines is None else lines[places], *([details.times[places]] if timed else [])]
        order[span] = places[np.lexsort([*keys, users[places]])]

    in_threads(sort, map(slice, starts, [*starts[1:], len(order)]))
    return order


def label_weights(labels: Array, ratings: Array) -> Array:
    """The weights of rows that have no event type. A negative with a rating is the user's own, and not sampled."""
    return np.where((labels == 0) & ~np.isnan(ratings), -1, labels).astype(np.float32)


def _plain_details(labels: Array, ratings: Array) -> Details:
    times, events, quantities = (np.broadcast_to(one, len(labels)) for one in (np.int64(0), np.int16(0), np.float32(1)))
    return Details(times, events, label_weights(labels, ratings), quantities)
