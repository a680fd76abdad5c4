"""Covering the items with groups that occur together, each among the other items that occur most with it."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.numerics.products import dense_product
from kgrec.models.numerics.topk import best_items

GROWTH = (16, 4, 1)
"""A group grows from one item by these fractions of its size, so that it follows all its members."""
SHRINKAGE = 5


def neighbourhoods(by_row: csr_array, by_item: csr_array, size: int, reach: int) -> Iterator[tuple[Array, Array]]:
    """Groups of up to `size` items, and for each up to `reach` items around it. Each used item is in one group."""
    row_sizes, counts = np.diff(by_row.indptr), np.diff(by_item.indptr)

    def walk(items: Array) -> Array:
        """[n_items]: the visits of a walk from `items` through their rows."""
        rows, visits = np.unique(by_item[items].indices, return_counts=True)
        steps = csr_array((visits / row_sizes[rows], rows, [0, len(rows)]), shape=(1, len(row_sizes)))
        return dense_product(steps, by_row)[0]

    def best(scores: Array, k: int) -> Array:
        found = np.flatnonzero(scores)
        return found[best_items(scores[None, found], k)[0]] if len(found) else found

    is_free, by_count = counts > 0, np.argsort(-counts, kind="stable")
    while is_free.any():
        waiting = by_count[is_free[by_count]]
        group = waiting[:1]
        for fraction in GROWTH:
            # Islands fill up with the next items in line, so that they share a group.
            closeness = walk(group) / (counts + SHRINKAGE) * is_free
            closeness[waiting[:size]] += np.finfo(np.float32).tiny
            closeness[group] = np.finfo(np.float32).max
            group = best(closeness, max(1, size // fraction))
        is_free[group] = False
        closeness = walk(group) / np.sqrt(counts + SHRINKAGE)
        closeness[group] = 0
        yield group, best(closeness, reach)
