"""Adam's step on scattered rows, and the weights of shared negatives, compiled for the CPU.

Import this module where it is used: numba takes a while to load, and scoring never needs it.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

compiled = compiler(error_model="numpy", nogil=True)

ROWS_PER_BLOCK = 128
NUMBERS_PER_CACHE_LINE = 16
CACHED_BYTES = 4_000_000
STEPS_PER_SEARCH = 16


@compiled
def adam_rows(
    values: Array, means: Array, squares: Array, rows: Array, gradients: Array, decays: Array, constants: Array
) -> float:
    """One Adam step on distinct `rows`, in place. The result means nothing: it keeps the early reads in the code."""
    mean_rate, square_rate, step_size, epsilon = constants
    read = values.dtype.type(0)
    for start in range(0, len(rows), ROWS_PER_BLOCK):
        places = range(np.uint64(start), np.uint64(min(start + ROWS_PER_BLOCK, len(rows))))
        # In a large table, reading a block's rows first lets their cache misses overlap.
        for line in range(0, values.shape[1] * (values.nbytes > CACHED_BYTES), NUMBERS_PER_CACHE_LINE):
            for place in places:
                row, column = np.uint64(rows[place]), np.uint64(line)
                read += values[row, column] + means[row, column] + squares[row, column]
        for place in places:
            row, decay = np.uint64(rows[place]), decays[place]
            for k in range(values.shape[1]):
                slope = gradients[place, k] + decay * values[row, k]
                mean = means[row, k] + mean_rate * (slope - means[row, k])
                square = squares[row, k] + square_rate * (slope * slope - squares[row, k])
                means[row, k], squares[row, k] = mean, square
                values[row, k] -= step_size * mean / (np.sqrt(square) + epsilon)
    return float(read)


@compiled
def unless_liked(starts: Array, liked: Array, users: Array, items: Array, weights: Array, columns: Array) -> Array:
    """[users, items]: each distinct item's weight, or 0 where the user likes it.

    `starts` and `liked` are a matrix's sorted rows. `columns` [n_items] is scratch space that holds -1.
    """
    result = np.empty((len(users), len(items)), weights.dtype)
    for column in range(len(items)):
        columns[items[column]] = column
    for row in range(len(users)):
        history = liked[starts[users[row]] : starts[users[row] + 1]]
        for column in range(len(items)):
            result[row, column] = weights[column]
        if len(history) < STEPS_PER_SEARCH * len(items):
            for entry in range(len(history)):
                found = columns[np.uint32(history[entry])]
                if found >= 0:
                    result[row, found] = 0
        else:
            for column in range(len(items)):
                if history[min(np.searchsorted(history, items[column]), len(history) - 1)] == items[column]:
                    result[row, column] = 0
    for column in range(len(items)):
        columns[items[column]] = -1
    return result
