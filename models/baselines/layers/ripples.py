"""RippleNet's sets of triples, and the attention that reads them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from kgrec.models.arrays import Array
from kgrec.models.baselines.layers.operations import relation_product
from kgrec.models.graph import Graph
from kgrec.models.training.tensors import distinct, indices

ITEMS_PER_CHUNK = 256
NUMBERS_PER_CHUNK = 100_000
"""A chunk of the full ranking stays in the processor's cache."""


class Ripples:
    """Samples, hop by hop, the triples that lead away from a history."""

    def __init__(self, graph: Graph, hops: int, size: int) -> None:
        self.hops, self.size, self.starts, self.degrees = hops, size, graph.offsets, np.diff(graph.offsets)
        # The last row fills the sets that are empty.
        heads, relations, self.tails = np.vstack([graph.triples, [0, 0, 0]]).T
        width = max(graph.n_relations, 1)
        keys, self.pairs = np.unique(heads * width + relations, return_inverse=True)
        self.pair_heads, self.pair_relations = np.divmod(keys, width)

    def spread(self, history: csr_array, luck: Array | float) -> Array:
        """[hops, users, size] triple numbers: -1 where a set is empty.

        Picks are evenly spaced over all the triples on offer, from a start that `luck`, in [0, 1), decides.
        A hub's edges are never walked, and a user's sets do not depend on the other users.
        """
        n_users = history.shape[0]
        bounds, sources, counted = history.indptr, history.indices, history.data != 0
        triples = np.full((self.hops, n_users, self.size), -1)
        for found, shift in zip(triples, np.broadcast_to(luck, (self.hops, n_users, 1)), strict=True):
            before = np.r_[0, np.cumsum(self.degrees[sources] * counted)]
            totals = np.diff(before[bounds])[:, None]
            offsets = (np.arange(self.size) * totals + (shift * totals).astype(np.int64)) // self.size
            filled = totals[:, 0] > 0
            picks = (before[bounds[:-1], None] + offsets)[filled]
            entries = np.searchsorted(before, picks, "right") - 1
            found[filled] = self.starts[sources[entries]] + picks - before[entries]
            bounds, sources, counted = np.arange(n_users + 1) * self.size, self.tails[found.ravel()], found.ravel() >= 0
        return triples


@dataclass(frozen=True, eq=False)
class Memories:
    """Some users' sets. A key R h is made once per distinct (h, R), and a value t once per distinct node."""

    keys: Tensor
    values: Tensor
    key_rows: Tensor
    """[hops, users, size]"""
    value_rows: Tensor
    """[hops, users, size]. An empty set points at a row of zeros."""

    @classmethod
    def look_up(cls, ripples: Ripples, triples: Array, nodes: nn.Embedding, matrices: Tensor) -> "Memories":
        device = matrices.device
        pairs, key_rows = distinct(indices(ripples.pairs[triples], device), len(ripples.pair_heads))
        tails, value_rows = distinct(indices(ripples.tails[triples], device), nodes.num_embeddings)
        heads, relations = (
            indices(column[pairs.numpy(force=True)], device) for column in (ripples.pair_heads, ripples.pair_relations)
        )
        value_rows[torch.from_numpy(triples < 0).to(device)] = len(tails)
        values = nn.functional.pad(nodes(tails), (0, 0, 0, 1))
        return cls(relation_product(nodes(heads), relations, matrices), values, key_rows, value_rows)

    def of(self, users: Tensor) -> "Memories":
        return replace(self, key_rows=self.key_rows[:, users], value_rows=self.value_rows[:, users])

    def scores(self, items: Tensor) -> Tensor:
        """[users, n], from [users, n, dim] item vectors."""
        response, total = items, torch.zeros_like(items)
        for key_rows, value_rows in zip(self.key_rows, self.value_rows, strict=True):
            attention = (response @ _rows(self.keys, key_rows).mT).softmax(2)
            response = attention @ _rows(self.values, value_rows)
            total = total + response
        return (total * items).sum(2)

    def all_scores(self, items: Tensor) -> Tensor:
        """[users, n], from [n, dim] item vectors, with no vector per pair.

        A response is a mix of its hop's values, so the next hop's logits are the same mix of key-value products.
        """
        _, n_users, size = self.key_rows.shape
        products = _rows(self.keys, self.key_rows[1:]) @ _rows(self.values, self.value_rows[:-1]).mT
        first_keys, first_rows = distinct(self.key_rows[0], len(self.keys))
        keys, scores = self.keys[first_keys], items.new_empty(n_users, len(items))
        width = max(ITEMS_PER_CHUNK, NUMBERS_PER_CHUNK // (size * n_users))
        step = max(1, NUMBERS_PER_CHUNK // (size * width))
        for vectors, columns in zip(items.split(width), scores.split(width, 1), strict=True):
            logits, gains = keys @ vectors.T, self.values @ vectors.T
            for start in range(0, n_users, step):
                users = slice(start, start + step)
                attention = _rows(logits, first_rows[users]).softmax(1)  # [step, size, width]
                total = _rows(gains, self.value_rows[0, users]).mul_(attention)
                for product, rows in zip(products[:, users], self.value_rows[1:, users], strict=True):
                    attention = torch.bmm(product, attention).softmax(1)
                    total.addcmul_(_rows(gains, rows), attention)
                columns[users] = total.sum(1)
        return scores

    def reconstruction_error(self) -> Tensor:
        """The mean of (1 - t . R h)^2, over one triple of each set."""
        place = int(torch.randint(self.key_rows.shape[2], ()))
        key_rows, value_rows = self.key_rows[:, :, place], self.value_rows[:, :, place]
        return (1 - (_rows(self.keys, key_rows) * _rows(self.values, value_rows)).sum(2)).square().mean()


def _rows(vectors: Tensor, rows: Tensor) -> Tensor:
    """`vectors[rows]`, but faster in both directions."""
    return vectors.index_select(0, rows.reshape(-1)).view(*rows.shape, vectors.shape[1])
