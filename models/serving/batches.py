"""Lists for many users at once, in bounded memory and on every core."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa

from kgrec.models.arrays import Array
from kgrec.models.data import Interactions, Lists, Users
from kgrec.models.data.queries import Retrieve
from kgrec.models.data.vocabulary import UNKNOWN
from kgrec.models.evaluation import ranking
from kgrec.models.lists.choosing import choose_lists
from kgrec.models.lists.cold_start import Ranker
from kgrec.models.numerics.threads import MOST_THREADS, in_threads
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.serving.attributes import Attributes
from kgrec.models.serving.histories import Histories
from kgrec.models.serving.profiles import Profile, as_users, stacked
from kgrec.models.serving.rules import Wanted

T = TypeVar("T")

MOST_PLACES = 1_000_000
"""In one batch of a table."""
COLUMNS = {
    "user": pa.string(),
    "rank": pa.int32(),
    "item": pa.string(),
    "title": pa.string(),
    "score": pa.float32(),
    "basis": pa.string(),
}


def batches(requests: Iterable[T], n_items: int, k: int = 1) -> Iterator[list[T]]:
    """Each is enough to keep every thread busy."""
    remaining = iter(requests)
    size = min(MOST_THREADS * ranking.batch_size(n_items), max(1, MOST_PLACES // k))
    while batch := list(islice(remaining, size)):
        yield batch


def spread(choose: Callable[[list[T]], Lists], batch: list[T], n_items: int) -> Lists:
    return Lists.stacked(in_threads(choose, (batch[span] for span in ranking.user_batches(len(batch), n_items))))


def chosen_for(retrieve: Retrieve, wanted: Wanted, profiles: Sequence[Profile]) -> Lists:
    users = as_users(profiles, len(wanted.rules.editions.works))
    return _page(retrieve, wanted, users, stacked([profile.past for profile in profiles]))


def list_tables(
    users: Sequence[str], wanted: Wanted, histories: Histories, ranker: Ranker, attributes: Attributes
) -> pa.RecordBatchReader:
    """A chosen attribute that is named as one of `COLUMNS` gets the prefix `item_`."""
    extra = {
        f"item_{name}" if name in COLUMNS else name: attributes.column(name)
        for name in wanted.options.attributes
        if name not in ("item", "title")
    }
    schema = pa.schema(COLUMNS | {name: column.type for name, column in extra.items()})
    n_items, has_posted = len(ranker.trend), set(histories.posted.users() if histories.posted else ())
    width = max(0, min(wanted.k, n_items - wanted.options.offset))

    def stored_lists(numbers: Array) -> tuple[Lists, Array]:
        """With flags for the users whom the model cannot read. Their lists are left empty."""
        users, past = histories.stored(numbers)
        lists, is_cold = Lists.empty(len(users), width), ranker.is_cold(users)
        if len(warm := np.flatnonzero(~is_cold)):
            lists.put(warm, _page(ranker.retrieve, wanted, users[warm], past.take(warm) if is_cold.any() else past))
        return lists, is_cold

    def rows(batch: list[str]) -> pa.RecordBatch:
        numbers, lists = histories.bundle.users.numbers(batch), Lists.empty(len(batch), width)
        is_plain = (numbers != UNKNOWN) & [user not in has_posted for user in batch]
        plain = np.flatnonzero(is_plain)
        groups = [plain[span] for span in ranking.user_batches(len(plain), n_items)]
        for group, (found, is_cold) in zip(groups, in_threads(stored_lists, (numbers[g] for g in groups)), strict=True):
            lists.put(group, found)
            is_plain[group] = ~is_cold
        bases, others = np.full(len(batch), "history", object), np.flatnonzero(~is_plain)
        if profiles := [histories.profile(batch[place]) for place in others]:
            bases[others] = [profile.basis for profile in profiles]
            lists.put(others, spread(partial(chosen_for, ranker.retrieve, wanted), profiles, n_items))
        items, scores = lists
        owners, places = np.nonzero(items != NO_ITEM)
        about = [attributes.column("item"), attributes.column("title"), *extra.values()]
        ids, titles, *more = (column.take(items[owners, places]) for column in about)
        who, why = (pa.array(column, pa.string()).take(owners) for column in (batch, bases))
        ranks = places + wanted.options.offset + 1
        return pa.record_batch([who, ranks, ids, titles, scores[owners, places], why, *more], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, map(rows, batches(users, n_items, min(wanted.k, n_items))))


def _page(retrieve: Retrieve, wanted: Wanted, users: Users, past: Interactions) -> Lists:
    offset = wanted.options.offset
    return Lists(
        *(column[:, offset:] for column in choose_lists(retrieve, users, past, offset + wanted.k, wanted.rules))
    )
