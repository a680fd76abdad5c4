"""KGCN's scores for the whole catalogue at one hop, with the work that is the same for all users done once."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

FEW_USERS = 16
NUMBERS_PER_CHUNK = 250_000
"""A chunk stays in the processor's cache."""


class OneHopCatalogue:
    """u . tanh(x) is computed as 2 u . (sigmoid(2 x) - 1/2), which is several times faster on the CPU."""

    def __init__(self, edges: Tensor, projected: Tensor, bias: Tensor, relation_vectors: Tensor) -> None:
        """`edges` is [2, n_items, neighbours], and `projected` is [n_nodes, dim]: each node times the layer's W."""
        relations, tails = edges
        self.relation_vectors, self.projected = relation_vectors, 2 * projected
        own = self.projected[: len(tails)] + 2 * bias
        # Where an item's neighbours share one relation, they weigh the same for every user.
        self.common = (own + embedding_bag(tails, self.projected, mode="mean")).sigmoid() - 0.5
        self.mixed = (relations != relations[:, :1]).any(1).nonzero()[:, 0]
        self.own, self.tails = own[self.mixed], tails[self.mixed]
        self.relations = relations[self.mixed].T.contiguous()  # [neighbours, mixed]

    def scores(self, users: Tensor) -> Tensor:
        """[batch, n_items], from [batch, dim] user vectors."""
        scores = self.common @ users.T
        if len(self.mixed):
            few = len(users) <= FEW_USERS
            mixed = torch.stack([self._for_one(user) for user in users], 1) if few else self._for_many(users)
            scores.index_copy_(0, self.mixed, mixed)
        return scores.mul_(2).T

    def _for_one(self, user: Tensor) -> Tensor:
        logits = (self.relation_vectors @ user).index_select(0, self.relations.view(-1)).view_as(self.relations)
        sums = embedding_bag(
            self.tails, self.projected, per_sample_weights=logits.softmax(0).T.contiguous(), mode="sum"
        )
        return sums.add_(self.own).sigmoid_().sub_(0.5) @ user

    def _for_many(self, users: Tensor) -> Tensor:
        columns = users.T.contiguous()
        affinity, size = self.relation_vectors @ columns, max(1, NUMBERS_PER_CHUNK // columns.numel())
        found = []
        for own, tails, relations in zip(
            *(rows.split(size) for rows in (self.own, self.tails, self.relations.T)), strict=True
        ):
            # The weights add up to 1, so the item's own term can go into each neighbour's.
            terms = (self.projected[tails] + own[:, None]).mT  # [size, dim, neighbours]
            found.append(torch.bmm(terms, affinity[relations].softmax(1)).sigmoid_().sub_(0.5).mul_(columns).sum(1))
        return torch.cat(found)
