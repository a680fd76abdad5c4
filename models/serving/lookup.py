"""Finding an item by its id or its title."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from numbers import Integral

import numpy as np
from rapidfuzz import fuzz, process

from kgrec.models.arrays import Array
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.titles import title_key
from kgrec.models.data.vocabulary import UNKNOWN
from kgrec.models.errors import KgrecError
from kgrec.models.numerics.index import is_large
from kgrec.models.serving.events import MAX_NAME_LENGTH

Id = str | int
"""Ids are strings. A whole number stands for its digits."""
Names = Iterable[Id] | Id
"""Items by id or title. A single one needs no list."""

MAX_SUGGESTIONS = 3
MAX_SEARCHED_MISSES = 5
LEAST_SIMILARITY = 70
SUGGESTIBLE = 10_000
BRACKETS = re.compile(r"\([^()]*\)|\[[^][]*\]")
BRACKETS_BUT_YEAR = re.compile(rf"(?!\(\d{{4}}\))(?:{BRACKETS.pattern})")


class UnknownItemError(KgrecError):
    """A name that finds no item, or more than one."""


def as_id(value: object) -> str:
    if isinstance(value, str):
        return value
    # pandas turns a column of whole numbers into floats when one is missing.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    raise KgrecError(f"{value!r:.60} is not an id. Give a string or a whole number.")


def whole_number(name: str) -> str:
    """In a column of whole numbers, training reads `17850.0` as `17850`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", name)


def as_ids(names: Names) -> list[str]:
    return list(map(as_id, names if isinstance(names, Iterable) and not isinstance(names, str) else [names]))


@dataclass(frozen=True, eq=False)
class Found:
    numbers: Array
    unknown: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


NOTHING = Found(np.empty(0, np.int64))


