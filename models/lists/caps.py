"""Limits on how many of a list's items may belong to one group, such as a brand."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows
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
                waiting = waiting[STRETCH:]
                theirs = self.groups[items[waiting]]
                waiting = np.delete(waiting, entry_rows(theirs)[np.isin(theirs.indices, list(full))])
        return np.bincount(np.fromiter(taken.values(), np.int64), minlength=len(items)) > 0

    def shut_out(self, listed: Array) -> csr_array:
        """[1, n_items]: `listed`, and the items for which a list that holds them has no room."""
        groups, counts = np.unique(self.groups[listed].indices, return_counts=True)
        flags = np.zeros(self.groups.shape[0], bool)
        flags[self._members[groups[counts >= self.most[groups]]].indices] = True
        flags[listed] = True
        items = np.flatnonzero(flags).astype(np.int32)
        return csr_array((np.ones(len(items), np.float32), items, np.array([0, len(items)], np.int32)), (1, len(flags)))

    @cached_property
    def _members(self) -> csr_array:
        return self.groups.T.tocsr()
