"""From standing rules and a request's own to the `Rules` that choose a list."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce
from numbers import Integral

import numpy as np
from scipy.sparse import hstack

from kgrec.models.arrays import Array
from kgrec.models.errors import KgrecError
from kgrec.models.lists.caps import Caps
from kgrec.models.lists.choosing import Rules
from kgrec.models.serving.attributes import Attributes
from kgrec.models.serving.lookup import Found, ItemLookup, Names
from kgrec.models.serving.settings import ListOptions, RuleSettings

REMEMBERED = 32


@dataclass(frozen=True, eq=False)
class Wanted:
    """The places of a list that a request asks for, and the limits on them."""

    k: int
    rules: Rules
    options: ListOptions
    notes: tuple[str, ...]


class RuleBook:
    """A request adds to the standing rules, and cannot lift them."""

    def __init__(self, attributes: Attributes, lookup: ItemLookup, standing: RuleSettings, repeats: bool) -> None:
        self.attributes, self.lookup, self.standing, self.repeats = attributes, lookup, standing, repeats
        self.editions = lookup.catalogue.editions
        self._meeting = lru_cache(REMEMBERED)(attributes.meeting)
        self._caps = lru_cache(REMEMBERED)(partial(_caps, attributes))
        self._boosts = lru_cache(REMEMBERED // 4)(partial(_boosts, self._meeting))  # Each is eight times as large.

    def wanted(self, k: int, only: Names | None, exclude: Names, options: ListOptions) -> Wanted:
        if not isinstance(k, Integral) or k < 1:
            raise KgrecError(f"k is {k!r}. Ask for a whole number of items, 1 or more.")
        for name in options.attributes:
            self.attributes.column(name)
        (allowed, notes), excluded = self._always, self.lookup.find_every(exclude, "excluded")
        allowed, notes = self._without(allowed, excluded), excluded.notes + notes
        if options.where:
            allowed = allowed & self._meeting(options.where)
        if only is not None:
            candidates = self.lookup.find_all(only, "candidate")
            allowed, among = np.zeros_like(allowed), allowed
            allowed[candidates.numbers] = among[candidates.numbers]
            notes = candidates.notes + notes
        if not allowed.any():
            notes += ("No available item meets the rules.",)
        limits = tuple(sorted({*self.standing.max_per.items(), *options.max_per.items()}))
        boosts = (*self.standing.boost.items(), *options.boost.items())
        rules = Rules(
            self.editions,
            self.repeats if options.repeats is None else options.repeats,
            None if allowed.all() else allowed,
            self._caps(limits) if limits else None,
            self._boosts(boosts) if boosts else None,
        )
        return Wanted(k, rules, options, notes)

    @cached_property
    def _always(self) -> tuple[Array, tuple[str, ...]]:
        """What stock and the standing rules allow, and notes on those rules."""
        standing, excluded = self.standing, self.lookup.find_every(self.standing.exclude, "excluded")
        try:
            for condition in standing.boost:
                self._meeting(condition)
            for name in standing.max_per:
                self.attributes.column(name)
            allowed = self.attributes.available & (self._meeting(standing.where) if standing.where else True)
        except KgrecError as error:
            raise KgrecError(f"The standing rules in kgrec.toml cannot be applied. {error}") from None
        return self._without(allowed, excluded), tuple(f"rules.exclude: {note}" for note in excluded.notes)

    def _without(self, allowed: Array, excluded: Found) -> Array:
        if len(excluded.numbers):
            allowed = allowed.copy()
            allowed[self.editions.of(excluded.numbers)] = False
        return allowed


def _boosts(meeting: Callable[[str], Array], boosts: tuple[tuple[str, float], ...]) -> Array:
    return reduce(np.multiply, (np.where(meeting(condition), factor, 1.0) for condition, factor in boosts))


def _caps(attributes: Attributes, limits: tuple[tuple[str, int], ...]) -> Caps:
    groups = [attributes.groups(name) for name, _ in limits]
    return Caps(hstack(groups, "csr"), np.repeat([most for _, most in limits], [each.shape[1] for each in groups]))
