"""Choosing one positive number, such as a penalty, in few trials."""

from collections.abc import Callable
from functools import cache

STEP = 2.0
MOST_STEPS = 10


def climb(score: Callable[[float], float], start: float) -> float:
    """Multiply or divide `start` by 4 while `score` rises, then by 2."""
    score_at = cache(lambda power: score(start * STEP**power))
    best = 0
    for stride in (2, -2, 1, -1):
        while abs(best + stride) <= MOST_STEPS and score_at(best + stride) > score_at(best):
            best += stride
    return start * STEP**best
