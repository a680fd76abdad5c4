"""Scoring from a history, for models that learn one vector per user."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from kgrec.models.arrays import Array
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.training.network import Network, UserFactors
from kgrec.models.training.tensors import indices, sparse_product

RIDGE = 0.1
"""As a share of the features' mean variance."""


def pooled(history: csr_array, vectors: Tensor) -> Tensor:
    """[batch, dim]: the sum of each history's vectors over the root of its length."""
    lengths = torch.from_numpy(np.diff(history.indptr)).to(vectors)
    return sparse_product(history, vectors) * lengths.clamp(min=1).rsqrt()[:, None]


class FoldIn(nn.Module):
    """user = pooled(history, item parts) + offset.

    The parts come from a ridge regression of the learned user vectors on their items' vectors. A known
    user's offset is what the regression missed, so the training history gives the learned vector back and
    any other history moves it. A newcomer gets the intercept.
    """

    item_parts: Tensor  # [n_items, dim]
    offsets: Tensor  # [n_users + 1, dim]: row -1 is the newcomer's

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("item_parts", torch.empty(0))
        self.register_buffer("offsets", torch.empty(0))

    def fit(self, positives: csr_array, user_vectors: Tensor, item_vectors: Tensor) -> None:
        item_vectors = item_vectors - sparse_product(positives, item_vectors).sum(0) / positives.nnz
        features = pooled(positives, item_vectors)
        centred = features - features.mean(0)
        gram = (centred.T @ centred).double()
        gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-20)
        weights = torch.linalg.solve(gram, (centred.T @ user_vectors).double()).float()
        self.item_parts = item_vectors @ weights
        missed = user_vectors - pooled(positives, self.item_parts)
        self.offsets = torch.cat([missed, missed.mean(0, keepdim=True)])

    def forward(self, users: Users) -> Tensor:
        return pooled(users.history, self.item_parts) + self.offsets[indices(users.rows, self.offsets.device)]


class InnerProductNetwork(Network):
    """score(u, i) = user vector . item vector, with users folded in. Subclasses say what the vectors are."""

    item_vectors: Tensor  # [n_items, dim]

    def __init__(self) -> None:
        super().__init__()
        self.fold_in = FoldIn()
        self.register_buffer("item_vectors", torch.empty(0))

    def prepare(self, data: TrainingData, run: Run) -> None:
        self.positives = data.positives

    def keep_vectors(self, user_vectors: Tensor, item_vectors: Tensor) -> None:
        self.item_vectors = item_vectors.clone()
        self.fold_in.fit(self.positives, user_vectors, item_vectors)

    def score_items(self, users: Users) -> Tensor:
        return self.fold_in(users) @ self.item_vectors.T

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Tensor:
        user_vectors = self.fold_in(users)[indices(positions, self.device)]
        return (user_vectors * self.item_vectors[indices(items, self.device)]).sum(1)

    def item_side(self) -> Tensor:
        return self.item_vectors

    def user_side(self, users: Users) -> UserFactors:
        return UserFactors(self.fold_in(users))
