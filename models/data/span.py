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
    if not (size := len(times)):
        return times
    most = min(size // 20, max(STRAYS, size // 1000))
    fence = times[-1 - most] + REACH
    return times if times[-1] <= fence else times[: np.searchsorted(times, fence, "right")]
