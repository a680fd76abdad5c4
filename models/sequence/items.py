"""What the model knows of an item: its vector, from its id and its facts, and its trend."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.data.renumbering import Renumbering
from kgrec.models.data.training import TrainingData
from kgrec.models.graph import Graph
from kgrec.models.training.tensors import indices, sparse_product, table
from kgrec.models.training.warm_start import News, carry_rows

PERIODS = 64
TREND_PRIOR = 0.3
FAMILIARITY_POWER = 0.4
INITIAL_SPREAD = 0.03


def fact_matrix(graph: Graph, is_trained: Array) -> tuple[csr_array, Array]:
    """[n_items, facts] with rows of unit length, in which a rarer fact weighs more, and the [facts, 3] themselves.

    A fact is a direction, a relation and the node at its other end. It counts if several items have it, and training
    saw one of them.
    """
    triples = graph.with_inverses().triples
    items, relations, others = triples[triples[:, 0] < graph.n_items].T
    keys, facts = np.unique(relations * graph.n_nodes + others, return_inverse=True)
    matrix = sparse_matrix(items, facts, (graph.n_items, len(keys)))
    matrix.data[:] = 1
    holders = matrix.sum(0)
    kept = np.flatnonzero((holders > 1) & (is_trained @ matrix > 0))
    matrix = matrix[:, kept]
    rarity, rows = np.log1p(graph.n_items / holders[kept])[matrix.indices], entry_rows(matrix)
    matrix.data = (rarity / np.sqrt(np.bincount(rows, rarity**2))[rows]).astype(np.float32)
    relations, others = np.divmod(keys[kept], graph.n_nodes)
    return matrix, np.column_stack([*np.divmod(relations, max(graph.n_relations, 1)), others])


def trend_table(data: TrainingData, order: bool) -> tuple[Array, Array]:
    """The starts of some periods, and [periods, n_items]: the log of each item's recent likes before each start.

    The last period starts where the training rows end. With no times there is one, of all likes.
    """
    if order and data.traits.timed:
        timeline = data.timeline
        starts = np.unique(np.r_[timeline.times[:: -(-len(timeline.times) // PERIODS)], data.end].clip(max=data.end))
        counts, rows = timeline.counts_before(starts, timeline.half_life)
        counts = counts[rows]
    else:
        starts, counts = np.zeros(1, np.int64), data.item_counts[None]
    trends = np.log(counts + TREND_PRIOR)
    return starts, (trends - trends.mean(1, keepdims=True)).astype(np.float32)


def periods_of(moments: Array, starts: Array) -> Array:
    """The period that each moment lies in."""
    return np.maximum(np.searchsorted(starts, moments, "right") - 1, 0)


def familiarity(counts: Array) -> Array:
    """Of an item that a history holds `counts` times. It grows slowly, as the log-odds of one more time do."""
    return counts**FAMILIARITY_POWER


class ItemVectors(nn.Module):
    """An item's vector is its own plus its facts', at unit length. A new item has none of its own."""

    def __init__(self, data: TrainingData, dim: int) -> None:
        super().__init__()
        is_trained = data.item_counts > 0
        self.facts, self.fact_names = fact_matrix(data.graph, is_trained)
        self.has_facts = np.diff(self.facts.indptr) > 0
        self.of_ids = table(data.n_items, dim, INITIAL_SPREAD)
        self.of_facts = table(self.facts.shape[1], dim, INITIAL_SPREAD)
        self.of_ids.weight.data[torch.from_numpy(~is_trained)] = 0

    def forward(self, items: Array, as_new: Array) -> Tensor:
        """[len(items), dim]. Those flagged `as_new` go by their facts alone, if they have any."""
        device = self.of_ids.weight.device
        vectors, facts = self.of_ids(indices(items, device)), self.facts[items]
        if facts.nnz:
            used, columns = np.unique(facts.indices, return_inverse=True)
            facts = csr_array((facts.data, columns, facts.indptr), shape=(len(items), len(used)))
            keeps_id = torch.from_numpy(~(as_new & self.has_facts[items])).to(vectors)
            vectors = sparse_product(facts, self.of_facts(indices(used, device))).addcmul(vectors, keeps_id[:, None])
        return vectors * _inverse_lengths(vectors)

    def whole(self) -> tuple[Tensor, Tensor, Tensor]:
        """[n_items, dim] twice: every vector, and the share of it that facts give. Then [n_items, 1]: the lengths."""
        shared = self._from_facts()
        vectors = self.of_ids.weight + shared
        scale = _inverse_lengths(vectors)
        return vectors.mul_(scale), shared.mul_(scale), 1 / scale

    @torch.no_grad()
    def continue_from(self, vectors: Tensor, sources: "Sources", renumbering: Renumbering | None, news: News) -> None:
        """From a twin's unit `vectors`. An item that it trained keeps its vector, whatever its facts now are."""
        names, places = self.fact_names, np.arange(len(news.counts))
        if renumbering is not None:
            names = np.column_stack([names[:, 0], renumbering.relations[names[:, 1]], renumbering.nodes[names[:, 2]]])
            places = renumbering.items
        theirs, ours = (pd.MultiIndex.from_arrays(list(each.T)) for each in (sources.fact_names, names))
        earlier = theirs.get_indexer(ours)
        carry_rows(self.of_facts.weight, torch.tensor(sources.fact_table), earlier)
        own, was_trained = self.of_ids.weight, (news.counts_before > 0) & (news.counts > 0)
        carry_rows(own, vectors * torch.tensor(sources.lengths).to(vectors), np.where(was_trained, places, -1))
        own -= self._from_facts() * torch.from_numpy(was_trained).to(own)[:, None]

    def _from_facts(self) -> Tensor:
        if not self.facts.nnz:
            return torch.zeros_like(self.of_ids.weight)
        return sparse_product(self.facts, self.of_facts.weight)


class Sources(NamedTuple):
    """What a refit needs, besides the items' unit vectors, to take them apart again."""

    lengths: Array
    fact_names: Array
    fact_table: Array


def _inverse_lengths(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(1, keepdim=True) + 1e-12).rsqrt()
