"""The entities' names, and how well each answers to a title."""

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from kgrec.assets.linking.edit_index import EditIndex
from kgrec.assets.linking.misspellings import NEVER, edit_cost, lookalike_doubt
from kgrec.assets.linking.partial_names import PartialNames, WordCounts
from kgrec.assets.linking.variants import NO_YEAR, Form, TitleVariant, read_name

EXACT = 7.0
"""The log odds that a title means an entity of just that name, against its meaning nothing in the graph."""
DISTINCTIVE_LENGTH, SHORTNESS_COST = 14, 0.25
"""Each letter short of this length makes it likelier that two works share a title by chance."""
RESPELT_COST = 1.5
ALIAS_COST = 1.0
COMMON_NAME_RARITY, ODDS_PER_RARITY, LEAST_UNIQUENESS, MOST_UNIQUENESS = 9.0, 0.55, -2.0, 3.0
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


class Hits(NamedTuple):
    """Entities that answer to a title in one way."""

    entities: NDArray[np.int32]
    odds: NDArray[np.floating]
    """Log odds from the text alone."""
    doubt: float = 0.0
    """What a near name loses unless the year or an attribute agrees."""
    uniqueness: float = 0.0
    """What an exact name gains where the year is a little off or unknown. A common one loses."""


class NameIndex:
    """One row for each variant of each name, in order of key."""

    def __init__(self, names: Iterable[tuple[int, str, bool]], years: NDArray[np.int32]) -> None:
        """`names` gives the entity's number, the name, and whether it is an alias. A name may fill a gap in `years`."""
        self.years = years.copy()
        self._numbers: dict[str, int] = {}
        self._words = WordCounts()
        self._spaced: dict[str, str] = {}
        rows, dated = array("d"), []
        for entity, name, is_alias in names:
            variants, year = read_name(name)
            self.years[entity] = year = int(self.years[entity]) or year
            for variant in variants:
                key = variant.key
                number = self._numbers.setdefault(key, len(self._numbers))
                cost = variant.cost + ALIAS_COST * is_alias
                rows.extend((number, entity, variant.form, crc32(variant.literal.encode()), cost))
                if variant.form == Form.WHOLE and key not in self._spaced:
                    self._spaced[key] = " ".join(variant.words)
                    self._words.add(variant.words)
            if variants and year != NO_YEAR:
                dated.append((entity, year, self._spaced[variants[0].key]))
        table = np.frombuffer(rows).reshape(-1, 5)
        numbers, entities, forms, literals, costs = table[np.argsort(table[:, 0], kind="stable")].T
        self._starts = np.searchsorted(numbers, np.arange(len(self._numbers) + 1))
        self._entities, self._forms = entities.astype(np.int32), forms.astype(np.int8)
        self._literals, self._costs = literals.astype(np.uint32), costs.astype(np.float32)
        self._partial_names = PartialNames(dated, self._words)
        self.edit_index = EditIndex(list(self._spaced))

    def exact(self, variant: TitleVariant) -> NDArray[np.int32]:
        """The entities with a whole name that has the variant's key."""
        rows = self._rows(variant.key)
        return self._entities[rows][self._forms[rows] == Form.WHOLE]

    def near_keys(self, key: str, min_similarity: float) -> list[str]:
        near = self.edit_index.near(key) - {key} if min_similarity < 1 else ()
        return [other for other in near if OSA.normalized_similarity(key, other) >= min_similarity]

    def candidates(self, variant: TitleVariant, min_similarity: float) -> Iterator[Hits]:
        """Those of the same or a near name. An entity may come more than once."""
        key = variant.key
        base = EXACT - variant.cost - SHORTNESS_COST * max(DISTINCTIVE_LENGTH - len(key), 0)
        if key in self._numbers:
            rows = self._rows(key)
            respelt = self._literals[rows] != crc32(variant.literal.encode())
            costs = FORM_COSTS[variant.form][self._forms[rows]] + self._costs[rows] + RESPELT_COST * respelt
            yield Hits(self._entities[rows], base - costs, uniqueness=self._uniqueness(variant, rows))
        for other in self.near_keys(key, min_similarity) if variant.form == Form.WHOLE else ():
            rows, words = self._rows(other), self._spaced[other].split()
            costs = FORM_COSTS[Form.WHOLE][self._forms[rows]] + self._costs[rows]
            odds = base - edit_cost(variant.words, words, self._words) - costs
            yield Hits(self._entities[rows], odds, doubt=lookalike_doubt(variant.words, words, self._words))

    def partial_candidates(self, variant: TitleVariant, year: int) -> Iterator[Hits]:
        """Those of that year whose name has the variant's words and more, or only some of them."""
        for entity, odds in self._partial_names.candidates(variant.words, year):
            yield Hits(np.array([entity], np.int32), np.array([odds - variant.cost]))

    def _rows(self, key: str) -> slice:
        number = self._numbers.get(key)
        return slice(0) if number is None else slice(self._starts[number], self._starts[number + 1])

    def _uniqueness(self, variant: TitleVariant, rows: slice) -> float:
        """Only a name that one entity bears, whole, can gain."""
        entities = self._entities[rows]
        is_sole = variant.form == Form.WHOLE == self._forms[rows].min() and entities.min() == entities.max()
        odds = ODDS_PER_RARITY * (self._words.rarity(variant.words) - COMMON_NAME_RARITY)
        return min(max(odds, LEAST_UNIQUENESS), MOST_UNIQUENESS * is_sole)