class ItemLookup:
    """An id wins over a title, and a whole title over one without its bracketed parts."""

    def __init__(self, catalogue: Catalogue, popularity: Array) -> None:
        self.catalogue = catalogue
        self.popularity = popularity
        self.ids_are_digits = all(map(str.isdecimal, catalogue.items.ids))

    def numbers(self, ids: list[str]) -> Array:
        """The one item that each name means, or `UNKNOWN`."""
        numbers = self._by_id(ids)
        for place in np.flatnonzero(numbers == UNKNOWN):
            numbers[place] = self._by_title(ids[place])
        return numbers

    def find_all(self, names: Names, kind: str) -> Found:
        """Those that are missing are reported, as `kind` items, and left out."""
        if not (ids := as_ids(names)):
            return NOTHING
        numbers = self.numbers(ids)
        return self._found(numbers[numbers != UNKNOWN], [ids[n] for n in np.flatnonzero(numbers == UNKNOWN)], kind)

    def find_every(self, names: Names, kind: str) -> Found:
        """As `find_all`, but a title stands for every item that it could mean."""
        if not (ids := as_ids(names)):
            return NOTHING
        numbers = self._by_id(ids)
        titled = {ids[place]: [*chain(*self._titled(ids[place]))] for place in np.flatnonzero(numbers == UNKNOWN)}
        every = np.fromiter(chain(numbers[numbers != UNKNOWN], *titled.values()), np.int64)
        return self._found(every, [name for name, matches in titled.items() if not matches], kind)

    def require(self, name: Id) -> int:
        found = self.find_all([name], "named")
        if found.unknown:
            raise UnknownItemError(found.notes[0])
        return int(found.numbers[0])

    def search(self, text: str, most: int) -> list[int]:
        """For a search box: the item of that id, then the most popular whose titles hold all those words."""
        words = title_key(text).split()
        titled = (numbers for title, numbers in self.titles[0].items() if all(word in title for word in words))
        found = [n for n in self.catalogue.items.numbers([text]).tolist() if n != UNKNOWN]
        found += islice(chain.from_iterable(titled), most)
        return list(dict.fromkeys(found or self._near(text)))[:most]

    def why_not_found(self, name: str) -> str:
        if matches := self._matches(name):
            return f"{len(matches)} items are called '{name}'. Name one by its id: {self._listed(matches)}."
        near = self._near(name)
        hint = f" Did you mean {self._listed(near)}?" if near else ""
        return f"No item has the id or title '{name[:MAX_NAME_LENGTH]}'.{hint}"

    @cached_property
    def titles(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """The items under each title key, most popular first: of whole titles, and of those without brackets."""
        titles, ids = self.catalogue.titles, self.catalogue.items.ids
        whole, short = defaultdict(list), defaultdict(list)
        for number in (-self.popularity).argsort(kind="stable").tolist():
            if (title := titles[number]) != ids[number]:
                whole[title_key(title) or title].append(number)
                for bare in {BRACKETS.sub(" ", title), BRACKETS_BUT_YEAR.sub(" ", title)} - {title}:
                    short[title_key(bare)].append(number)
        short.pop("", None)
        return dict(whole), dict(short)

    @cached_property
    def _suggestible(self) -> dict[str, list[int]]:
        """Each is compared with every name that is not found, so a large catalogue offers its most popular only."""
        most = SUGGESTIBLE if is_large(len(self.popularity)) else None
        return dict(chain.from_iterable(islice(titles.items(), most) for titles in self.titles[::-1]))

    def _found(self, numbers: Array, missing: list[str], kind: str) -> Found:
        unknown = tuple(dict.fromkeys(missing))
        notes = [self.why_not_found(name) for name in unknown[:MAX_SEARCHED_MISSES]]
        if len(unknown) > MAX_SEARCHED_MISSES:
            notes.append(f"In all, {len(unknown):,} {kind} items were not found.")
        return Found(numbers, unknown, tuple(notes))

    def _by_id(self, ids: list[str]) -> Array:
        numbers = self.catalogue.items.numbers(ids)
        missing = np.flatnonzero(numbers == UNKNOWN)
        numbers[missing] = self.catalogue.items.numbers(whole_number(ids[place]) for place in missing)
        return numbers

    def _by_title(self, name: str) -> int:
        """Among editions of one work it is the most popular. Among different works, nothing is guessed."""
        matches = self._matches(name)
        return matches[0] if len(matches) == 1 else UNKNOWN

    def _titled(self, name: str) -> list[list[int]]:
        """The items with that whole title, and those that have it but for their brackets."""
        # Among numeric ids, an unknown id 300 must not be taken for the film of that name.
        if len(name) > MAX_NAME_LENGTH or (self.ids_are_digits and name.isdecimal()):
            return [[], []]
        key = title_key(name) or name
        return [titles.get(key, []) for titles in self.titles]

    def _matches(self, name: str) -> list[int]:
        whole, short = self._titled(name)
        exact = [number for number in whole if self.catalogue.node_names[number] == name]
        return self._one_per_work(exact or whole or short)

    def _near(self, name: str) -> list[int]:
        key, titled = title_key(name[:MAX_NAME_LENGTH]), self._suggestible
        if not key or not titled:
            return []
        found = process.extract(key, list(titled), scorer=fuzz.ratio, score_cutoff=LEAST_SIMILARITY)
        containing = [numbers[0] for title, numbers in titled.items() if key in title and f" {key} " in f" {title} "]
        containing.sort(key=lambda number: -self.popularity[number])
        return self._one_per_work(containing + [n for title, _, _ in found for n in titled[title]])

    def _one_per_work(self, numbers: list[int]) -> list[int]:
        first_of: dict[int, int] = {}
        for number in numbers:
            first_of.setdefault(self.catalogue.graph.editions[number], number)
        return list(first_of.values())

    def _listed(self, numbers: list[int]) -> str:
        names, ids = self.catalogue.node_names, self.catalogue.node_ids
        return " or ".join(f"'{names[n]}' (id {ids[n]})" for n in numbers[:MAX_SUGGESTIONS])
