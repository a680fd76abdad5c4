"""The loops behind fusion's signals. A matrix is its (indptr, indices, data).

`masses` has a zero for each feature, and is left so. Indices are unsigned, which spares a check for wrapping.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

compiled = compiler(error_model="numpy", nogil=True)
reordering = compiler(error_model="numpy", nogil=True, fastmath={"reassoc", "contract"})
inlined = compiler(error_model="numpy", inline="always")

Matrix = tuple[Array, Array, Array]
ENTRIES_PER_LINE = 16


@inlined
def _entries(matrix: Matrix, row: int) -> range:
    return range(np.uint64(matrix[0][np.uint64(row)]), np.uint64(matrix[0][np.uint64(row + 1)]))


@compiled
def _load(matrix: Matrix, rows: Array, sums: Array) -> None:
    """Bring the rows into the cache. These reads overlap, where a product would wait for each row in turn."""
    total = np.float32(0)
    for row in rows:
        for entry in range(np.uint64(matrix[0][row]), np.uint64(matrix[0][row + 1]), np.uint64(ENTRIES_PER_LINE)):
            total += matrix[2][entry] + np.float32(matrix[1][entry])
    sums[0] += np.float32(0) * total  # Or the compiler would drop the reads.


@compiled
def _add_product(history: Matrix, row: int, matrix: Matrix, sums: Array) -> None:
    _load(matrix, history[1][history[0][row] : history[0][row + 1]], sums)
    for a in _entries(history, row):
        weight = history[2][a]
        for b in _entries(matrix, history[1][a]):
            sums[np.uint32(matrix[1][b])] += weight * matrix[2][b]


@compiled
def _add_squashed(sums: Array, scale: np.float32, weight: np.float32, scores: Array) -> None:
    """Add weight * asinh(scale * sums), to 0.005 * weight. A float's bits are nearly its logarithm, and vectorise."""
    for item in range(len(sums)):
        x = sums[item] * scale
        bits = np.float32(abs(x) + np.sqrt(x * x + np.float32(1))).view(np.int32)
        fraction = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2**-23)
        log2 = np.float32(np.int32(bits - 0x3F800000)) * np.float32(2**-23)
        log2 += np.float32(0.346) * fraction * (np.float32(1) - fraction)
        scores[item] += weight * np.float32(0.693147) * np.copysign(log2, x)


@compiled
def add_weighted(
    history: Matrix, weights: Matrix, scale: np.float32, weight: np.float32, whole: Array, scores: Array
) -> None:
    """Fill `whole` with `history @ weights`, and add it squashed to `scores` while each row is in the cache."""
    for row in range(len(scores)):
        whole[row] = 0
        _add_product(history, row, weights, whole[row])
        _add_squashed(whole[row], scale, weight, scores[row])


@compiled
def add_walked(
    history: Matrix,
    leaving: Matrix,
    by_feature: Matrix,
    least: np.float32,
    scale: np.float32,
    weight: np.float32,
    masses: Array,
    scores: Array,
) -> None:
    """Add the walk squashed. A feature that brings its items under `least` each is spread over all items instead."""
    sums, (starts, holders, _) = np.empty(scores.shape[1], np.float32), by_feature
    followed, shares = np.empty((len(masses) + 1, 2), np.uint32), np.empty(len(masses) + 1, np.float32)
    for row in range(len(scores)):
        n_followed, rest = np.uint64(0), np.float32(0)
        _add_product(history, row, leaving, masses)
        for a in _entries(history, row):
            for b in _entries(leaving, history[1][a]):
                feature = np.uint64(leaving[1][b])
                mass, start, stop = masses[feature], starts[feature], starts[feature + np.uint64(1)]
                shares[n_followed] = share = mass / np.float32(stop - start)
                followed[n_followed, 0], followed[n_followed, 1], masses[feature] = start, stop, 0
                n_followed += np.uint64(share > least)
                rest += mass * np.float32(share <= least)
        sums[:] = rest / np.float32(len(sums))
        for place in range(n_followed):
            share = shares[place]
            for b in range(np.uint64(followed[place, 0]), np.uint64(followed[place, 1])):
                sums[np.uint32(holders[b])] += share
        _add_squashed(sums, scale, weight, scores[row])


@compiled
def walked_at(history: Matrix, leaving: Matrix, arriving: Matrix, items: Array, masses: Array, result: Array) -> None:
    for row in range(len(result)):
        _add_product(history, row, leaving, masses)
        _load(arriving, items[row], masses)
        for place, item in enumerate(items[row]):
            total = np.float32(0)
            for b in _entries(arriving, item):
                total += masses[np.uint32(arriving[1][b])] * arriving[2][b]
            result[row, place] = total
        for a in _entries(history, row):
            for b in _entries(leaving, history[1][a]):
                masses[np.uint32(leaving[1][b])] = 0


@reordering
def read_vectors(vectors: Array, items: Array, profiles: Array, starts: Array, sizes: Array, result: Array) -> None:
    """Fill `result` [rows, places, len(starts)] with inner products over pieces of the items' vectors.

    A row of `profiles` has its pieces end to end.
    """
    for row in range(len(items)):
        for place, item in enumerate(items[row]):
            vector, profile, offset = vectors[item], profiles[row], np.uint64(0)
            for piece in range(len(starts)):
                total, start = np.float32(0), np.uint64(starts[piece])
                for column in range(np.uint64(sizes[piece])):
                    total += vector[start + column] * profile[offset + column]
                result[row, place, piece] = total
                offset += np.uint64(sizes[piece])
