"""What each relation of Freebase, DBpedia, Wikidata and the common vocabularies is for."""

import re
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import lru_cache

CHAIN = ".."
"""Joins the two relations around a collapsed mediator node, as FB15k-237's do once their slashes are dots."""


class Kind(IntEnum):
    EDGE = 0
    NAME = 1
    ALIAS = 2
    TYPE = 3
    YEAR = 4
    SUBCLASS = 5
    BOOKKEEPING = 6
    BULK = 7
    UNWANTED = 8


SKIPPED = {
    Kind.BOOKKEEPING: "key, description or other bookkeeping",
    Kind.BULK: "about a music track, TV episode, measurement or user's base (`relations` can keep these)",
    Kind.UNWANTED: "relation not in `relations`",
}

_IN_VOCABULARY = r"^(https?://.*[/#]|\w+:)"
_PURPOSES = {
    Kind.NAME: rf"type\.object\.name|(.*rdf-schema#|rdfs:)label|({_IN_VOCABULARY})?(name|title|prefLabel)",
    Kind.ALIAS: rf"common\.topic\.alias|P1476|({_IN_VOCABULARY})?(alias|altLabel|alternateName|originalTitle)",
    Kind.TYPE: r"type\.object\.type|(.*rdf-syntax-ns#|rdf:)?type|P31",
    Kind.YEAR: (
        r"film\.film\.initial_release_date|(music\.album|cvg\.computer_videogame)\.release_date"
        r"|book\.(written_work\.date_of_first_publication|book_edition\.publication_date)"
        r"|tv\.tv_program\.air_date_of_first_episode|P577"
        rf"|({_IN_VOCABULARY})?(year|release_?(date|year)|released|datePublished|publication_?date|issued)"
    ),
    Kind.SUBCLASS: r"(.*rdf-schema#|rdfs:)?subClassOf",
    Kind.BOOKKEEPING: (
        r"(type|common|freebase|dataworld|kg|pipeline|key|atom|community)\.\w+\..*|.*rdf\.freebase\.com/key/.*"
        r"|https?://(www\.w3\.org/(1999|2000|2002|ns)|wikiba\.se|www\.wikidata\.org/prop|creativecommons\.org)/.*"
        r"|(owl|rdfs?):.*|P(910|1343|5008|6104)"
        rf"|{_IN_VOCABULARY}(wikiPage\w*|(isP|p)rimaryTopic(Of)?|sameAs|about|isPartOf|homepage|page|url|image"
        r"|depiction|thumbnail|abstract|description|hypernym)"
    ),
}
_PATTERNS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _PURPOSES.items()}

# Most of Freebase's entities are of these types, and they are seldom what anyone recommends.
_BULK_TYPES = (
    "music.recording",
    "music.release_track",
    "music.release",
    "music.track",
    "music.single",
    "music.track_contribution",
    "tv.tv_series_episode",
    "book.isbn",
    "book.pagination",
    "location.geocode",
)
_BULK_RELATIONS = ("base.", "user.", "measurement_unit.", "music.artist.track", "tv.tv_program.episodes")
_FREEBASE_PROPERTY = re.compile(r"\w+\.\w+\.[\w.]+")


@lru_cache(maxsize=1 << 16)
def purpose(relation: str) -> Kind:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(relation)), Kind.EDGE)


class Relations:
    """The `relations` setting. Its patterns match a whole relation, or the last part of an IRI."""

    def __init__(self, patterns: list[str] | None) -> None:
        self.patterns = patterns
        self._legs = [leg for pattern in patterns or () for leg in pattern.split(CHAIN)]
        self.bulk_types = [
            kind
            for kind in _BULK_TYPES
            if not any(leg.startswith(f"{kind}.") or fnmatchcase(f"{kind}.", leg) for leg in self._legs)
        ]
        self._bulk = (*(f"{kind}." for kind in self.bulk_types), *_BULK_RELATIONS)

    def wanted(self, relation: str) -> bool:
        if self.patterns is None:
            return True
        spellings = (relation, re.split("[/#]", relation)[-1])
        return any(fnmatchcase(spelling, leg) for leg in (*self.patterns, *self._legs) for spelling in spellings)

    def kind(self, relation: str) -> Kind:
        """For a dump, or a table with names. Linking follows subclasses, whether or not they are wanted as edges."""
        kind = self._kind(relation)
        return Kind.SUBCLASS if kind != Kind.EDGE and relation == "P279" else kind

    def _kind(self, relation: str) -> Kind:
        if (kind := purpose(relation)) != Kind.EDGE or (self.patterns and self.wanted(relation)):
            return kind
        if relation.startswith(self._bulk):
            return Kind.BULK
        return Kind.EDGE if self.patterns is None or self._may_continue(relation) else Kind.UNWANTED

    def _may_continue(self, relation: str) -> bool:
        """`film.film.starring` is of no use without `film.performance.actor`, so its domain stays for now."""
        domain = relation.partition(".")[0]
        same_domain = any(leg.partition(".")[0] == domain or leg.startswith("*") for leg in self._legs)
        return same_domain and bool(_FREEBASE_PROPERTY.fullmatch(relation))
