import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.data.catalogue import EDITION_OF, build_catalogue
from kgrec.models.testing.planted import planted_catalogue

NO_NAMES = pd.DataFrame({"entity": [], "name": []}, dtype=str)


def catalogue_of(links, facts):
    links = pd.DataFrame(links, columns=["item", "entity"], dtype=str).assign(title="", name="")
    triples = pd.DataFrame(facts, columns=["head", "relation", "tail"], dtype=str).assign(head_is_item=False)
    return build_catalogue(links, triples, NO_NAMES)


def edges(catalogue):
    kinds = ["item"] * len(catalogue.items) + ["entity"] * catalogue.graph.n_nodes
    nodes = [f"{kind} {node}" for kind, node in zip(kinds, catalogue.node_ids, strict=False)]
    return {(nodes[h], catalogue.relations[r], nodes[t]) for h, r, t in catalogue.graph.triples}


def test_item_7_is_not_entity_7():
    catalogue = catalogue_of([("7", ""), ("8", "1")], [("7", "likes", "1")])
    assert edges(catalogue) == {("entity 7", "likes", "item 8")}


def test_editions_each_carry_the_facts_of_their_film():
    catalogue = catalogue_of([("dvd", "film"), ("vhs", "film"), ("z", "")], [("film", "genre", "noir")])
    assert catalogue.graph.editions.tolist() == [0, 0, 2]
    for edition in ("item dvd", "item vhs"):
        assert {(edition, "genre", "entity noir"), (edition, EDITION_OF, "entity film")} <= edges(catalogue)
    genre = catalogue.graph.triples[:, 1] == catalogue.relations.index("genre")
    assert len(set(catalogue.graph.facts[genre])) == 1


def test_an_item_carries_the_facts_of_all_its_entities():
    catalogue = catalogue_of([("box", "a"), ("box", "b")], [("a", "by", "x"), ("b", "by", "y")])
    assert edges(catalogue) == {("item box", "by", "entity x"), ("item box", "by", "entity y")}


IDS = st.sampled_from("abcde")


@given(
    st.lists(st.tuples(IDS, IDS | st.just("")), min_size=1, unique=True),
    st.lists(st.tuples(IDS, st.sampled_from("rs"), IDS), unique=True),
)
def test_row_order_leaves_no_trace(links, facts):
    first, second = catalogue_of(links, facts), catalogue_of(links[::-1], facts[::-1])
    assert first.node_ids == second.node_ids
    for name in ("triples", "facts", "editions"):
        np.testing.assert_array_equal(getattr(first.graph, name), getattr(second.graph, name))


def test_a_shuffled_graph_keeps_its_degrees_and_loses_its_facts():
    graph = planted_catalogue().graph
    shuffled = graph.shuffled(seed=0)
    for ends in ([0, 1], [1, 2]):
        assert sorted(map(tuple, graph.triples[:, ends])) == sorted(map(tuple, shuffled.triples[:, ends]))
    assert len(set(map(tuple, graph.triples)) & set(map(tuple, shuffled.triples))) < len(graph.triples) / 3
