"""Finding an item by its id or its title."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
from rapidfuzz import fuzz, process

from kgrec.models.arrays import Array
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.vocabulary import UNKNOWN
from kgrec.models.errors import KgrecError

Id = str | int
"""Ids are strings. A whole number stands for its digits."""
Names = Iterable[Id] | Id
"""Items by id or title. A single one needs no list."""

MAX_NAME_LENGTH = 500
MAX_SUGGESTIONS = 3
MAX_SEARCHED_MISSES = 5
LEAST_SIMILARITY = 70
BRACKETS = re.compile(r"\([^()]*\)|\[[^][]*\]")
BRACKETS_BUT_YEAR = re.compile(rf"(?!\(\d{{4}}\))(?:{BRACKETS.pattern})")
MOVED_ARTICLE = re.compile(r", (the|an?)\s*(?=[(\[]|$)")
LEADING_ARTICLE = re.compile(r"^(the|an?) ")
ACCENTS = re.compile("[\u0300-\u036f'’]")


def as_id(value: object) -> str:
    if isinstance(value, str):
        return value
    # pandas turns a column of whole numbers into floats when one is missing.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    raise KgrecError(f"{value!r:.60} is not an id. Give a string or a whole number.")


def title_key(title: str) -> str:
    """A title without its case, accents, punctuation and English article."""
    plain = ACCENTS.sub("", unicodedata.normalize("NFKD", title.casefold()))
    return LEADING_ARTICLE.sub("", " ".join(re.findall(r"\w+", MOVED_ARTICLE.sub(" ", plain))))


@dataclass(frozen=True, eq=False)
class Found:
    numbers: Array
    unknown: tuple[str, ...]
    notes: tuple[str, ...]


class ItemLookup:
    """An id wins over a title, and a whole title over one without its bracketed parts."""

    def __init__(self, catalogue: Catalogue, like_counts: Array) -> None:
        self.catalogue = catalogue
        self.like_counts = like_counts
        self.ids_are_digits = all(map(str.isdecimal, catalogue.items.ids))

    def find_all(self, names: Names, kind: str) -> Found:
        """Those that are missing are reported, as `kind` items, and left out."""
        listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        ids = list(map(as_id, listed))
        numbers = self.catalogue.items.numbers(ids)
        for place in np.flatnonzero(numbers == UNKNOWN):
            numbers[place] = self._by_title(ids[place])
        unknown = tuple(dict.fromkeys(ids[place] for place in np.flatnonzero(numbers == UNKNOWN)))
        notes = [self.why_not_found(name) for name in unknown[:MAX_SEARCHED_MISSES]]
        if len(unknown) > MAX_SEARCHED_MISSES:
            notes.append(f"In all, {len(unknown):,} {kind} items were not found.")
        return Found(numbers[numbers != UNKNOWN], unknown, tuple(notes))

    def require(self, name: Id) -> int:
        found = self.find_all([name], "named")
        if found.unknown:
            raise KgrecError(found.notes[0])
        return int(found.numbers[0])

    def why_not_found(self, name: str) -> str:
        if matches := self._matches(name):
            return f"{len(matches)} items are called '{name}'. Name one by its id: {self._listed(matches)}."
        near = self._near(name)
        hint = f" Did you mean {self._listed(near)}?" if near else ""
        return f"No item has the id or title '{name[:MAX_NAME_LENGTH]}'.{hint}"

    @cached_property
    def titled(self) -> dict[str, list[int]]:
        """The items under each title key, most liked first."""
        titles, ids = self.catalogue.titles, self.catalogue.items.ids
        whole, short = defaultdict(list), defaultdict(list)
        for number in (-self.like_counts).argsort(kind="stable").tolist():
            if (title := titles[number]) != ids[number]:
                whole[title_key(title) or title].append(number)
                for bare in {BRACKETS.sub(" ", title), BRACKETS_BUT_YEAR.sub(" ", title)} - {title}:
                    short[title_key(bare)].append(number)
        short.pop("", None)
        return {**short, **whole}

    def _by_title(self, name: str) -> int:
        """Among editions of one work it is the most liked. Among different works, nothing is guessed."""
        matches = self._matches(name)
        return matches[0] if len(matches) == 1 else UNKNOWN

    def _matches(self, name: str) -> list[int]:
        # Among numeric ids, an unknown id 300 must not be taken for the film of that name.
        if len(name) > MAX_NAME_LENGTH or (self.ids_are_digits and name.isdecimal()):
            return []
        matches = self.titled.get(title_key(name) or name, [])
        exact = [number for number in matches if self.catalogue.node_names[number] == name]
        return self._one_per_work(exact or matches)

    def _near(self, name: str) -> list[int]:
        key = title_key(name[:MAX_NAME_LENGTH])
        if not key or not self.titled:
            return []
        found = process.extract(key, list(self.titled), scorer=fuzz.ratio, score_cutoff=LEAST_SIMILARITY)
        containing = [
            numbers[0] for title, numbers in self.titled.items() if key in title and f" {key} " in f" {title} "
        ]
        containing.sort(key=lambda number: -self.like_counts[number])
        return self._one_per_work(containing + [n for title, _, _ in found for n in self.titled[title]])

    def _one_per_work(self, numbers: list[int]) -> list[int]:
        first_of: dict[int, int] = {}
        for number in numbers:
            first_of.setdefault(self.catalogue.graph.editions[number], number)
        return list(first_of.values())

    def _listed(self, numbers: list[int]) -> str:
        names, ids = self.catalogue.node_names, self.catalogue.node_ids
        return " or ".join(f"'{names[n]}' (id {ids[n]})" for n in numbers[:MAX_SUGGESTIONS])
