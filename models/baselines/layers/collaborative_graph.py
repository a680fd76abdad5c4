"""KGAT's graph, in which users are nodes and likes are edges."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.baselines.layers.operations import relation_product, tanh
from kgrec.models.baselines.layers.transr import TransRLoss
from kgrec.models.graph import Graph
from kgrec.models.training.tensors import indices

EDGES_PER_CHUNK = 16_384


class CollaborativeGraph:
    """Users follow the graph's nodes, and "likes" and "is liked by" follow its relations."""

    def __init__(self, graph: Graph, positives: csr_array, device: torch.device) -> None:
        users, items = graph.n_nodes + entry_rows(positives), positives.indices
        likes = np.full(len(users), graph.n_relations)
        triples = np.vstack([graph.triples, np.c_[users, likes, items], np.c_[items, likes + 1, users]])
        triples = triples[np.lexsort(triples.T[::-1])]
        self.n_nodes = graph.n_nodes + positives.shape[0]
        self.offsets = np.searchsorted(triples[:, 0], np.arange(self.n_nodes + 1))
        self.tails, self.is_like = triples[:, 2].copy(), triples[:, 1] >= graph.n_relations
        self.triples = indices(triples, device)
        self.opens_pair = torch.from_numpy(np.diff(triples[:, :2], axis=0, prepend=-1).any(1)).to(device)

    def attention(self, nodes: Tensor, transr: TransRLoss) -> csr_array:
        """[n_nodes, n_nodes]: over each head's edges, the softmax of (t W_r) . tanh(h W_r + r)."""
        chunks = []
        for triples, opens in zip(
            self.triples.split(EDGES_PER_CHUNK), self.opens_pair.split(EDGES_PER_CHUNK), strict=True
        ):
            # All but the tail is shared by the edges of one head and relation.
            opens = opens.index_fill(0, triples.new_zeros(1), True)
            heads, relations, _ = triples[opens].T
            translated = relation_product(nodes.index_select(0, heads), relations, transr.projections)
            queries = relation_product(tanh(translated + transr.relations(relations)), relations, transr.projections.mT)
            chunks.append(
                queries.index_select(0, opens.cumsum(0) - 1).mul_(nodes.index_select(0, triples[:, 2])).sum(1)
            )
        logits, heads = torch.cat(chunks), self.triples[:, 0].contiguous()
        peaks = logits.new_zeros(self.n_nodes).scatter_reduce_(0, heads, logits, "amax", include_self=False)
        weights = (logits - peaks[heads]).exp_()
        weights /= torch.zeros_like(peaks).index_add_(0, heads, weights)[heads]
        return self._matrix(weights.numpy(force=True))

    def without_facts(self, attention: csr_array) -> csr_array:
        return self._matrix(attention.data * self.is_like)

    def _matrix(self, weights: Array) -> csr_array:
        return csr_array((weights, self.tails, self.offsets), shape=(self.n_nodes, self.n_nodes))


def receptive_fields(weights: csr_array, nodes: Array, depth: int) -> tuple[Array, list[csr_array]]:
    """The nodes that `depth` rounds of messages into `nodes` read, and each round's [outputs, inputs] weights.

    A round's outputs are the first of its inputs, and `nodes` are the first of those.
    """
    steps: list[csr_array] = []
    places = np.full(weights.shape[0], -1)
    places[nodes] = np.arange(len(nodes))
    for _ in range(depth):
        rows = weights[nodes]
        reached = np.zeros(len(places), bool)
        reached[rows.indices] = True
        new = np.flatnonzero(reached & (places < 0))
        places[new] = len(nodes) + np.arange(len(new))
        nodes = np.concatenate([nodes, new])
        steps.insert(0, csr_array((rows.data, places[rows.indices], rows.indptr), shape=(rows.shape[0], len(nodes))))
    return nodes, steps
