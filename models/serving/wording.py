"""Reasons in plain English."""

import re
from collections.abc import Sequence

from kgrec.models.data.catalogue import EDITION_OF
from kgrec.models.serving.audience import Crowd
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


def deed(verb: str, what: str, whose: str = "your") -> str:
    """A verb with its object, as in "bought it" and "put it in their cart"."""
    return re.sub(r"^\w+(?: on)?", lambda start: f"{start[0]} {what}", verb.replace("your", whose))


def reason_text(kind: ReasonKind, opening: str, path: Sequence[Step], co_likers: Crowd) -> str:
    if co_likers.size:
        it, this = (deed(co_likers.verb, what, "their") for what in ("it", "this"))
        taste = f"{_people(co_likers.size)} who {it} {this} too (collaborative)"
    else:
        taste = "the two appeal to people of similar taste (collaborative)"
    if kind == "collaborative":
        return f"{opening}, and {taste}"
    link = f"{opening}, {_path_clause(path)}"
    return link if kind == "graph" else f"{link}, and {taste}"


def likeness_text(opening: str, path: Sequence[Step], by_words: bool) -> str:
    """For an item that no ratings place. `by_words` says that words tie the two more than facts do."""
    if path:
        return f"{opening}, {_path_clause(path)}{', and is described in similar words' if by_words else ''}"
    if by_words:
        return f"{opening}, which is described in similar words"
    return f"{opening}, and items like it go with items like this one"


def repeat_text(verb: str, times: int) -> str:
    return f"you {deed(verb, 'it')} {'before' if times == 1 else 'twice' if times == 2 else f'{times:,} times'}"


def popularity_text(likers: Crowd) -> str:
    if not likers.size:
        return "nothing that you liked raises its score, and nobody has liked it yet"
    return f"{_people(likers.size)} {deed(likers.verb, 'it', 'their')} (popularity)"


def trend_text(likers: Crowd, days: int) -> str:
    period = "day" if days == 1 else f"{days:,} days"
    return f"{_people(likers.size)} {deed(likers.verb, 'it', 'their')} in the latest {period} (trending)"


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
