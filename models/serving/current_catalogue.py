"""A version's catalogue, brought up to date with the item file."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.data.words import item_texts
from kgrec.models.graph import Graph


def current_catalogue(trained: Catalogue, columns: pa.Table, facts: pa.Table | None) -> Catalogue:
    """`columns` has a row for each item of the file, and `facts` has item, attribute and value.

    New items are numbered after the others, and the others keep their facts. One that the file lacks is unavailable.
    """
    listed = columns["item"].to_pylist()
    catalogue = _with_items(trained, sorted(item for item in listed if item not in trained.items), facts)
    attributes = columns.take(pc.index_in(pa.array(catalogue.items.ids, pa.string()), columns["item"]))
    titles = [new or old for new, old in zip(attributes["title"].to_pylist(), catalogue.titles, strict=True)]
    return replace(catalogue, node_names=titles + catalogue.node_names[len(titles) :], attributes=attributes)


def describes_alike(ours: Catalogue, theirs: Catalogue) -> bool:
    """Whether they have the same items, words and facts, and so differ only in columns such as stock and price."""
    return (
        (ours.node_ids, ours.node_names, ours.relations) == (theirs.node_ids, theirs.node_names, theirs.relations)
        and np.array_equal(ours.graph.triples, theirs.graph.triples)
        and item_texts(ours) == item_texts(theirs)
    )


def _with_items(trained: Catalogue, new: list[str], facts: pa.Table | None) -> Catalogue:
    if not new:
        return trained
    graph, first = trained.graph, len(trained.items)
    items = Vocabulary([*trained.items.ids, *new])
    entities = {entity: node for node, entity in enumerate(trained.node_ids[first:], len(items))}
    relations = {name: number for number, name in enumerate(trained.relations)}
    names, added = [*trained.titles, *new, *trained.node_names[first:]], []
    for fact in facts.filter(pc.is_in(facts["item"], pa.array(new))).to_pylist() if facts else ():
        # The id that training gives a catalogue's value.
        node = entities.setdefault(f"{fact['attribute']}:{fact['value']}", len(names))
        if node == len(names):
            names.append(fact["value"])
        added.append((items.numbers([fact["item"]])[0], relations.setdefault(fact["attribute"], len(relations)), node))

    moved = graph.triples.copy()
    moved[:, ::2] += len(new) * (moved[:, ::2] >= first)
    triples = np.concatenate([moved, np.array(added, np.int64).reshape(-1, 3)])
    sources = np.concatenate([graph.facts, graph.facts.max(initial=0) + 1 + np.arange(len(added))])
    editions = np.concatenate([graph.editions, np.arange(first, len(items))])
    wider = Graph(len(items), len(names), len(relations), triples, sources, editions).with_triples(triples, sources)
    return Catalogue(items, wider, [*items.ids, *entities], names, list(relations))
