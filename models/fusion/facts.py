"""The graph as a table of features: the nodes that lie next to each item."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array

from kgrec.models.arrays import Array, State, sparse_from_state, sparse_matrix, sparse_to_state
from kgrec.models.fusion.scaling import TINY, averaging, pattern, scaled
from kgrec.models.graph import Graph

MEDIATOR_DEGREE = 8
"""A node with at most this many neighbours is looked through, as Freebase's cast nodes need."""
SECOND_HOP = 0.5


@dataclass(frozen=True, eq=False)
class GraphFeatures:
    """Only features that two items share are kept. An item is its own feature, so linked items share one."""

    table: csr_array
    """[n_items, n_features]: 1 for a neighbour and `SECOND_HOP` past a mediator."""
    relations: Array
    """[n_features]: the relation of most edges at the feature's node."""

    @classmethod
    def of(cls, graph: Graph) -> "GraphFeatures":
        heads, relations, tails = graph.triples.T
        ends = np.r_[heads, tails]
        links = pattern(sparse_matrix(ends, np.r_[tails, heads], (graph.n_nodes, graph.n_nodes)))
        near = links[: graph.n_items]
        mediators = graph.n_items + np.flatnonzero(np.diff(links.indptr)[graph.n_items :] <= MEDIATOR_DEGREE)
        beyond = pattern(near[:, mediators] @ links[mediators]) * SECOND_HOP
        table = near.maximum(beyond).maximum(eye_array(*near.shape, dtype=np.float32, format="csr"))
        shared = np.flatnonzero(np.bincount(table.indices, minlength=graph.n_nodes) > 1)
        edges = sparse_matrix(ends, np.tile(relations, 2), (graph.n_nodes, max(graph.n_relations, 1)))
        return cls(table[:, shared], edges[shared].argmax(1) if len(shared) else shared)

    @cached_property
    def frequencies(self) -> Array:
        """[n_features]: the items that have each."""
        return np.bincount(self.table.indices, minlength=self.table.shape[1]).astype(np.float32)

    @cached_property
    def vectors(self) -> csr_array:
        """[n_items, n_features] of unit length, with rare features counting more."""
        weighted = scaled(self.table, columns=np.log(self.table.shape[0] / self.frequencies))
        return scaled(weighted, rows=(weighted.power(2).sum(1) + TINY) ** -0.5)

    @cached_property
    def leaving(self) -> csr_array:
        """[n_items, n_features]: a random step from an item to one of its features."""
        return averaging(pattern(self.table))

    @cached_property
    def arriving(self) -> csr_array:
        """[n_items, n_features]: a random step from a feature to one of its items."""
        return scaled(pattern(self.table), columns=1 / self.frequencies)

    def walk_by_relation(self, shares: csr_array, items: Array, n_relations: int) -> Array:
        """[n_relations]: how much of one user's walk through a feature reaches `items` by each relation."""
        through = (shares @ self.leaving).toarray()[0] * self.arriving[items].sum(0)
        return np.bincount(self.relations, through, minlength=n_relations)

    def neighbour_means(self, values: Array) -> list[Array]:
        """The mean of `values` [n_items] over the other items with shared features, weighted in two ways."""
        means = []
        for left, right, shrinkage in ((self.vectors, self.vectors, 0.5), (self.arriving, pattern(self.table), 0.1)):
            own = (left * right).sum(1)
            total, weight = (left @ (right.T @ each) - own * each for each in (values, np.ones_like(values)))
            means.append(total / (weight + shrinkage))
        return means

    def state(self) -> State:
        return {**sparse_to_state("facts", self.table), "facts.relations": self.relations}

    @classmethod
    def from_state(cls, state: State) -> "GraphFeatures":
        return cls(sparse_from_state("facts", state), state["facts.relations"])
