"""Choosing one positive number, such as a penalty, in few trials."""

from collections.abc import Callable
from functools import cache

STEP = 2.0
MOST_STEPS = 10


def climb(score: Callable[[float], float], start: float) -> float:
    """Multiply or divide `start` by 4 while `score` rises. A parabola through the last three then places the peak."""
    score_at = cache(lambda power: score(start * STEP**power))
    best = 0
    for stride in (2, -2):
        while abs(best + stride) <= MOST_STEPS and score_at(best + stride) > score_at(best):
            best += stride
    if abs(best) < MOST_STEPS:
        fall_before, fall_after = (score_at(best) - score_at(best + stride) for stride in (-2, 2))
        if fall_before + fall_after > 0:
            return start * STEP ** (best + round(2 * (fall_before - fall_after) / (fall_before + fall_after)) / 2)
    return start * STEP**best
