"""Reasons in plain English."""

import re
from collections.abc import Sequence

from kgrec.models.data.catalogue import EDITION_OF
from kgrec.models.serving.paths import Step
from kgrec.models.serving.results import Fact, ReasonKind

NOUNS = {
    "actors": "actor",
    "authors": "author",
    "cast": "actor",
    "categories": "category",
    "countries": "country",
    "directed by": "director",
    "directors": "director",
    "edited by": "editor",
    "genres": "genre",
    "languages": "language",
    "produced by": "producer",
    "star": "actor",
    "starring": "actor",
    "tags": "tag",
    "writers": "writer",
    "written by": "writer",
}
SHARED = {
    "actor": "which also stars {}",
    "author": "which is also by {}",
    "country": "which is also from {}",
    "director": "which was also directed by {}",
    "producer": "which was also produced by {}",
    "writer": "which was also written by {}",
    EDITION_OF: "which also includes {}",
}


def relation_name(relation: str) -> str:
    """The last part of a relation's id, in words: `film.film.directed_by` is "director"."""
    last = ([part for part in re.split(r"[./#:<>|]", relation) if part] or [relation])[-1]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", last).lower().strip()
    return NOUNS.get(words, words)


def reason_text(kind: ReasonKind, opening: str, path: Sequence[Step], co_likers: int) -> str:
    """`co_likers` counts the users who like both items."""
    if co_likers:
        taste = f"{_people(co_likers)} who liked it liked this too (collaborative)"
    else:
        taste = "the two appeal to people of similar taste (collaborative)"
    if kind == "collaborative":
        return f"{opening}, and {taste}"
    link = f"{opening}, {_path_clause(path)}"
    return link if kind == "graph" else f"{link}, and {taste}"


def popularity_text(likes: int) -> str:
    if not likes:
        return "nothing that you liked raises its score, and nobody has liked it yet"
    return f"{_people(likes)} liked it (popularity)"


def _people(count: int) -> str:
    return f"{count:,} {'person' if count == 1 else 'people'}"


def _path_clause(path: Sequence[Step]) -> str:
    facts = [step.fact for step in path]
    if not path:
        return "which the model places near it by their graph facts"
    if len(path) == 2 and path[0].forward and not path[1].forward:
        ours, theirs, shared = *(relation_name(fact.relation) for fact in facts), facts[0].tail_name
        if ours == theirs:
            return SHARED[ours].format(shared) if ours in SHARED else f"which shares the {ours} {shared}"
        if not _is_phrase(ours) and not _is_phrase(theirs):
            return f"whose {ours} {shared} is also this one's {theirs}"
    return "and " + " and ".join(map(_statement, facts))


def _is_phrase(name: str) -> bool:
    """Whether a relation reads as "X is born in Y" and not as "X's director is Y"."""
    return name.rpartition(" ")[2] in ("at", "by", "for", "from", "in", "of", "on", "to", "with")


def _statement(fact: Fact) -> str:
    name = relation_name(fact.relation)
    if name == "actor":
        return f"{fact.head_name} stars {fact.tail_name}"
    if name == EDITION_OF:
        return f"{fact.head_name} is an edition of {fact.tail_name}"
    if _is_phrase(name):
        return f"{fact.head_name} is {name} {fact.tail_name}"
    return f"{fact.head_name} has the {name} {fact.tail_name}"
