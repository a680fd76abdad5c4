"""The network of KGCN and KGNN-LS: a graph convolution whose edge weights depend on the user."""

from functools import cached_property
from typing import Self, cast

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from kgrec.models.arrays import Array
from kgrec.models.baselines.layers.baseline import GraphBaselineSettings, GraphNetwork, NegativeCount
from kgrec.models.baselines.layers.fold_in import FoldIn
from kgrec.models.baselines.layers.one_hop import OneHopCatalogue
from kgrec.models.baselines.layers.operations import tanh
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.graph import Graph
from kgrec.models.training.batches import Batch
from kgrec.models.training.tensors import distinct, indices, table

MOST_LEAVES = 4096


class ConvolutionSettings(GraphBaselineSettings):
    hops: int = Field(1, ge=1, le=4)
    """Depth of the tree of neighbours around an item. Ranking the catalogue is far slower past 1."""
    neighbours: int = Field(8, ge=1, le=256)
    """Neighbours sampled for each node."""
    resample: bool = True
    """Sample the neighbours anew in each epoch."""
    n_negatives: NegativeCount = 4
    """Negatives per positive. "auto" is 1, or 512 for the softmax with fresh negatives, which a batch shares."""

    @model_validator(mode="after")
    def _bound_the_tree(self) -> Self:
        if self.neighbours**self.hops > MOST_LEAVES:
            raise ValueError(f"neighbours ** hops is over {MOST_LEAVES}. Lower one of them.")
        return self


class ConvolutionNetwork(GraphNetwork):
    edges: Tensor  # [2, nodes, neighbours]: relations and tails

    def __init__(self, settings: ConvolutionSettings, graph: Graph, n_users: int) -> None:
        super().__init__()
        self.settings, self.n_items = settings, graph.n_items
        self.users, self.nodes = table(n_users, settings.dim), table(graph.n_nodes, settings.dim)
        # The last relation leads from a node with no edges to itself.
        self.relations = nn.Parameter(table(settings.n_relations(graph) + 1, settings.dim).weight.data)
        layers = [nn.Linear(settings.dim, settings.dim) for _ in range(settings.hops)]
        for layer in layers:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.layers = nn.ModuleList(layers)
        self.fold_in = FoldIn()
        self.register_buffer("edges", torch.empty(0))

    @property
    def _first(self) -> nn.Linear:
        return cast(nn.Linear, self.layers[0])

    def prepare(self, data: TrainingData, run: Run) -> None:
        self.graph, self.positives = self.settings.edges(data.graph), data.positives
        self.edges = self.fixed_edges = self._sample(np.random.default_rng(run.seed))

    def _sample(self, random: np.random.Generator) -> Tensor:
        """Evenly spaced picks from a random start: none repeats before all of a node's edges are taken."""
        graph, size = self.graph, self.settings.neighbours
        nodes = np.arange(graph.n_nodes if self.settings.hops > 1 else graph.n_items)
        degrees = np.diff(graph.offsets)[nodes, None]
        picks = (np.arange(size) * degrees + (random.random(degrees.shape) * degrees).astype(np.int64)) // size
        edges = np.stack(np.broadcast_arrays(np.full(size, graph.n_relations), nodes[:, None]))
        linked = degrees[:, 0] > 0
        edges[:, linked] = graph.triples.T[1:, (graph.offsets[nodes, None] + picks)[linked]]
        return indices(edges, self.device)

    def begin_epoch(self, random: np.random.Generator) -> None:
        if self.settings.resample:
            self.edges = self._sample(random)

    def settle(self, random: np.random.Generator) -> None:
        self.edges = self.fixed_edges
        vars(self).pop("_one_hop", None)
        items = torch.arange(self.n_items, device=self.device)
        no_taste = self.relations.new_zeros(1, self.settings.dim)
        vectors = [self.convolve(*self.trees(no_taste, chunk[None])) for chunk in items.split(self._pairs_per_chunk)]
        self.fold_in.fit(self.positives, self.users.weight, torch.cat(vectors))

    def trees(self, user_vectors: Tensor, items: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """For [batch, n] items: each level's nodes, flat, and the [nodes, neighbours] weights of their children."""
        affinity, size = user_vectors @ self.relations.T, self.settings.neighbours
        levels, weights = [items.reshape(-1)], []
        for _ in self.layers:
            relations, tails = (column.index_select(0, levels[-1]) for column in self.edges)
            logits = affinity.gather(1, relations.view(len(items), -1)).view(-1, size)
            weights.append(logits.T.softmax(0).T.contiguous())  # A softmax along short rows is slow.
            levels.append(tails.view(-1))
        return levels, weights

    def convolve(self, levels: list[Tensor], weights: list[Tensor]) -> Tensor:
        """[items, dim]: the vectors of the trees' roots."""
        nodes, places = distinct(torch.cat(levels), self.nodes.num_embeddings)
        first, later = self._first, self.layers[1:]
        # The first layer is linear before its activation, so it is applied once per distinct node.
        projected = self.nodes(nodes) @ first.weight.T
        rows, hidden = places.split([len(level) for level in levels]), []
        for own, children, weight in zip(rows, rows[1:], weights, strict=False):
            members = torch.cat([own[:, None], children.view(weight.shape)], 1)
            shares = nn.functional.pad(weight, (1, 0), value=1)
            hidden.append(embedding_bag(members, projected, per_sample_weights=shares, mode="sum") + first.bias)
        for layer in later:
            hidden = [vectors.relu() for vectors in hidden]
            hidden = [
                layer(own + (children.view(*weight.shape, -1) * weight[:, :, None]).sum(1))
                for own, children, weight in zip(hidden, hidden[1:], weights, strict=False)
            ]
        return tanh(hidden[0])

    def forward(self, batch: Batch) -> Tensor:
        user_vectors = self.users(batch.users)
        self.batch_trees = self.trees(user_vectors, batch.candidates)
        vectors = self.convolve(*self.batch_trees).view(len(user_vectors), -1, self.settings.dim)
        return (vectors * user_vectors[:, None]).sum(2)

    @property
    def _pairs_per_chunk(self) -> int:
        return 16 * MOST_LEAVES // self.settings.neighbours**self.settings.hops

    def _pair_scores(self, user_vectors: Tensor, items: Tensor) -> Tensor:
        chunks = zip(user_vectors.split(self._pairs_per_chunk), items.split(self._pairs_per_chunk), strict=True)
        return torch.cat([(self.convolve(*self.trees(rows, chunk[:, None])) * rows).sum(1) for rows, chunk in chunks])

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Tensor:
        return self._pair_scores(self.fold_in(users)[indices(positions, self.device)], indices(items, self.device))

    @cached_property
    def _one_hop(self) -> OneHopCatalogue:
        return OneHopCatalogue(self.edges, self.nodes.weight @ self._first.weight.T, self._first.bias, self.relations)

    def score_items(self, users: Users) -> Tensor:
        user_vectors = self.fold_in(users)
        if self.settings.hops == 1:
            return self._one_hop.scores(user_vectors)
        items = torch.arange(self.n_items, device=self.device)
        return torch.stack([self._pair_scores(user.expand(len(items), -1), items) for user in user_vectors])

    def graph_scores(self, users: Users) -> Tensor:
        """What the scores lose when each item is its own only neighbour."""
        vectors = self.nodes.weight[: self.n_items]
        for layer in self.layers[:-1]:
            vectors = layer(2 * vectors).relu()
        return self.score_items(users) - self.fold_in(users) @ tanh(self.layers[-1](2 * vectors)).T
