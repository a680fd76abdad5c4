"""Limits on how many of a list's items may belong to one group, such as a brand."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.numerics.topk import NO_ITEM

STRETCH = 128
"""After this many candidates, those of full groups are struck out all at once."""


@dataclass(frozen=True, eq=False)
class Caps:
    groups: csr_array
    """[n_items, n_groups] ones. An item may be in several groups, or in none."""
    most: Array
    """[n_groups]"""

    def fitting(self, items: Array, k: int, works: Array) -> Array:
        """Flags of the first `k` of `items` that each find room in all their groups, and are no second edition."""
        # Indexing a memory view is several times quicker than indexing its array.
        starts, groups, most, work_of = (
            each.data for each in (self.groups.indptr, self.groups.indices, self.most, works)
        )
        counts, full, taken = Counter[int](), set[int](), dict[int, int]()
        waiting = np.flatnonzero(items != NO_ITEM)
        while len(waiting) and len(taken) < k:
            for place, item in zip(waiting[:STRETCH].tolist(), items[waiting[:STRETCH]].tolist(), strict=True):
                own = groups[starts[item] : starts[item + 1]]
                if work_of[item] not in taken and full.isdisjoint(own):
                    taken[work_of[item]] = place
                    for group in own:
                        counts[group] += 1
                        if counts[group] == most[group]:
                            full.add(group)
                    if len(taken) == k:
                        break
            else:
                is_full = np.bincount(np.fromiter(full, np.int64), minlength=len(self.most))
                waiting = waiting[STRETCH:][(self.groups @ is_full)[items[waiting[STRETCH:]]] == 0]
        return np.bincount(np.fromiter(taken.values(), np.int64), minlength=len(items)) > 0

    def shut_out(self, listed: Array) -> Array:
        """[n_items] flags: the other items for which a list that holds `listed` has no room."""
        is_full = np.bincount(self.groups[listed].indices, minlength=len(self.most)) >= self.most
        flags = self.groups @ is_full.astype(np.int64) > 0
        flags[listed] = False
        return flags
