"""How alike two items are, by who likes them and by what the catalogue says of them."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, sparse_matrix
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.words import item_texts, word_vectors

GRAPH_WEIGHT = 0.3
"""Where similar items best predicted validation likes, on both MovieLens and Amazon ratings."""
PRIOR_LIKES = 5
PRIOR_WORDS = 0.25


class ShrunkCosine:
    """a . b / sqrt((|a|^2 + prior) (|b|^2 + prior)), so that little evidence gives little similarity."""

    def __init__(self, rows: csr_array, prior: float) -> None:
        scales = (rows.power(2).sum(axis=1) + prior) ** -0.5
        self.rows = csr_array(rows * scales[:, None], dtype=np.float32)
        self.columns = self.rows.T.tocsr()

    def of(self, row: int) -> Array:
        """[n_rows]."""
        span = slice(*self.rows.indptr[row : row + 2])
        return self.rows.data[span] @ self.columns[self.rows.indices[span]]


class Likeness:
    """How alike items are by what the catalogue says of them: their facts, rare ones counting most, and their words."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    @cached_property
    def facts(self) -> ShrunkCosine:
        graph = self.catalogue.graph
        heads, _, tails = graph.triples.T
        # An item is its own neighbour, so that a fact between two items makes them alike.
        own = np.arange(graph.n_items)
        items, nodes = np.concatenate([heads, tails, own]), np.concatenate([tails, heads, own])
        is_item = items < graph.n_items
        neighbours = sparse_matrix(items[is_item], nodes[is_item], (graph.n_items, graph.n_nodes))
        counts = np.bincount(neighbours.indices)[neighbours.indices]
        neighbours.data = np.where(counts > 1, np.log1p(graph.n_items / counts), 0)
        neighbours.eliminate_zeros()
        return ShrunkCosine(neighbours, prior=np.log1p(graph.n_items) ** 2)

    @cached_property
    def words(self) -> ShrunkCosine:
        return ShrunkCosine(word_vectors(item_texts(self.catalogue)), PRIOR_WORDS)

    def to(self, histories: csr_array) -> Array:
        """[batch, n_items]: the sum of both cosines, over each history's items."""
        by_facts, by_words = ((histories @ each.rows @ each.columns).toarray() for each in (self.facts, self.words))
        return by_facts + by_words

    def of(self, item: int) -> Array:
        """[n_items]."""
        return self.facts.of(item) + self.words.of(item)

    def has_neighbours(self, items: Array) -> bool:
        return bool(len(items) and (self.facts.rows[items].nnz or self.words.rows[items].nnz))


class Similarity:
    """The weighted mean of two cosines: of the items' likers, and of their facts.

    Words count too for an item that nobody likes, and for candidates that came after training.
    It does not ask the model, whose scores for a history of one item mostly say what is popular.
    """

    def __init__(self, likers: csr_array, likeness: Likeness, n_trained: int) -> None:
        self.tastes = ShrunkCosine(likers.astype(np.float32), PRIOR_LIKES)
        self.likeness, self.n_trained = likeness, n_trained

    def shares(self, item: int) -> tuple[Array, Array]:
        """Each item's [n_items] similarity to `item`, from 0 to 1, and the part of it that facts and words carry."""
        by_graph, tastes = GRAPH_WEIGHT * self.likeness.facts.of(item), self.tastes.of(item)
        first = self.n_trained if tastes[item] else 0
        if first < len(by_graph):
            by_graph[first:] += GRAPH_WEIGHT * self.likeness.words.of(item)[first:]
        return by_graph + (1 - GRAPH_WEIGHT) * tastes, by_graph
