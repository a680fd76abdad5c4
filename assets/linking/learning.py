"""Builds the matcher for one graph and one catalogue."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from kgrec.assets.linking.attributes import AttributeEvidence
from kgrec.assets.linking.candidates import Candidates, names_of
from kgrec.assets.linking.matcher import Listing, Matcher
from kgrec.assets.linking.name_index import NameIndex
from kgrec.assets.linking.priors import learn_priors, undated_odds
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.linking.variants import NO_YEAR, Form, Title, read_title

Anchor = tuple[Listing, Title, int]
"""An item whose title is the name of exactly one entity, and that entity."""

FEWEST_DATED = 20
SPELLING_SAMPLE = 4000
PRESUMED_LOOKALIKES = 50
"""It takes many more near names than this to show that a catalogue is badly spelt."""


def build_matcher(candidates: Candidates, sample: Sequence[Listing], settings: LinkingSettings) -> Matcher:
    """`sample` shows what the catalogue stocks, and how far its years and attributes can be trusted."""
    names = NameIndex(candidates.names(), candidates.years())
    years = names.years
    facts, described = candidates.facts()

    anchors = list(_anchors(sample, names))
    entities = np.array([entity for _, _, entity in anchors], np.int32)
    media = np.array([title.medium for _, title, _ in anchors], np.int32)
    attributes = AttributeEvidence(
        _named_facts(candidates, facts, described) if any(item.attributes for item in sample) else (),
        len(years),
        [item.attributes for item in sample],
        [(item.attributes, entity) for item, _, entity in anchors],
    )
    priors = learn_priors(facts, years, candidates.seniority(), entities, media)
    weight = _lookalike_weight(sample, names, settings.min_similarity)
    editions = _years_are_editions(anchors, years)
    stated = np.array([title.year or (NO_YEAR if editions else item.year) for item, title, _ in anchors], np.int32)
    undated = undated_odds(stated[stated != NO_YEAR], years[entities[stated != NO_YEAR]] == NO_YEAR)
    return Matcher(settings, names, priors, attributes, editions, weight, undated)


def _anchors(sample: Sequence[Listing], names: NameIndex) -> Iterator[Anchor]:
    for item in sample:
        title = read_title(item.title)
        bearers = set(names.exact(title.variants[0]).tolist()) if title.variants else set()
        if len(bearers) == 1:
            yield item, title, bearers.pop()


def _years_are_editions(anchors: Sequence[Anchor], years: NDArray[np.int32]) -> bool:
    delays = [item.year - years[entity] for item, _, entity in anchors if NO_YEAR not in (item.year, years[entity])]
    return len(delays) >= FEWEST_DATED and bool(np.mean(np.array(delays) > 1) > 0.25)


def _lookalike_weight(sample: Sequence[Listing], names: NameIndex, min_similarity: float) -> float:
    """Titles that are names show how often chance gives a near name too. Any excess among the others is misspelling."""
    has_near: dict[bool, list[bool]] = {True: [], False: []}
    for item in sample[:SPELLING_SAMPLE]:
        if variants := read_title(item.title).variants:
            is_name = any(len(names.exact(variant)) for variant in variants if variant.form == Form.WHOLE)
            has_near[is_name].append(bool(names.near_keys(variants[0].key, min_similarity)))
    by_chance = len(has_near[False]) * sum(has_near[True]) / max(len(has_near[True]), 1)
    share = (by_chance + PRESUMED_LOOKALIKES) / (sum(has_near[False]) + PRESUMED_LOOKALIKES)
    return float(np.interp(share, (0.4, 0.8), (0, 1)))


def _named_facts(
    candidates: Candidates, facts: csr_array, described: pa.Table
) -> Iterator[tuple[str, str, NDArray[np.int32]]]:
    by_fact = facts.tocsc()
    names = names_of(candidates.folder, described["neighbour"]).to_pylist()
    for column, (relation, name) in enumerate(zip(described["relation"].to_pylist(), names, strict=True)):
        if name:
            yield relation, name, by_fact.indices[by_fact.indptr[column] : by_fact.indptr[column + 1]]
