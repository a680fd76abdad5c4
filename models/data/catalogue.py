"""Items with their attributes, their graph, and the names of both."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from kgrec.models.arrays import Array
from kgrec.models.data.queries import Editions
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.graph import Graph

EDITION_OF = "edition of"


@dataclass(frozen=True, eq=False)
class Catalogue:
    items: Vocabulary
    graph: Graph
    node_ids: list[str]
    """Per node: the item's id for the first `len(items)`, then entity ids."""
    node_names: list[str]
    """Per node: the title or name, or the id where it has none."""
    relations: list[str]
    attributes: pa.Table | None = None
    """A row per item: each column of the user's catalogue, with its own name and type."""

    @classmethod
    def numbered(cls, graph: Graph) -> "Catalogue":
        """Of a graph whose nodes and relations go by their numbers."""
        ids = list(map(str, range(graph.n_nodes)))
        return cls(Vocabulary(ids[: graph.n_items]), graph, ids, ids, list(map(str, range(graph.n_relations))))

    @cached_property
    def editions(self) -> Editions:
        return Editions(self.graph.editions)

    @property
    def titles(self) -> list[str]:
        return self.node_names[: len(self.items)]


def build_catalogue(links: pd.DataFrame, triples: pd.DataFrame, names: pd.DataFrame) -> Catalogue:
    """Number the items and entities. The result does not depend on the order of any rows.

    `links` has item, entity (empty if none), title and name, for every item. `triples` has head, relation,
    tail and head_is_item. `names` has entity and name.

    An entity with one item becomes that item's node. An entity with several keeps a node of its own, and
    each edition gets a copy of its facts and an edge to it.
    """
    links = links.fillna({"entity": "", "title": "", "name": ""}).sort_values(["item", "entity"])
    described = links.drop_duplicates("item")
    items = Vocabulary(described["item"])
    linked = links.loc[links["entity"] != "", ["item", "entity"]].drop_duplicates()
    linked["node"] = items.numbers(linked["item"])
    is_shared = linked.duplicated("entity", keep=False)
    sole, shared = linked[~is_shared], linked[is_shared]

    triples = triples.sort_values(["head_is_item", "head", "relation", "tail"], ignore_index=True)
    from_item = triples["head_is_item"].to_numpy(bool)
    mentioned = pd.concat([triples.loc[~from_item, "head"], triples["tail"], shared["entity"]])
    others = pd.Index(mentioned.unique()).difference(pd.Index(sole["entity"]))
    entities = pd.Index(sole["entity"]).append(others)
    entity_nodes = np.concatenate([sole["node"], len(items) + np.arange(len(others))]).astype(np.int64)

    def nodes_of(ids: pd.Series) -> Array:
        return entity_nodes[entities.get_indexer(pd.Index(ids))]

    heads = np.empty(len(triples), np.int64)
    heads[from_item] = items.numbers(triples.loc[from_item, "head"])
    heads[~from_item] = nodes_of(triples.loc[~from_item, "head"])
    relations, relation_names = pd.factorize(triples["relation"], sort=True)
    facts = pd.DataFrame({"head": heads, "relation": relations, "tail": nodes_of(triples["tail"])})
    editions = pd.DataFrame(
        {
            "head": shared["node"].to_numpy(),
            "relation": len(relation_names),
            "tail": nodes_of(shared["entity"]),
        }
    )
    edges = _copy_to_editions(facts, editions).sort_values(["head", "relation", "tail"]).to_numpy(np.int64)
    relation_list = [*relation_names, *([EDITION_OF] if len(shared) else [])]
    graph = Graph(
        n_items=len(items),
        n_nodes=len(items) + len(others),
        n_relations=len(relation_list),
        triples=np.ascontiguousarray(edges[:, :3]),
        facts=edges[:, 3].copy(),
        editions=_first_editions(linked, len(items)),
    )
    titles = [title or name or item for item, title, name in described[["item", "title", "name"]].to_numpy()]
    name_of = dict(names.sort_values("name", ascending=False)[["entity", "name"]].to_numpy())
    other_names = [name_of.get(entity, entity) for entity in others]
    return Catalogue(items, graph, [*items.ids, *others], titles + other_names, relation_list)


def _copy_to_editions(facts: pd.DataFrame, editions: pd.DataFrame) -> pd.DataFrame:
    """Columns head, relation, tail and fact. One end is copied at a time, so the size stays linear."""
    everything = pd.concat([facts, editions], ignore_index=True).assign(fact=lambda rows: rows.index)
    stated = everything.iloc[: len(facts)]
    copies = []
    for end in ("head", "tail"):
        owners = pd.DataFrame({end: editions["tail"], "edition": editions["head"]})
        copied = stated.merge(owners, on=end)
        copies.append(copied.assign(**{end: copied["edition"]}).drop(columns="edition"))
    return pd.concat([everything, *copies]).drop_duplicates(["head", "relation", "tail"])


def _first_editions(linked: pd.DataFrame, n_items: int) -> Array:
    entities_of: dict[int, list[str]] = {}
    for node, entity in zip(linked["node"], linked["entity"], strict=True):
        entities_of.setdefault(node, []).append(entity)
    first_with: dict[tuple[str, ...], int] = {}
    editions = np.arange(n_items)
    for node, entities in entities_of.items():
        editions[node] = first_with.setdefault(tuple(entities), node)
    return editions
