"""Each row's largest values, in two passes over rows that are far longer than the result."""

import numpy as np

from kgrec.models.arrays import Array

NO_ITEM = -1
GROUPS_PER_PLACE = 8
SORTED_WHOLE = 1000
FEW_SCORES = 200_000
"""So many are ranked in far less time than numba takes to load, so a single request does without it."""


def contenders(scores: Array, k: int) -> tuple[Array, Array]:
    """[rows, over k] columns in rising order, and their values: all that lie over a floor of each row's own.

    Padding, of which every row has some, is `NO_ITEM` at the floor. The floor is the (k + 1)th best among the maxima
    of groups of columns, so it is at or under the (k + 1)th best value, and seldom far under.
    """
    n_rows, n_columns = scores.shape
    floor = np.full((n_rows, 1), -np.inf, scores.dtype)
    if k < n_columns:
        depth = max(1, n_columns // (GROUPS_PER_PLACE * (k + 1)))
        maxima = scores[:, : n_columns // depth * depth].reshape(n_rows, depth, n_columns // depth).max(1)
        np.negative(maxima, out=maxima).partition(k, axis=1)  # numpy is ten times slower if most tie for the least.
        floor = -maxima[:, [k]]
    rows, found = np.divmod(np.flatnonzero(scores > floor), n_columns)
    counts = np.bincount(rows, minlength=n_rows)
    filled = np.arange(counts.max(initial=k) + 1) < counts[:, None]
    columns, values = np.full(filled.shape, NO_ITEM), np.repeat(floor, filled.shape[1], 1)
    columns[filled], values[filled] = found, scores[rows, found]
    return columns, values


def best_items(scores: Array, k: int) -> Array:
    """[batch, min(k, n_items)] items, best first and the lower number on a tie. -inf gives `NO_ITEM`."""
    return best_with_scores(scores, k)[0]


def select_items(scores: Array, k: int) -> Array:
    """`best_items` of float32 scores in rising order of number, padding last. For hundreds it takes half the time."""
    from kgrec.models.numerics.topk_kernels import select_of_rows

    items = np.full((len(scores), min(k, scores.shape[1])), NO_ITEM, np.int32)
    if items.size:
        select_of_rows(np.ascontiguousarray(scores), items)
    return items


def best_with_scores(scores: Array, k: int) -> tuple[Array, Array]:
    """`best_items`, and their scores: -inf for padding."""
    k = min(k, scores.shape[1])
    if scores.size > FEW_SCORES and scores.dtype == np.float32 and k:
        from kgrec.models.numerics.topk_kernels import keep_best_of_rows

        lists = empty_lists(len(scores), k)
        keep_best_of_rows(np.ascontiguousarray(scores), *lists)
        return lists
    if scores.size <= SORTED_WHOLE:
        items = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        values = scores[np.arange(len(scores))[:, None], items]
        return np.where(values > -np.inf, items, NO_ITEM), values
    columns, values = contenders(scores, k)
    order = np.arange(len(scores))[:, None], np.argsort(-values, axis=1, kind="stable")[:, :k]
    items, floors = columns[order], values[:, -1]
    open_places = np.count_nonzero(items == NO_ITEM, axis=1)
    for row in np.flatnonzero((open_places > 0) & (floors > -np.inf)):
        items[row, -open_places[row] :] = np.flatnonzero(scores[row] == floors[row])[: open_places[row]]
    return items, values[order]


def empty_lists(n_lists: int, places: int) -> tuple[Array, Array]:
    return np.full((n_lists, places), NO_ITEM), np.full((n_lists, places), -np.inf, np.float32)
