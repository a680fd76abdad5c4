"""Every item's views over its whole sets, with no sampling. Scoring reads nothing else."""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.prkg.bags import AttendedPairs, Bags, ratio
from kgrec.models.prkg.links import Links
from kgrec.models.training.tensors import sparse_product

Sums = Iterator[tuple[int, Tensor]]
"""For each relation, or once for all: [n_items, dim + 1] weighted sums, with that of the weights as last column."""


def with_ones(vectors: Tensor) -> Tensor:
    return nn.functional.pad(vectors, (0, 1), value=1)


class HopSummary(nn.Module):
    """One view at one hop, as a mean vector and a weight per item: per item and relation, if personalised."""

    offsets: Tensor
    relations: Tensor
    weights: Tensor
    vectors: Tensor

    def __init__(self, personalised: bool) -> None:
        super().__init__()
        self.personalised = personalised
        for name in ("offsets", "relations", "weights", "vectors"):
            self.register_buffer(name, torch.empty(0))

    def fill(self, sums_by_relation: Sums, n_items: int, dim: int) -> None:
        nothing = self.weights.new_empty(0, dtype=torch.int64)
        found = [(nothing, 0, self.weights.new_empty(0, dim + 1))]
        for relation, sums in sums_by_relation:
            items = sums[:, -1].nonzero()[:, 0]
            found.append((items, relation, sums if len(items) == len(sums) else sums[items]))
        sizes = torch.bincount(torch.cat([items for items, *_ in found]), minlength=n_items)
        self.offsets = nn.functional.pad(sizes.cumsum(0), (1, 0))
        free, size = self.offsets[:-1].clone(), int(self.offsets[-1])
        self.relations, self.weights = nothing.new_empty(size), found[0][2].new_empty(size)
        self.vectors = self.weights.new_empty(size, dim)
        while found:  # Each part goes once it is in place, since together they are as large as the result.
            items, relation, sums = found.pop(0)
            places = free[items]
            self.relations[places], self.weights[places] = relation, sums[:, -1]
            self.vectors[places] = ratio(sums[:, :-1], sums[:, -1:])
            free[items] += 1

    def bags(self, n_relations: int) -> Bags:
        """Attention is in the weights already, so all that is left of an entry's pair is its relation."""
        rows, relations = (torch.arange(n, device=self.weights.device) for n in (len(self.weights), n_relations))
        facts = AttendedPairs(self.weights.new_zeros(n_relations), relations) if self.personalised else None
        return Bags(self.offsets, rows, self.weights, self.vectors, self.relations, facts, self.personalised)


def summaries(n_sets: int, personalised: bool) -> Sequence[HopSummary]:
    """One view's, from hop 0, which has no relations to personalise."""
    return cast(Sequence[HopSummary], nn.ModuleList(HopSummary(personalised and hop > 0) for hop in range(n_sets)))


def _steps(matrix: csr_array, shares: Array) -> csr_array:
    return csr_array((matrix.data * shares[entry_rows(matrix)], matrix.indices, matrix.indptr), shape=matrix.shape)


class Propagation:
    """A sum over all paths is a chain of sparse products, whose cost is linear in the graph and the ratings."""

    def __init__(self, links: Links, hops: int) -> None:
        self.links = links
        graph = links.graph
        self.liked = _steps(links.liked, links.user_shares)
        self.raters = _steps(links.raters, links.item_shares)
        heads = graph.triples[:, 0]
        steps = _steps(sparse_matrix(heads, links.tails, (graph.n_nodes,) * 2), links.node_shares)
        self.pair_tails = sparse_matrix(
            links.pairs, links.tails, (len(links.pair_heads), graph.n_nodes), links.node_shares[heads]
        )
        # Only nodes that items reach take part: `walks[l]` leads from the nodes l steps out to those l + 1 out.
        self.reached = [np.arange(graph.n_items)]
        self.walks: list[csr_array] = []
        for _ in range(hops - 1):
            leaving = steps[self.reached[-1]]
            self.reached.append(np.unique(leaving.indices))
            self.walks.append(leaving[:, self.reached[-1]])

    def sums(self, hop: int, entities: Tensor, attend: Callable[[Array, Array], Tensor]) -> Callable[[bool], Sums]:
        """The sums over each item's own set at `hop`, given whether they are wanted by relation.

        `entities` have a last column of ones, and `attend` maps heads and relations to their attention.
        """
        links = self.links
        if not hop:
            return lambda by_relation: iter([(0, entities[: links.graph.n_items])])
        pairs = np.flatnonzero(np.isin(links.pair_heads, self.reached[hop - 1]))
        heads, relations = links.pair_heads[pairs], links.pair_relations[pairs]
        attention = attend(heads, relations).exp().numpy(force=True)
        places = np.searchsorted(self.reached[hop - 1], heads)

        def walk_back(by_relation: bool) -> Sums:
            groups = relations if by_relation else np.zeros_like(relations)
            for group in np.unique(groups):
                chosen = np.flatnonzero(groups == group)
                shape = (len(self.reached[hop - 1]), len(links.pair_heads))
                to_tails = sparse_matrix(places[chosen], pairs[chosen], shape, attention[chosen]) @ self.pair_tails
                sums = sparse_product(to_tails, entities)
                for walk in reversed(self.walks[: hop - 1]):
                    sums = sparse_product(walk, sums)
                yield int(group), sums

        return walk_back

    def through_raters(self, own: Sums) -> Sums:
        """Eq. 5: from each item's sums to those over the items of its raters."""
        return ((relation, sparse_product(self.raters, sparse_product(self.liked, sums))) for relation, sums in own)
