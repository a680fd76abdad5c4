"""What it costs, in log odds, to read a title as a misspelling of a name."""

import re
from itertools import accumulate
from math import log1p

from rapidfuzz.distance import OSA, Prefix

from kgrec.assets.linking.partial_names import SMALL_WORDS, WordCounts

NEVER = 20.0
MISSPELT_COST, EDITS_COST, KNOWN_WORD_COST, OTHER_WORD_COST = 2.0, 16.0, 3.0, 5.0
LOOKALIKE_DOUBT = 7.0
LONG_WORD, LONG_TITLE = 9, 18
"""In letters. Two real ones of this length seldom differ by one letter inside a word."""
COMMON_WORD = 5
"""Names that have a word, from which on a word one letter from it, in no name, is taken for its misspelling."""

_NUMBERS = re.compile(r"\d+")
_DOUBLED = re.compile(r"(.)\1")


def edit_cost(title: list[str], name: list[str], counts: WordCounts) -> float:
    """A slip of the hand makes a word that no name has. Another word, or number, makes another title."""
    key, other = "".join(title), "".join(name)
    if _NUMBERS.findall(key) != _NUMBERS.findall(other):
        return NEVER
    cost = MISSPELT_COST + EDITS_COST * OSA.normalized_distance(key, other)
    ours = [word for word in title if word not in name]
    theirs = [word for word in name if word not in title]
    if SMALL_WORDS.issuperset(ours + theirs):
        return cost
    is_other_word = OSA.distance(key, other) > 1 and OSA.normalized_similarity("".join(ours), "".join(theirs)) <= 0.5
    # A title that grows at its end is a sequel's: "Aliens", "Dumb and Dumberer".
    is_extended = key.startswith(other) and (len(key) > len(other) + 1 or not theirs)
    if is_other_word or is_extended or f"{key}s" == other or key == f"{other}s":
        return cost + OTHER_WORD_COST
    rarest = min((counts[word] for word in ours), default=0)
    return cost + min(1.5 * log1p(rarest), KNOWN_WORD_COST)


def lookalike_doubt(title: list[str], name: list[str], counts: WordCounts) -> float:
    """A further cost, where no year or attribute agrees: "Vangelis" is as likely someone else as "Angelis" misspelt."""
    return 0.0 if _is_plain_slip(title, name, counts) else LOOKALIKE_DOUBT


def _is_plain_slip(title: list[str], name: list[str], counts: WordCounts) -> bool:
    """Whether the two differ in a way that two real names seldom do."""
    key, other = "".join(title), "".join(name)
    if SMALL_WORDS.issuperset(set(title) ^ set(name)) and set(title) != set(name):
        return True
    if OSA.distance(key, other) > 1:
        return False
    if sorted(key) == sorted(other) or _DOUBLED.sub(r"\1", key) == _DOUBLED.sub(r"\1", other):
        return True
    is_unheard_of = any(not counts[word] for word in title)
    if is_unheard_of and all(counts[word] >= COMMON_WORD for word in set(name) - set(title)):
        return True
    place, longer = Prefix.similarity(key, other), title if len(key) > len(other) else name
    word, end = next(pair for pair in zip(longer, accumulate(map(len, longer)), strict=True) if place < pair[1])
    is_inside = end - len(word) < place < end - 1
    return is_inside and (len(word) >= LONG_WORD or max(len(key), len(other)) >= LONG_TITLE)
