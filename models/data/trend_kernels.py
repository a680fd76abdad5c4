"""The loops behind `Fading`. `rate` is the halvings per unit of time."""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

compiled = compiler(error_model="numpy", nogil=True)


@compiled
def levels_after(items: Array, times: Array, n_items: int, rate: float) -> Array:
    """[likes]: the count of each like's item just after it."""
    levels, latest = np.empty(len(items), np.float32), np.zeros((n_items, 2))
    for like, item in enumerate(items):
        age = times[like] - times[0] - latest[item, 1]
        levels[like] = latest[item, 0] = latest[item, 0] * np.exp2(-rate * age) + 1
        latest[item, 1] += age
    return levels


@compiled
def count_earlier(starts: Array, likes: Array, items: Array, limits: Array) -> Array:
    """For each item, how many of its `likes[starts[item]:starts[item + 1]]`, which ascend, lie under its limit."""
    counts = np.empty(len(items), np.int64)
    for place, item in enumerate(items):
        counts[place] = np.searchsorted(likes[starts[item] : starts[item + 1]], limits[place])
    return counts
