from itertools import pairwise

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.data.catalogue import EDITION_OF, build_catalogue
from kgrec.models.serving.audience import Crowd
from kgrec.models.serving.paths import PathFinder
from kgrec.models.serving.wording import reason_text, relation_name

LINKS = {"Titanic": "m.t", "Inception": "m.i", "Heat DVD": "m.h", "Heat VHS": "m.h"}
DRAMAS = [(film, "genre", "drama") for film in ["m.t", "m.i", *(f"m.{n}" for n in range(20))]]


def catalogue_of(facts):
    links = pd.DataFrame({"item": list(LINKS), "entity": list(LINKS.values()), "title": "", "name": ""})
    triples = pd.DataFrame(facts, columns=["head", "relation", "tail"], dtype=str).assign(head_is_item=False)
    entities = sorted({*triples["head"], *triples["tail"]} - {"nameless"})
    names = pd.DataFrame({"entity": entities, "name": [entity.title() for entity in entities]})
    return build_catalogue(links, triples, names)


def sentence(facts):
    catalogue = catalogue_of(facts)
    path = PathFinder(catalogue).between(*catalogue.items.numbers(["Titanic", "Inception"]))
    return reason_text("graph", "you liked Titanic", path, Crowd(0, "liked")).removeprefix("you liked Titanic, ")


def shared(relation, entity):
    return [("m.t", relation, entity), ("m.i", relation, entity)]


@pytest.mark.parametrize(
    ("facts", "text"),
    [
        (DRAMAS, "which shares the genre Drama"),
        (DRAMAS + shared("film.performance.actor", "leo"), "which also stars Leo"),
        (DRAMAS + shared("/film/film/directed_by", "jim"), "which was also directed by Jim"),
        (DRAMAS + shared("actor", "nameless"), "which shares the genre Drama"),
        ([("m.t", "directors", "jim"), ("m.i", "actors", "jim")], "whose director Jim is also this one's actor"),
        ([*DRAMAS, ("m.i", "prequel", "m.t")], "and Inception has the prequel Titanic"),
        (
            [("m.t", "actor", "al"), ("m.i", "actor", "bo"), ("al", "married_to", "bo")],
            "and Titanic stars Al and Al is married to Bo and Inception stars Bo",
        ),
        (
            [("m.t", "actor", "al"), ("m.h", "actor", "al"), ("m.h", "actor", "bo"), ("m.i", "actor", "bo")],
            "which the model places near it by their graph facts",
        ),
    ],
)
def test_the_most_specific_path_is_put_into_words(facts, text):
    assert sentence(facts) == text


@pytest.mark.parametrize(
    ("relation", "name"),
    [("http://dbpedia.org/ontology/musicComposer", "music composer"), ("film.film.genre", "genre"), ("7", "7")],
)
def test_relations_are_named_by_their_last_part(relation, name):
    assert relation_name(relation) == name


nodes = st.sampled_from(["m.t", "m.i", "m.h", "a", "b", "c", "d"])


@given(st.lists(st.tuples(nodes, st.sampled_from(["r", "s"]), nodes), min_size=1, max_size=10, unique=True))
def test_a_path_joins_its_ends_with_stated_facts(facts):
    catalogue = catalogue_of(facts)
    finder = PathFinder(catalogue)
    for start, end in [("Titanic", "Inception"), ("Heat DVD", "Titanic"), ("Inception", "Heat VHS")]:
        path = finder.between(*catalogue.items.numbers([start, end]))
        hops = [(step.fact.head, step.fact.tail)[:: 1 if step.forward else -1] for step in path]
        if path:
            assert all(a[1] == b[0] for a, b in pairwise([(None, start), *hops, (end, None)]))
            assert len({target for _, target in hops}) == len(hops)
        else:
            tails = [{t for h, _, t in facts if h == LINKS[item] and t in "abcd"} for item in (start, end)]
            assert not tails[0] & tails[1]
        for fact in (step.fact for step in path if step.fact.relation != EDITION_OF):
            assert (LINKS.get(fact.head, fact.head), fact.relation, LINKS.get(fact.tail, fact.tail)) in facts
