"""How often a history holds each candidate so far, compiled for the CPU.

Import this module where it is used: numba takes a while to load, and scoring never needs it.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

compiled = compiler(nogil=True)


@compiled
def look_up_counts(
    items: Array, spans: Array, targets: Array, negatives: Array, n_items: int, values: Array
) -> tuple[Array, Array]:
    """`values[count]` of `targets` [n, k] and of the distinct `negatives`, after each of the windows' n events.

    `spans` [windows, 3] are places in `items`: where counting starts, and where the window starts and ends. A count
    past the end of `values` takes the last.
    """
    of_targets, of_negatives = np.empty(targets.shape, np.float32), np.empty((len(targets), len(negatives)), np.float32)
    counts, columns = np.zeros(n_items, np.int32), np.full(n_items, -1, np.int32)
    for column, item in enumerate(negatives):
        columns[item] = column
    current, row, most = np.empty(len(negatives), np.float32), 0, len(values) - 1
    for first, start, end in spans:
        current[:] = values[0]
        for place in range(first, end):
            item = items[place]
            counts[item] += 1
            if columns[item] >= 0:
                current[columns[item]] = values[min(counts[item], most)]
            if place >= start:
                for column in range(len(current)):
                    of_negatives[row, column] = current[column]
                for column in range(targets.shape[1]):
                    of_targets[row, column] = values[min(counts[targets[row, column]], most)]
                row += 1
        for place in range(first, end):
            counts[items[place]] = 0
    return of_targets, of_negatives
