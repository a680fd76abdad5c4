"""On a large catalogue, fusion scores only the items that one of its signals puts forward."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, spans
from kgrec.models.data import Allowed, Users
from kgrec.models.fusion.spreads import Spread
from kgrec.models.numerics.index import LARGE_CATALOGUE, VectorIndex
from kgrec.models.numerics.products import strongest_entries
from kgrec.models.numerics.topk import NO_ITEM

BY_INDEX, BY_SPREAD, BY_HISTORY = 200, 100, 200
ITEMS_PER_PASS = 8192
FEW_ALLOWED = 2000
"""A filter that allows no more items than this has them all scored."""


def nominees(
    allowed: Allowed,
    k: int,
    index: VectorIndex,
    queries: Array,
    spreads: Iterable[Spread],
    history: csr_array,
    others: Sequence[Array] = (),
) -> Array:
    """[batch, at least k] distinct allowed items, with padding before them.

    `history` [batch, n_items] weighs each user's own items, for lists that may hold them. `others` are more candidates.
    """
    flags, n_lists, k = allowed.items, len(queries), min(k, history.shape[1])
    if flags is not None and np.count_nonzero(flags) <= FEW_ALLOWED:
        found = [np.tile(np.flatnonzero(flags), (n_lists, 1))]
    else:
        found = [
            allowed.best_products(index, queries, max(k, BY_INDEX)).items,
            strongest_entries(history, BY_HISTORY, flags)[0],
            *(each.source.nominees(each.history, max(k // 2, BY_SPREAD), flags) for each in spreads),
            *others,
        ]
    items = np.sort(np.hstack([np.full((n_lists, k), NO_ITEM), *found], dtype=np.int32))
    items[~allowed.permits(items) | (np.diff(items, prepend=NO_ITEM) == 0)] = NO_ITEM
    return np.sort(items)[:, -max(k, np.count_nonzero(items != NO_ITEM, axis=1).max(initial=0)) :]


def for_every_item(score: Callable[[Users, Array], Array], users: Users) -> Array:
    """[batch, n_items] from `score`, which is as `Model.score_candidates`, in bounded memory."""
    pieces = (np.arange(users.n_items)[span] for span in spans(users.n_items, ITEMS_PER_PASS))
    return np.hstack([score(users, np.tile(items, (len(users), 1))) for items in pieces])


def affordable_rank(rank: int, n_items: int) -> int:
    """On a large catalogue, vectors get shorter so that their tables stay in memory, down to a quarter of `rank`."""
    return max(4, int(rank * np.clip(LARGE_CATALOGUE / n_items, 1 / 4, 1)))


class Draws:
    """Random items, half of them by popularity, each with the number of items that it stands for."""

    def __init__(self, counts: Array) -> None:
        self.chances = (counts / max(counts.sum(), 1e-9) + 1 / len(counts)) / 2
        self.totals = np.cumsum(self.chances, dtype=np.float64)

    def of(self, shape: tuple[int, int], random: np.random.Generator) -> tuple[Array, Array]:
        items = np.searchsorted(self.totals[:-1], random.random(shape) * self.totals[-1])
        return items, self.totals[-1] / (self.chances[items] * shape[1])
