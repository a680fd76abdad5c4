"""Choosing one positive number, such as a penalty, in few trials."""

from collections.abc import Callable
from functools import cache

STEP = 2.0
MOST_STEPS = 10


def climb(score: Callable[[float], float], start: float) -> float:
    """Multiply or divide `start` by 4 while `score` rises, and then try a factor of 2 on the more promising side."""
    score_at = cache(lambda power: score(start * STEP**power))
    best = 0
    for stride in (2, -2):
        while abs(best + stride) <= MOST_STEPS and score_at(best + stride) > score_at(best):
            best += stride
    sides = [side for side in (1, -1) if abs(best + 2 * side) <= MOST_STEPS]
    nearer = best + max(sides, key=lambda side: score_at(best + 2 * side))
    return start * STEP ** (nearer if score_at(nearer) > score_at(best) else best)
