"""Meta-paths between items, found in the graph, and the low-rank form of the likes that spread along them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.graph import Graph

WALKS_PER_TRIPLE = 10
"""A two-step path with more walks than this, per triple of the graph, runs through hubs and is passed over."""
CANDIDATES_PER_PATH = 4
NMF_ROUNDS = 30
RIDGE = 1e-3
TINY = 1e-12


@dataclass(frozen=True, eq=False)
class MetaPath:
    """From an item along `relations`, and the same way back to another item."""

    relations: tuple[int, ...]
    walks: csr_array
    """[n_items, turning points]: how many walks lead from each item to each."""


def find_meta_paths(graph: Graph, inverse_edges: bool, item_counts: Array, most: int) -> list[MetaPath]:
    """The paths of one or two steps out that join the most liked items to some other item."""
    edges = graph.with_inverses() if inverse_edges else graph
    heads, relations, tails = edges.triples.T
    from_item = heads < graph.n_items
    shape = (edges.n_relations, graph.n_nodes)
    arrivals = sparse_matrix(relations[from_item], tails[from_item], shape)
    two_steps = (arrivals @ sparse_matrix(relations, heads, shape).T).tocoo()
    sizes: dict[tuple[int, ...], float] = {(int(first),): count for first, count in enumerate(arrivals.sum(1)) if count}
    for first, second, count in zip(*two_steps.coords, two_steps.data, strict=True):
        if abs(first - second) != graph.n_relations and count <= WALKS_PER_TRIPLE * len(heads):
            sizes[int(first), int(second)] = count

    def follow(path: tuple[int, ...]) -> MetaPath:
        first, *later = (
            sparse_matrix(heads[relations == r], tails[relations == r], (graph.n_nodes,) * 2) for r in path
        )
        walks = first[: graph.n_items] @ later[0] if later else first[: graph.n_items]
        return MetaPath(path, walks[:, np.flatnonzero(np.bincount(walks.indices) > 1)])

    def reach(path: MetaPath) -> float:
        return float(item_counts[np.diff(path.walks.indptr) > 0].sum())

    largest = sorted(sizes, key=lambda path: (-sizes[path], path))
    candidates = [
        follow(path)
        for length in (1, 2)
        for path in [path for path in largest if len(path) == length][: CANDIDATES_PER_PATH * most]
    ]
    return sorted(filter(reach, candidates), key=reach, reverse=True)[:most]


def diffusion_factors(
    positives: csr_array, walks: csr_array, rank: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """[n_items, rank] matrices M and V, such that `positives @ M @ V.T` approximates a multiple of `positives @ S`.

    S holds the cosines between the rows of `walks`, and is never formed. V comes from a non-negative
    factorisation (Lee and Seung, NIPS 2000), and `history @ M` is a user's least-squares factor for it.
    The multiple gives every path's scores one scale, so that one learning rate suits all their weights.
    """
    unit = walks.copy()
    unit.data = unit.data / np.sqrt(walks.power(2).sum(1))[entry_rows(walks)]

    def spread(vectors: Array) -> Array:
        return unit @ (unit.T @ vectors)

    users, items = (random.random((size, rank), np.float32) for size in positives.shape)
    for _ in range(NMF_ROUNDS):
        users *= positives @ spread(items) / (users @ (items.T @ items) + TINY)
        items *= spread(positives.T @ users) / (items @ (users.T @ users) + TINY)
    items /= np.linalg.norm(items, axis=0) + TINY
    gram = items.T @ items
    mapping = spread(items) @ np.linalg.inv(gram + RIDGE * np.eye(rank, dtype=np.float32))
    mean_square = (positives @ (mapping @ gram * mapping).sum(1)).sum() / positives.nnz / len(items)
    return mapping / (np.sqrt(mean_square) + TINY), items
