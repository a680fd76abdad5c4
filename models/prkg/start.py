"""Where the entity vectors start: from the spectrum of the likes and facts, or beside those of a twin."""

import numpy as np
from scipy.sparse import csr_array, vstack

from kgrec.models.arrays import Array, entry_rows, row_lengths, spans, sparse_matrix, unit_rows
from kgrec.models.data import TrainingData
from kgrec.models.graph import Graph
from kgrec.models.numerics.spectrum import leading_directions

FACT_WEIGHT = 0.5
"""Beside a like's."""
ROW_POWER, ITEM_POWER = 0.5, 0.25
"""An entry is divided by these powers of its row's size, and of its item's likes."""
MOST_ENTRIES, ROWS_PER_PRODUCT = 6_000_000, 500_000
SPREADING_STEPS = 2
LEAST_NEW_SHARE, PULL, MOST_PULL = 0.05, 1.5, 0.5


def spectral_directions(data: TrainingData, dim: int, random: np.random.Generator) -> Array:
    """[n_nodes, dim] unit vectors, alike for items that share users or facts. Zeros where nothing is known."""
    edges = _edges(data.graph)
    matrix = csr_array(vstack([data.positives, FACT_WEIGHT * edges[:, : data.n_items]], format="csr"))
    sizes = np.diff(matrix.indptr)
    matrix.data *= np.repeat(sizes.clip(1).astype(np.float32) ** -ROW_POWER, sizes)
    matrix.data *= ((data.item_counts + 1).astype(np.float32) ** -ITEM_POWER)[matrix.indices]
    is_sampled = matrix.nnz > MOST_ENTRIES
    sample = matrix[random.random(len(sizes)) * matrix.nnz < MOST_ENTRIES] if is_sampled else matrix
    items, values = leading_directions(sample[np.diff(sample.indptr) > 0], dim + 1, random)
    vectors = np.zeros((data.graph.n_nodes, dim), np.float32)
    found, items = vectors[: len(items), : len(values) - 1], np.ascontiguousarray(items[:, 1:])  # Less popularity.
    if is_sampled:  # One more step of the iteration, on all rows, reaches the items that the sample lacks.
        for rows in spans(len(sizes), ROWS_PER_PRODUCT):
            found += matrix[rows].T @ (matrix[rows] @ items)
    else:
        found += items * values[1:]
    return _spread(unit_rows(vectors), edges)


def turn_to_spectrum(vectors: Array, data: TrainingData, new_share: float, random: np.random.Generator) -> None:
    """In place, turn a twin's vectors part of the way to the spectrum of data of which that share is new to it.

    A first fit owes much to its start, which steps on the new rows alone would not make up for.
    """
    if new_share < LEAST_NEW_SHARE:
        return
    directions = spectral_directions(data, vectors.shape[1], random)
    left, _, right = np.linalg.svd(directions[: data.n_items].T @ vectors[: data.n_items])  # The nearest rotation.
    directions = directions @ (left @ right)
    pulls = np.float32(min(PULL * new_share, MOST_PULL)) * directions.any(1)
    directions *= (pulls * row_lengths(vectors))[:, None]
    vectors *= 1 - pulls[:, None]
    vectors += directions


def place_new_nodes(vectors: Array, is_new: Array, data: TrainingData) -> None:
    """In place, point each new item where its raters' other items do, and other new nodes where their neighbours do."""
    if is_new.all() or not is_new.any():
        return
    fresh, length = vectors[is_new], float(np.median(row_lengths(vectors)[~is_new]))
    vectors[is_new], items = 0, np.flatnonzero(is_new[: data.n_items])
    raters = data.positives[:, items]
    users = np.unique(entry_rows(raters))
    vectors[items] = length * unit_rows(raters[users].T @ unit_rows(data.positives[users] @ vectors[: data.n_items]))
    placed = _spread(vectors, _edges(data.graph), length)[is_new]
    vectors[is_new] = np.where(placed.any(1, keepdims=True), placed, fresh)


def _edges(graph: Graph) -> csr_array:
    """[n_nodes, n_nodes] ones, in both directions."""
    heads, tails = graph.triples[:, 0], graph.triples[:, 2]
    edges = sparse_matrix(np.r_[heads, tails], np.r_[tails, heads], (graph.n_nodes,) * 2)
    edges.data[:] = 1
    return edges


def _spread(vectors: Array, edges: csr_array, length: float = 1.0) -> Array:
    """In place, each node with no vector takes the direction of its neighbours."""
    for _ in range(SPREADING_STEPS):
        missing = np.flatnonzero(~vectors.any(1))
        vectors[missing] = length * unit_rows(edges[missing] @ vectors)
    return vectors
