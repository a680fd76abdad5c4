"""The entities' names, and how well each answers to a title."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from math import log1p
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from kgrec.assets.linking.edit_index import EditIndex
from kgrec.assets.linking.variants import NO_YEAR, Form, TitleVariant, read_name

EXACT = 7.0
"""The log odds that a title means an entity of just that name, against its meaning nothing in the graph."""
DISTINCTIVE_LENGTH, SHORTNESS_COST = 14, 0.25
"""Each letter short of this length makes it likelier that two works share a title by chance."""
RESPELT_COST = 1.5
ALIAS_COST = 1.0
MISSPELT_COST, EDITS_COST, KNOWN_WORD_COST, OTHER_WORD_COST = 2.0, 16.0, 3.0, 5.0
SMALL_WORDS = frozenset({"a", "an", "at", "for", "in", "of", "on"})
NEVER = 20.0
FORM_COSTS = np.array(
    # The name's form: whole, trimmed, main, subtitle, numbered
    [
        [0.0, 3.5, 9.0, 8.0, 2.5],  # The title, whole
        [3.5, 8.0, 9.5, 9.5, 6.0],  # trimmed
        [9.0, 9.5, NEVER, NEVER, NEVER],  # main
        [8.0, 9.5, NEVER, NEVER, NEVER],  # subtitle
        [2.5, 6.0, NEVER, NEVER, 4.5],  # numbered
    ]
)

_NUMBERS = re.compile(r"\d+")


class NameIndex:
    """One row for each variant of each name, in order of key."""

    def __init__(self, names: Iterable[tuple[int, str, bool]], n_entities: int) -> None:
        """`names` gives the entity's number, the name, and whether it is an alias."""
        self.years = np.full(n_entities, NO_YEAR, np.int32)
        self._numbers: dict[str, int] = {}
        self._words: Counter[str] = Counter()
        self._spaced: dict[str, str] = {}
        rows = array("d")
        for entity, name, is_alias in names:
            variants, year = read_name(name)
            if year != NO_YEAR:
                self.years[entity] = year
            for variant in variants:
                key = variant.key
                number = self._numbers.setdefault(key, len(self._numbers))
                cost = variant.cost + ALIAS_COST * is_alias
                rows.extend((number, entity, variant.form, crc32(variant.literal.encode()), cost))
                if variant.form == Form.WHOLE and key not in self._spaced:
                    self._spaced[key] = " ".join(variant.words)
                    self._words.update(variant.words)
        table = np.frombuffer(rows).reshape(-1, 5)
        numbers, entities, forms, literals, costs = table[np.argsort(table[:, 0], kind="stable")].T
        self._starts = np.searchsorted(numbers, np.arange(len(self._numbers) + 1))
        self._entities, self._forms = entities.astype(np.int32), forms.astype(np.int8)
        self._literals, self._costs = literals.astype(np.uint32), costs.astype(np.float32)
        self.edit_index = EditIndex(list(self._spaced))

    def exact(self, variant: TitleVariant) -> NDArray[np.int32]:
        """The entities with a whole name that has the variant's key."""
        rows = self._rows(variant.key)
        return self._entities[rows][self._forms[rows] == Form.WHOLE]

    def candidates(
        self, variant: TitleVariant, min_similarity: float
    ) -> Iterator[tuple[NDArray[np.int32], NDArray[np.floating]]]:
        """Entities, and the log odds of each from the text alone. An entity may come more than once."""
        key = variant.key
        base = EXACT - variant.cost - SHORTNESS_COST * max(DISTINCTIVE_LENGTH - len(key), 0)
        if key in self._numbers:
            rows = self._rows(key)
            forms = self._forms[rows]
            respelt = self._literals[rows] != crc32(variant.literal.encode())
            costs = FORM_COSTS[variant.form][forms] + self._costs[rows] + RESPELT_COST * respelt
            yield self._entities[rows], base - costs
        if variant.form != Form.WHOLE or min_similarity == 1:
            return
        for other in self.edit_index.near(key):
            if other != key and OSA.normalized_similarity(key, other) >= min_similarity:
                rows = self._rows(other)
                costs = FORM_COSTS[Form.WHOLE][self._forms[rows]] + self._costs[rows]
                yield self._entities[rows], base - self._edit_cost(variant, other) - costs

    def _rows(self, key: str) -> slice:
        number = self._numbers.get(key)
        return slice(0) if number is None else slice(self._starts[number], self._starts[number + 1])

    def _edit_cost(self, variant: TitleVariant, other: str) -> float:
        """A slip of the hand makes a word that no name has. Another word, or number, makes another title."""
        key = variant.key
        if _NUMBERS.findall(key) != _NUMBERS.findall(other):
            return NEVER
        cost = MISSPELT_COST + EDITS_COST * OSA.normalized_distance(key, other)
        other_words = self._spaced[other].split()
        ours = [word for word in variant.words if word not in other_words]
        theirs = [word for word in other_words if word not in variant.words]
        if SMALL_WORDS.issuperset(ours + theirs):
            return cost
        is_other_word = (
            OSA.distance(key, other) > 1 and OSA.normalized_similarity("".join(ours), "".join(theirs)) <= 0.5
        )
        # A title that grows at its end is a sequel's: "Aliens", "Dumb and Dumberer".
        is_extended = key.startswith(other) and (len(key) > len(other) + 1 or not theirs)
        if is_other_word or is_extended or f"{key}s" == other or key == f"{other}s":
            return cost + OTHER_WORD_COST
        rarest = min((self._words[word] for word in ours), default=0)
        return cost + min(1.5 * log1p(rarest), KNOWN_WORD_COST)
