"""Picking a list from one user's scores, with one edition of each work."""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.topk import NO_ITEM, best_items


class Selector:
    """A work is a set of items that link to the same entities, numbered by its first item."""

    def __init__(self, editions: Array) -> None:
        self.works = editions
        self.shared = np.flatnonzero(np.bincount(editions)[editions] > 1)
        self.shared_works = editions[self.shared]

    def with_editions(self, items: Array) -> Array:
        """The items and all their other editions."""
        if not len(self.shared):
            return items
        is_named = np.zeros(len(self.works), bool)
        is_named[self.works[items]] = True
        return np.concatenate([items, self.shared[is_named[self.shared_works]]])

    def best(self, scores: Array, k: int, barred: Array, only: Array | None = None) -> Array:
        """Up to `k` items, best first: of `only` if given, and no edition of anything in `barred`."""
        allowed = scores.copy()
        allowed[self.with_editions(barred)] = -np.inf
        candidates = np.arange(len(scores)) if only is None else np.unique(only)
        if only is not None:
            allowed = allowed[candidates]
        width = k
        while len(candidates):
            places = best_items(allowed[None], width)[0]
            items = candidates[places[places != NO_ITEM]]
            firsts = np.sort(np.unique(self.works[items], return_index=True)[1])
            if len(firsts) >= k or len(items) < width:
                return items[firsts[:k]]
            width *= 4
        return candidates
