"""The matcher's core: from one item to its likeliest entities, and whether to trust the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgrec.assets.linking.attributes import AttributeEvidence
from kgrec.assets.linking.name_index import NameIndex
from kgrec.assets.linking.packaging import LAST_YEAR_ON_TAPE
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.linking.status import Status
from kgrec.assets.linking.variants import NO_YEAR, TitleVariant, read_title

NOBODY = -1
SAME_YEAR, NEAR_YEAR, ALMOST_NEAR_YEAR, OTHER_YEAR, UNKNOWN_YEAR = 5.0, -0.7, -4.5, -10.0, -2.5
BEYOND_ATTRIBUTES = -2.0
"""Sequels share cast and crew, so attributes cannot make up for a missing subtitle or the wrong year."""
HIGHEST_PRIOR, LOWEST_PRIOR, LOWEST_DATED_PRIOR = 0.5, -3.0, -4.0
"""How far being well or little known moves the odds that any candidate at all is right.

Without a year, an only candidate of just the right name always links. With one, an obscure candidate needs it to agree.
"""


class Listing(NamedTuple):
    """What the catalogue says of an item."""

    title: str
    year: int = NO_YEAR
    attributes: Sequence[tuple[str, str]] = ()


class Match(NamedTuple):
    status: Status
    best: int = NOBODY
    score: float = 0.0
    second: int = NOBODY
    second_score: float = 0.0


@dataclass(frozen=True)
class Matcher:
    """All evidence is in log odds. A candidate's score is its share of the odds, beside "none of them"."""

    settings: LinkingSettings
    names: NameIndex
    years: NDArray[np.int32]
    """[entities]"""
    priors: NDArray[np.float32]
    """[media, entities]: how much each entity resembles those that this catalogue names beyond doubt."""
    attributes: AttributeEvidence
    years_are_editions: bool
    """The catalogue's year column dates the disc or the printing, so it only bounds the work's year."""

    def match(self, item: Listing) -> Match:
        title = read_title(item.title)
        year = title.year or (NO_YEAR if self.years_are_editions else item.year)
        found = [
            (entities, odds, variant.year or year)
            for variant in title.variants
            for entities, odds in self.names.candidates(variant, self._min_similarity(variant, year, item))
        ]
        unmatched = Status.SERIES_OR_SET if title.is_series_or_set else Status.NO_MATCH
        if not found:
            return Match(unmatched)
        entities = np.concatenate([entities for entities, _, _ in found])
        text = np.concatenate([odds for _, odds, _ in found])
        odds = text + np.concatenate([self._year_evidence(some, year) for some, _, year in found])
        if len(entities) > 1:
            entities, odds = _best_of_each(entities, odds)

        if title.medium == 0:
            odds += OTHER_YEAR * (self.years[entities] > LAST_YEAR_ON_TAPE)
        if self.years_are_editions and item.year != NO_YEAR:
            odds += OTHER_YEAR * (self.years[entities] > item.year + self.settings.year_tolerance)
        if item.attributes:
            odds += self.attributes.weigh(item.attributes, entities) * (odds > BEYOND_ATTRIBUTES)

        scores = _scores(
            odds,
            self.priors[title.medium, entities],
            LOWEST_DATED_PRIOR if year and self._dated_share > 0.5 else LOWEST_PRIOR,
        )
        first, *rest = np.argsort(-scores, kind="stable")[:2]
        if scores[first] >= self.settings.min_score:
            status = Status.MATCHED
        elif scores.sum() >= self.settings.min_score:
            status = Status.AMBIGUOUS
        else:
            status = Status.CONTRADICTED if text.max() > 3 else unmatched
        runner_up = (int(entities[rest[0]]), float(scores[rest[0]])) if rest else ()
        return Match(status, int(entities[first]), float(scores[first]), *runner_up)

    def _min_similarity(self, variant: TitleVariant, year: int, item: Listing) -> float:
        """It takes a year or attributes, and no mere prior, to read an entity's very name as another's misspelling."""
        has_evidence = variant.year or year or item.attributes
        return 1 if not has_evidence and len(self.names.exact(variant)) else self.settings.min_similarity

    def _year_evidence(self, entities: NDArray[np.int32], year: int) -> NDArray[np.floating]:
        if year == NO_YEAR:
            return np.zeros(len(entities))
        years = self.years[entities]
        gaps = np.abs(years - year)
        tolerance = self.settings.year_tolerance
        bands = np.searchsorted((0, tolerance, tolerance + 1), gaps)
        evidence = np.array((SAME_YEAR, NEAR_YEAR, ALMOST_NEAR_YEAR, OTHER_YEAR))[bands]
        evidence[years == NO_YEAR] = UNKNOWN_YEAR * self._dated_share
        return evidence

    @cached_property
    def _dated_share(self) -> float:
        return float(np.mean(self.years != NO_YEAR))


def _best_of_each(
    entities: NDArray[np.int32], odds: NDArray[np.floating]
) -> tuple[NDArray[np.int32], NDArray[np.floating]]:
    order = np.argsort(entities, kind="stable")
    entities = entities[order]
    starts = np.flatnonzero(np.append(True, entities[1:] != entities[:-1]))
    return entities[starts], np.maximum.reduceat(odds[order], starts)


def _scores(odds: NDArray[np.floating], priors: NDArray[np.floating], lowest: float) -> NDArray[np.floating]:
    """Priors choose freely among the candidates, but weigh against none of them only within limits."""
    leader = float(priors[np.argmax(odds + priors)])
    weights = np.exp(odds + priors - leader + min(max(leader, lowest), HIGHEST_PRIOR))
    return weights / (1 + weights.sum())
