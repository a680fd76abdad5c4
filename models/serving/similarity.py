"""How alike two items are, by who likes them and by what the catalogue says of them."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, sparse_matrix
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.words import item_texts, word_vectors
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.products import dense_product, inner_products, product_at
from kgrec.models.numerics.topk import FEW_SCORES

GRAPH_WEIGHT = 0.3
"""Where similar items best predicted validation likes, on both MovieLens and Amazon ratings."""
PRIOR_LIKES = 5
PRIOR_WORDS = 0.25
MOST_TERMS, SAMPLED_ENTRIES = 50_000, 256


class ShrunkCosine:
    """a . b / sqrt((|a|^2 + prior) (|b|^2 + prior)), so that little evidence gives little similarity."""

    def __init__(self, rows: csr_array, prior: float) -> None:
        scales = (rows.power(2).sum(axis=1) + prior) ** -0.5
        self.rows = csr_array(rows * scales[:, None], dtype=np.float32)
        self.columns = self.rows.T.tocsr()

    def of(self, row: int) -> Array:
        """[n_rows]."""
        return self.to(self._row(row))[0]

    def to(self, profiles: csr_array) -> Array:
        """[batch, n_rows], for [batch, columns] sums of rows."""
        if profiles.shape[0] * self.rows.shape[0] <= FEW_SCORES:
            return (profiles @ self.columns).toarray()
        return dense_product(profiles, self.columns)

    def between(self, row: int, others: Array) -> Array:
        """`of(row)[others]`. On a large catalogue, where the rows are very long, it is estimated from a sample."""
        if not is_large(self.rows.shape[0]):
            return self.of(row)[others]
        own, starts = self._row(row), self.rows.indptr
        if own.nnz + (starts[others + 1] - starts[others]).sum() <= MOST_TERMS:
            return inner_products(own, self.rows, others[None])[0]
        step = max(1, -(-own.nnz // SAMPLED_ENTRIES))
        return step * product_at(self._row(row, step), self.columns, others[None])[0]

    def _row(self, row: int, step: int = 1) -> csr_array:
        span = slice(self.rows.indptr[row], self.rows.indptr[row + 1], step)
        data, indices = self.rows.data[span].copy(), self.rows.indices[span].copy()
        return csr_array((data, indices, np.array([0, len(data)], indices.dtype)), (1, self.rows.shape[1]))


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
        by_facts, by_words = (each.to(histories @ each.rows) for each in (self.facts, self.words))
        return by_facts + by_words

    def between(self, item: int, others: Array) -> Array:
        return self.facts.between(item, others) + self.words.between(item, others)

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

    def shares(self, item: int, others: Array | None = None) -> tuple[Array, Array]:
        """The similarity to `item` of `others`, or of all, from 0 to 1, and the part that facts and words carry."""

        def by(cosine: ShrunkCosine) -> Array:
            return cosine.of(item) if others is None else cosine.between(item, others)

        by_graph, starts = by(self.likeness.facts), self.tastes.rows.indptr
        first = self.n_trained if starts[item + 1] > starts[item] else 0
        if first < self.tastes.rows.shape[0]:
            worded = np.s_[first:] if others is None else others >= first
            by_graph[worded] += by(self.likeness.words)[worded]
        by_graph *= GRAPH_WEIGHT
        return by_graph + (1 - GRAPH_WEIGHT) * by(self.tastes), by_graph
