"""The matcher's core: from one item to its likeliest entities, and whether to trust the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kgrec.assets.linking.attributes import AttributeEvidence
from kgrec.assets.linking.name_index import Hits, NameIndex
from kgrec.assets.linking.packaging import LAST_YEAR_ON_TAPE
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.linking.status import Status
from kgrec.assets.linking.variants import NO_YEAR, Form, Title, TitleVariant, read_title

NOBODY = -1
SAME_YEAR, NEAR_YEAR, OTHER_YEAR, UNKNOWN_YEAR = 5.0, -0.7, -10.0, -2.5
BEYOND_TOLERANCE = (-4.5, -7.0, -8.5)
"""For each of the first years past `year_tolerance`. A remake seldom comes so soon."""
MOST_UNDATED_UNIQUENESS = 1.2
"""An undated namesake may be a remake of any year, however rare its name."""
BEYOND_ATTRIBUTES = -2.0
"""Sequels share cast and crew, so attributes cannot make up for a missing subtitle or the wrong year."""
DOUBT_LEFT_BY_YEAR = 0.2
TELLING_ATTRIBUTES = 2.5
"""The support of a value that few entities have. A shared genre does not show that a near name is a slip."""
HIGHEST_PRIOR, LOWEST_PRIOR, LOWEST_DATED_PRIOR, LOWEST_SAME_YEAR_PRIOR = 0.5, -3.0, -4.0, -2.0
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
    priors: NDArray[np.float32]
    """[media, entities]: how much each entity resembles those that this catalogue names beyond doubt."""
    attributes: AttributeEvidence
    years_are_editions: bool
    """The catalogue's year column dates the disc or the printing, so it only bounds the work's year."""
    lookalike_weight: float
    """From 1 where the catalogue's near names are no commoner than chance makes them, to 0 where most are slips."""
    undated_odds: Mapping[int, float]
    """By a title's year: how much likelier than usual its entity is to have no date."""

    @property
    def years(self) -> NDArray[np.int32]:
        """[entities]"""
        return self.names.years

    def match(self, item: Listing) -> Match:
        title = read_title(item.title)
        year = title.year or (NO_YEAR if self.years_are_editions else item.year)
        found = list(self._search(item, title, year))
        unmatched = Status.SERIES_OR_SET if title.is_series_or_set else Status.NO_MATCH
        if not found:
            return Match(unmatched)
        entities = np.concatenate([hits.entities for hits, _ in found])
        text = np.concatenate([hits.odds for hits, _ in found])
        odds = text + np.concatenate([self._year_evidence(hits, year) for hits, year in found])
        doubts = np.concatenate([self._doubts(hits, year) for hits, year in found])

        if title.medium == 0:
            odds += OTHER_YEAR * (self.years[entities] > LAST_YEAR_ON_TAPE)
        if self.years_are_editions and item.year != NO_YEAR:
            odds += OTHER_YEAR * (self.years[entities] > item.year + self.settings.year_tolerance)
        if item.attributes:
            support = self.attributes.weigh(item.attributes, entities) * (odds > BEYOND_ATTRIBUTES)
            odds, doubts = odds + support, doubts * (support < TELLING_ATTRIBUTES)
        text, odds = text - doubts, odds - doubts
        if len(entities) > 1:
            entities, odds = _best_of_each(entities, odds)

        lowest = LOWEST_DATED_PRIOR if year and self._dated_share > 0.5 else LOWEST_PRIOR
        floors = np.where((self.years[entities] == year) & (year != NO_YEAR), LOWEST_SAME_YEAR_PRIOR, lowest)
        scores = _scores(odds, self.priors[title.medium, entities], floors)
        first, *rest = np.argsort(-scores, kind="stable")[:2]
        if scores[first] >= self.settings.min_score:
            status = Status.MATCHED
        elif scores.sum() >= self.settings.min_score:
            status = Status.AMBIGUOUS
        else:
            status = Status.CONTRADICTED if text.max() > 3 else unmatched
        runner_up = (int(entities[rest[0]]), float(scores[rest[0]])) if rest else ()
        return Match(status, int(entities[first]), float(scores[first]), *runner_up)

    def _search(self, item: Listing, title: Title, year: int) -> Iterator[tuple[Hits, int]]:
        """Candidates, with the year that the title gives for them."""
        for variant in title.variants:
            for hits in self.names.candidates(variant, self._min_similarity(variant, year, item)):
                yield hits, variant.year or year
        wholes = [variant for variant in title.variants if variant.form == Form.WHOLE]
        if year and not title.is_series_or_set and not any(self._has_namesake(whole, year) for whole in wholes):
            yield from ((hits, year) for whole in wholes for hits in self.names.partial_candidates(whole, year))

    def _has_namesake(self, variant: TitleVariant, year: int) -> bool:
        years = self.years[self.names.exact(variant)]
        return bool(np.any(np.abs(years - year) <= self.settings.year_tolerance))

    def _min_similarity(self, variant: TitleVariant, year: int, item: Listing) -> float:
        """It takes a year or attributes, and no mere prior, to read an entity's very name as another's misspelling."""
        has_evidence = variant.year or year or item.attributes
        return 1 if not has_evidence and len(self.names.exact(variant)) else self.settings.min_similarity

    def _year_evidence(self, hits: Hits, year: int) -> NDArray[np.floating]:
        if year == NO_YEAR:
            return np.zeros(len(hits.entities))
        years = self.years[hits.entities]
        excess = np.abs(years - year) - self.settings.year_tolerance
        bands = np.append(np.add((NEAR_YEAR, *BEYOND_TOLERANCE), hits.uniqueness), OTHER_YEAR)
        evidence = np.where(years == year, SAME_YEAR, bands.take(excess, mode="clip"))
        undated = UNKNOWN_YEAR * self._dated_share + self.undated_odds.get(year, 0)
        evidence[years == NO_YEAR] = undated + min(hits.uniqueness, MOST_UNDATED_UNIQUENESS)
        return evidence

    def _doubts(self, hits: Hits, year: int) -> NDArray[np.floating]:
        is_backed = (np.abs(self.years[hits.entities] - year) <= self.settings.year_tolerance) & (year != NO_YEAR)
        return self.lookalike_weight * hits.doubt * np.where(is_backed, DOUBT_LEFT_BY_YEAR, 1)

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


def _scores(
    odds: NDArray[np.floating], priors: NDArray[np.floating], floors: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Priors choose freely among the candidates, but weigh against none of them only within limits."""
    leader = np.argmax(odds + priors)
    weights = np.exp(odds + priors - priors[leader] + min(max(priors[leader], floors[leader]), HIGHEST_PRIOR))
    return weights / (1 + weights.sum())
