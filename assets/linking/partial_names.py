"""Names that have a title's words and more, or only some of them: "Satyricon" for "Fellini Satyricon".

Alone that says little, so the search is within one year, and the shared words must be rare.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import log
from zlib import crc32

import numpy as np

SMALL_WORDS = frozenset({"a", "an", "at", "for", "in", "of", "on"})
EMPTY_WORDS = frozenset(
    {"movie", "film", "documentary", "la", "le", "les", "el", "los", "las", "il", "der", "die", "das"}
)
"""A name with one of these added is the same name."""
UNSEEN_NAMES = 10_000
"""Added to the count of names, since a small graph shows no word to be common."""
TELLING_RARITY, ODDS_PER_RARITY, BEST_ODDS, EMPTY_WORDS_GAIN = 21.0, 0.5, -1.0, 3.0


class WordCounts:
    """How many names have each word."""

    def __init__(self) -> None:
        self._names = 0
        self._counts = Counter[str]()

    def __getitem__(self, word: str) -> int:
        return self._counts[word]

    def add(self, words: Iterable[str]) -> None:
        self._names += 1
        self._counts.update(set(words))

    def rarity(self, words: Iterable[str]) -> float:
        """Minus the log of the chance that a name has all these words. One that no other name has gives 9 or more."""
        return sum(log((self._names + UNSEEN_NAMES) / max(self[word], 1)) for word in set(words) - SMALL_WORDS)


class PartialNames:
    def __init__(self, names: Sequence[tuple[int, int, str]], counts: WordCounts) -> None:
        """`names` gives the entity's number, its year, and a name's words with spaces between."""
        self._counts = counts
        self._entities = np.array([entity for entity, _, _ in names], np.int32)
        self._names = [name for _, _, name in names]
        codes, owners = array("I"), array("i")
        for number, (_, year, name) in enumerate(names):
            own = _codes(name.split(), year)
            codes.extend(own)
            owners.extend([number] * len(own))
        order = np.argsort(codes, kind="stable")
        self._codes, self._owners = np.array(codes, np.uint32)[order], np.array(owners, np.int32)[order]

    def candidates(self, words: list[str], year: int) -> Iterator[tuple[int, float]]:
        """Entities of that year, and the log odds of each from the text alone."""
        codes = np.array(_codes(words, year), np.uint32)
        ranges = zip(self._codes.searchsorted(codes), self._codes.searchsorted(codes, "right"), strict=True)
        for number in sorted({number for start, end in ranges for number in self._owners[start:end].tolist()}):
            shorter, longer = sorted((_content(words), _content(self._names[number].split())), key=len)
            if (added := _added_words(shorter, longer)) is not None:
                odds = ODDS_PER_RARITY * (self._counts.rarity(shorter) - TELLING_RARITY)
                odds += EMPTY_WORDS_GAIN * EMPTY_WORDS.issuperset(added)
                yield int(self._entities[number]), min(odds + BEST_ODDS, BEST_ODDS)


def _content(words: list[str]) -> list[str]:
    return [word for word in words if word not in SMALL_WORDS]


def _codes(words: list[str], year: int) -> list[int]:
    return sorted({crc32(word.encode(), year) for word in _content(words)})


def _added_words(shorter: list[str], longer: list[str]) -> list[str] | None:
    """What `longer` adds to the words of `shorter`. None if it lacks one, changes their order, or numbers a sequel."""
    added, shared = [], 0
    for place, word in enumerate(longer):
        if shared < len(shorter) and word == shorter[shared]:
            shared += 1
        elif word.isdigit() and len(word) < 3 and 0 < shared == place:
            return None
        else:
            added.append(word)
    return added if shared == len(shorter) else None
