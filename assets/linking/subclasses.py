"""The hierarchy of a graph's types: an animated film is a film."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.tables import TEXT, read_table

WIKIDATA_FILM = "Q11424"
WIKIDATA_FILM_KINDS = {
    "Q24862": "short film",
    "Q24869": "feature film",
    "Q93204": "documentary film",
    "Q202866": "animated film",
    "Q226730": "silent film",
    "Q229390": "3D film",
    "Q506240": "television film",
    "Q17517379": "animated short film",
    "Q20650540": "anime film",
    "Q29168811": "animated feature film",
}
"""An extract of Wikidata often has its films' statements, and none about their types."""


class TypeHierarchy:
    def __init__(self, facts: Path) -> None:
        stated = read_table(facts, "subclasses")
        usual = {"type": list(WIKIDATA_FILM_KINDS), "parent": [WIKIDATA_FILM] * len(WIKIDATA_FILM_KINDS)}
        self._pairs = pa.concat_tables([stated, pa.table(usual, stated.schema)])

    def with_subclasses(self, types: Iterable[str]) -> set[str]:
        return _reached(self._pairs, types, "parent", "type")

    def superclasses(self, types: Iterable[str]) -> dict[str, set[str]]:
        """For each type, itself and all those above it."""
        types = set(types)
        above = _rows(self._pairs, "type", _reached(self._pairs, types, "type", "parent"))
        return {name: _reached(above, [name], "type", "parent") for name in types}


def _reached(pairs: pa.Table, types: Iterable[str], start: str, end: str) -> set[str]:
    found = newest = set(types)
    while newest := set(_rows(pairs, start, newest)[end].to_pylist()) - found:  # Wikidata's classes have cycles.
        found = found | newest
    return found


def _rows(pairs: pa.Table, column: str, types: set[str]) -> pa.Table:
    return pairs.filter(pc.is_in(pairs[column], pa.array(types, TEXT)))
