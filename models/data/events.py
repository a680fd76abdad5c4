"""The usual event types: how much each counts, and how a reason words it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

RATING, PLAIN, PURCHASE, RETURN = "rating", "interaction", "purchase", "return"
"""The types of rows that name none: with a rating or label, with nothing, with a quantity, and with a negative one."""
SESSION_PREFIX = "session:"
"""An anonymous visitor's user id is this and their session's."""


class EventType(NamedTuple):
    pattern: str
    """Searched for in the name, in lower case and with a space between its words."""
    weight: float
    """Over 0 for a like, 0 for an event that says nothing, and under 0 for one that undoes a like."""
    verb: str


USUAL_EVENTS = (
    EventType(r"return|refund|cancel", -1, "returned"),
    EventType(r"dislike|thumbs? ?down|down ?vote|not interested|\bhid(e|den)\b", -1, "disliked"),
    EventType(r"remov|delet|abandon|fail|skip|impression|search|\bun(like|fav|follow|subscr|save|book)", 0, "saw"),
    EventType(r"cart|basket|\bbag\b", 3, "put in your cart"),
    EventType(r"view|click|visit|detail|\bopen|\bpv\b|brows|\bseen\b", 1, "viewed"),
    EventType(r"check ?out", 4, "took to the checkout"),
    EventType(r"purchas|\bbuy|bought|order|transaction|\bsale|\bpaid\b|\bbook(ed|ing)?\b", 5, "bought"),
    EventType(r"wish|\bfav|bookmark|\bsave|collect|watch ?list", 3, "saved"),
    EventType(r"like|love|thumbs? ?up|up ?vote", 3, "liked"),
    EventType(r"comment|repl(y|ied)\b", 3, "commented on"),
    EventType(r"follow|subscri", 3, "followed"),
    EventType(r"share", 3, "shared"),
    EventType(r"download|install", 3, "downloaded"),
    EventType(r"play|listen|stream", 1, "played"),
    EventType(r"watch", 1, "watched"),
    EventType(r"\bread\b", 1, "read"),
    EventType(r"\brat(e|ed|ing)\b|interaction", 1, "liked"),
)


def event_weight(name: str, given: Mapping[str, float]) -> float | None:
    """The weight that `given` has for the name in any case, or else the usual one. None for an unknown name."""
    weights = {key.strip().lower(): weight for key, weight in given.items()}
    usual = _usual(name)
    return weights.get(name.strip().lower(), usual.weight if usual else None)


def event_verb(name: str) -> str:
    """What follows "you" in a reason."""
    usual = _usual(name)
    return usual.verb if usual and usual.weight > 0 else "liked"


def _usual(name: str) -> EventType | None:
    words = re.sub(r"[\W_]+", " ", name.lower()).replace("review", "rating")
    return next((kind for kind in USUAL_EVENTS if re.search(kind.pattern, words)), None)
