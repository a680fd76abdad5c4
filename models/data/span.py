"""When a log starts and ends, in a way that a few stray rows cannot move."""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data.interactions import DAY

STRAYS = 100
"""So many rows at each end may be strays. In a long log a thousandth may, and in a short one only a twentieth."""
REACH = 7 * DAY
"""They are strays only if they lie further than this from the rest, so a quiet weekend makes none."""


def time_span(times: Array) -> tuple[int, int]:
    """The first and last of some times, but for strays: a mistyped date, or events posted beside an old file."""
    times = np.sort(times)
    return int(times[-without_late_strays(-times[::-1]).size]), int(without_late_strays(times)[-1])


def without_late_strays(times: Array) -> Array:
    """`times` ascend. Later times added to them never shorten the result."""
    return times[: usual_sizes(times, np.array(len(times)))]


def usual_sizes(times: Array, sizes: Array) -> Array:
    """For each size, the length of `without_late_strays(times[:size])`."""
    if not len(times):
        return sizes
    most = np.minimum(sizes // 20, np.maximum(STRAYS, sizes // 1000))
    return np.minimum(sizes, np.searchsorted(times, times[sizes - 1 - most] + REACH, "right"))
