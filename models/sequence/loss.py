"""The sampled softmax."""

from typing import Any

import torch
from torch import Tensor

from kgrec.models.training.losses import SMALLEST_LOGIT


class LogPartition(torch.autograd.Function):
    """[n]: the log of the sum, over the negatives, of the exponentials of each query's scores.

    A score is `queries @ vectors.T + offsets`, plus each column of `gates` times one of the [n, negatives] `features`.
    Autograd would make a dozen arrays of that size, where this makes one.
    """

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, vectors: Tensor, gates: Tensor, offsets: Tensor, *features: Tensor
    ) -> Tensor:
        scores = torch.addmm(offsets, queries, vectors.T)
        for gate, feature in zip(gates.T, features, strict=True):
            scores.addcmul_(gate[:, None], feature)
        largest = scores.amax(1)
        totals = scores.sub_(largest[:, None]).clamp_(min=SMALLEST_LOGIT).exp_().sum(1)
        ctx.save_for_backward(queries, vectors, scores, totals, *features)
        return totals.log() + largest

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, vectors, exponentials, totals, *features = ctx.saved_tensors
        scale = (gradient / totals)[:, None]
        of_gates = torch.stack([torch.linalg.vecdot(exponentials, feature) for feature in features], 1) * scale
        of_vectors = ((queries * scale).T @ exponentials).T
        return exponentials @ vectors * scale, of_vectors, of_gates, None, *(None for _ in features)
