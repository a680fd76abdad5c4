"""The loops that keep each row's best items in a heap, whose root is the worst. The lower number wins a tie.

A sparse matrix is given as (indptr, indices, data). Indices are cast to unsigned, which need no check for wrapping.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

compiled = compiler(error_model="numpy", nogil=True)

Sparse = tuple[Array, Array, Array]
BISECTIONS = 12


@compiled
def _keep(items: Array, values: Array, size: int, item: np.int64, value: np.float32) -> None:
    """Put `item` in place of the worst in a heap of `size`."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            left, right = values[child], values[child + 1]
            child += (right < left) | ((right == left) & (items[child + 1] > items[child]))
        if _beats(items[child], values[child], item, value):
            break
        items[place], values[place] = items[child], values[child]
        place = child
    items[place], values[place] = item, value


@compiled
def _beats(item: np.int64, value: np.float32, other: np.int64, theirs: np.float32) -> bool:
    return bool(value > theirs or (value == theirs and item < other))


@compiled
def _sort(items: Array, values: Array) -> None:
    """From a heap to a list, best first."""
    for last in range(len(items) - 1, 0, -1):
        item, value = items[last], values[last]
        items[last], values[last] = items[0], values[0]
        _keep(items, values, last, item, value)


@compiled
def _floor(values: Array, k: int) -> np.float32:
    """A number that `k` of the values reach, and seldom many more. Counting compiles to vector instructions."""
    low, high, floor = np.float32(np.inf), np.float32(-np.inf), np.float32(-np.inf)
    for value in values[:: max(1, len(values) // (2 * k))]:
        low, high = min(low, value if value > -np.inf else low), max(high, value)
    middle = low
    for _ in range(BISECTIONS):
        count = np.int32(0)
        for place in range(len(values)):
            count = np.int32(count + (values[place] >= middle))
        if count < k:
            high = middle
        else:
            floor = low = middle
            if count <= k + k // 8:
                break
        middle = np.float32(0.5) * (low + high)
    return floor


@compiled
def _room_for_maxima(n_columns: int, k: int) -> Array:
    return np.empty(min(n_columns, 32 * int(np.sqrt(n_columns * k) / 24 + 1)), np.float32)


@compiled
def _group_floor(values: Array, k: int, maxima: Array) -> np.float32:
    """`_floor` of the `maxima`, which it fills in: group `g` has every `len(maxima)`th value from `g` on."""
    maxima[:] = -np.inf
    for start in range(0, len(values), len(maxima)):
        part = values[start : start + len(maxima)]
        for place in range(len(part)):
            maxima[place] = part[place] if part[place] > maxima[place] else maxima[place]
    return _floor(maxima, k)


@compiled
def select_of_rows(scores: Array, items: Array) -> None:
    """Fill `items` [rows, k], which start as padding, with each row's best columns in rising order."""
    n_columns, k = scores.shape[1], items.shape[1]
    maxima, found = _room_for_maxima(n_columns, k), np.empty(n_columns + 1, np.uint32)
    for row in range(len(scores)):
        own, n_found = scores[row], np.uint64(0)
        floor = max(_group_floor(own, k, maxima), np.finfo(np.float32).min)
        for item in range(n_columns):
            found[n_found] = item
            n_found += np.uint64(own[item] >= floor)
        values = own[found[:n_found]]
        least = np.partition(values, len(values) - k)[len(values) - k] if len(values) > k else np.float32(-np.inf)
        filled, open_to_ties = 0, k - np.count_nonzero(values > least)
        for place in range(len(values)):
            is_tie = values[place] == least and open_to_ties > 0
            if values[place] > least or is_tie:
                items[row, filled] = found[place]
                filled, open_to_ties = filled + 1, open_to_ties - is_tie


@compiled
def keep_best_of_rows(scores: Array, items: Array, values: Array) -> None:
    """Fill the lists [rows, k] from dense rows. Only the groups of columns with the best maxima are read twice."""
    n_columns, k = scores.shape[1], items.shape[1]
    maxima = _room_for_maxima(n_columns, k)
    for row in range(len(scores)):
        own, best, kept, step = scores[row], items[row], values[row], len(maxima)
        floor = _group_floor(own, k, maxima)
        for group in range(step):
            if maxima[group] >= max(floor, kept[0]):
                for item in range(np.uint64(group), np.uint64(n_columns), np.uint64(step)):
                    if own[item] >= floor and _beats(np.int64(item), own[item], best[0], kept[0]):
                        _keep(best, kept, k, np.int64(item), own[item])
        _sort(best, kept)


@compiled
def keep_best_of_sum(
    left: Sparse,
    right: Sparse,
    prior: Array,
    order: Array,
    barred: tuple[Array, Array],
    flags: Array,
    zeros: Array,
    items: Array,
    values: Array,
) -> None:
    """Fill the lists [rows, k] from `left @ right + prior`. `order` sorts the prior, and empty `flags` allow all.

    `zeros` has two for each item, and is left so.
    """
    (starts, sources, shares), (source_starts, targets, weights), k = left, right, items.shape[1]
    sums, is_met = zeros[: len(prior)], zeros[len(prior) :]
    met, open_order, n_open, n_tried = np.empty(len(prior) + 1, np.uint32), np.empty(len(prior), np.uint32), 0, 0
    for row in range(len(items)):
        best, scores, n_met = items[row], values[row], 0
        shut = barred[1][barred[0][row] : barred[0][row + 1]]
        for item in shut:
            is_met[item] = 1
        for a in range(starts[row], starts[row + 1]):
            share = shares[a]
            for b in range(np.uint64(source_starts[sources[a]]), np.uint64(source_starts[sources[a] + 1])):
                item = np.uint32(targets[b])
                met[np.uint64(n_met)] = item
                n_met += is_met[item] == 0
                sums[item] += share * weights[b]
                is_met[item] = 1
        for item in met[:n_met]:
            value = sums[item] + prior[item]
            if value >= scores[0] and _beats(item, value, best[0], scores[0]) and (not len(flags) or flags[item]):
                _keep(best, scores, k, np.int64(item), value)
        for place in range(len(prior)):
            while place == n_open and n_tried < len(prior):  # The filter is applied once, and only as far as is needed.
                open_order[n_open] = order[n_tried]
                n_open += not len(flags) or flags[order[n_tried]]
                n_tried += 1
            if place == n_open or not _beats(open_order[place], prior[open_order[place]], best[0], scores[0]):
                break
            if not is_met[open_order[place]]:
                _keep(best, scores, k, np.int64(open_order[place]), prior[open_order[place]])
        _sort(best, scores)
        for item in met[:n_met]:
            sums[item] = is_met[item] = 0
        for item in shut:
            sums[item] = is_met[item] = 0


@compiled
def keep_most_corated(
    by_item: Sparse, by_user: Sparse, shrinkage: float, first: int, items: Array, values: Array
) -> None:
    """Fill the lists [rows, k] of the items from `first` on with shrunk inner products of rating vectors."""
    (item_starts, raters, own), (user_starts, rated, theirs) = by_item, by_user
    sums = np.zeros((len(item_starts) - 1, 2), np.float32)  # inner product and co-raters, in one cache line
    met = np.empty(len(item_starts), np.int32)
    for row in range(len(items)):
        item, n_met, best, scores = first + row, 0, items[row], values[row]
        for a in range(item_starts[item], item_starts[item + 1]):
            rating = own[a]
            for b in range(np.uint64(user_starts[raters[a]]), np.uint64(user_starts[raters[a] + 1])):
                other = np.uint32(rated[b])
                met[np.uint64(n_met)] = other
                n_met += sums[other, 1] == 0
                sums[other, 0] += rating * theirs[b]
                sums[other, 1] += np.float32(1)
        for candidate in met[:n_met]:
            value = np.float32(sums[candidate, 0] * sums[candidate, 1] / (sums[candidate, 1] + shrinkage))
            sums[candidate, 0] = sums[candidate, 1] = 0
            if candidate != item and _beats(candidate, value, best[0], scores[0]):
                _keep(best, scores, len(best), np.int64(candidate), value)
        _sort(best, scores)
