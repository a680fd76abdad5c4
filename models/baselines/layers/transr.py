"""TransR as a loss term, for recommenders that learn it together with their own vectors.

Its packing by relation and its loss are those of `embeddings`. Its weights are the recommender's to optimise.
"""

import torch
from torch import Tensor, nn

from kgrec.models.baselines.layers.operations import relation_product
from kgrec.models.embeddings.losses import triple_losses
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.training.tensors import table

PAIRWISE = EmbeddingSettings(loss="softmax", sharpness=1)


class TransRLoss(nn.Module):
    """-log sigmoid(f(h, r, t') - f(h, r, t)) for f = |h W_r + r - t W_r|^2 and a random tail t'."""

    def __init__(self, n_relations: int, dim: int) -> None:
        super().__init__()
        self.relations = table(n_relations, dim)
        self.projections = nn.Parameter(torch.eye(dim).repeat(n_relations, 1, 1))  # [n_relations, dim, dim]

    def forward(self, nodes: nn.Embedding, triples: Tensor, size: int) -> Tensor | float:
        """The mean over `size` of the [n, 3] `triples`, drawn at random."""
        if not len(triples):
            return 0.0
        heads, relations, tails = triples[torch.randint(len(triples), (size,), device=triples.device)].T
        others = torch.randint_like(tails, nodes.num_embeddings)
        head, both_tails = nodes(torch.stack([heads, tails, others])).split([1, 2])  # [., size, dim]
        gaps = relation_product((head - both_tails).flatten(0, 1), relations.repeat(2), self.projections)
        true, false = (gaps.view(2, size, -1) + self.relations(relations)).square().sum(2, keepdim=True)
        return triple_losses(true, false, PAIRWISE).mean()
