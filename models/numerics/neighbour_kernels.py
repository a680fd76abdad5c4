"""The loop behind `rating_neighbours`. Memory is one row of similarities, never the whole matrix.

It keeps a heap, since `topk` reads dense rows, whose cost would grow with the square of the catalogue.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

compiled = compiler(error_model="numpy", nogil=True)


@compiled
def _keep(items: Array, values: Array, item: np.int32, value: np.float32) -> None:
    """Put `item` in place of the worst in a heap. Among equal values, the higher item number is worse."""
    place = 0
    while 2 * place + 1 < len(items):
        child = 2 * place + 1
        if child + 1 < len(items) and (values[child + 1], -items[child + 1]) < (values[child], -items[child]):
            child += 1
        if (value, -item) < (values[child], -items[child]):
            break
        items[place], values[place] = items[child], values[child]
        place = child
    items[place], values[place] = item, value


@compiled
def keep_most_corated(
    by_item: tuple[Array, Array, Array],
    by_user: tuple[Array, Array, Array],
    shrinkage: float,
    first: int,
    items: Array,
    values: Array,
) -> None:
    """Fill the heaps [rows, k] of the items from `first` on with shrunk inner products of rating vectors.

    `by_item` and `by_user` are (indptr, indices, data) of the ratings in both orders.
    """
    (item_starts, raters, own), (user_starts, rated, theirs) = by_item, by_user
    sums = np.zeros((len(item_starts) - 1, 2), np.float32)  # inner product and co-raters, in one cache line
    met = np.empty(len(item_starts), np.int32)
    for row in range(len(items)):
        item, n_met = first + row, 0
        for a in range(item_starts[item], item_starts[item + 1]):
            rating = own[a]
            for b in range(np.uint64(user_starts[raters[a]]), np.uint64(user_starts[raters[a] + 1])):
                other = np.uint32(rated[b])  # unsigned indices need no check for wrapping
                met[np.uint64(n_met)] = other
                n_met += sums[other, 1] == 0
                sums[other, 0] += rating * theirs[b]
                sums[other, 1] += np.float32(1)
        for candidate in met[:n_met]:
            value = np.float32(sums[candidate, 0] * sums[candidate, 1] / (sums[candidate, 1] + shrinkage))
            sums[candidate, 0] = sums[candidate, 1] = 0
            if candidate != item and (value, -candidate) > (values[row, 0], -items[row, 0]):
                _keep(items[row], values[row], candidate, value)
