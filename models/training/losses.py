"""The losses, each a mean over a batch's rows, from [batch, 1 + negatives] scores with the target first."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from kgrec.models.training.batches import Batch
from kgrec.models.training.settings import Loss

SMALLEST_LOGIT = -60.0
"""Under the row's largest. A CPU is very slow at the exponentials of far smaller numbers."""


def cross_entropy(scores: Tensor, batch: Batch) -> Tensor:
    """A row's negatives together weigh as much as its target, so the scores are log-odds under 1:1 sampling."""
    targets = binary_cross_entropy_with_logits(scores[:, 0], batch.labels)
    if scores.shape[1] == 1:
        return targets
    return (targets + (softplus(scores[:, 1:]) * batch.weights).sum(1).mean()) / 2


def bpr(scores: Tensor, batch: Batch) -> Tensor:
    """-log sigmoid(target - negative) (Rendle et al., UAI 2009)."""
    return (softplus(scores[:, 1:] - scores[:, :1]) * batch.weights).sum(1).mean()


def sampled_softmax(scores: Tensor, batch: Batch) -> Tensor:
    """-log(e^target / (e^target + sum of weight * e^negative))."""
    return softmax_loss(scores[:, 0], scores[:, 1:], scores.new_zeros(scores.shape[1] - 1), batch)


def softmax_loss(targets: Tensor, negatives: Tensor, offsets: Tensor, batch: Batch) -> Tensor:
    """`sampled_softmax`, from [batch] and [n_queries, n] scores, with [n] `offsets` to add to the second."""
    rest = _WeightedLogSum.apply(negatives, offsets, batch.weights)
    return softplus(rest.index_select(0, batch.queries) - targets).mean()


class _WeightedLogSum(torch.autograd.Function):
    """log(sum of weight * e^(score + offset)) in each row. It makes two arrays, where autograd would make eight."""

    @staticmethod
    def forward(context: Any, scores: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        masses = scores + offsets
        largest = masses.amax(1)
        totals = masses.sub_(largest[:, None]).clamp_(min=SMALLEST_LOGIT).exp_().mul_(weights).sum(1)
        totals.clamp_(min=torch.finfo(totals.dtype).tiny)  # A user may like every one.
        context.save_for_backward(masses, totals)
        return totals.log() + largest

    @staticmethod
    def backward(context: Any, of_sums: Tensor) -> tuple[Tensor, Tensor, None]:
        masses, totals = context.saved_tensors
        of_scores = masses * (of_sums / totals)[:, None]
        return of_scores, of_scores.sum(0), None


LOSSES: dict[Loss, Callable[[Tensor, Batch], Tensor]] = {
    "bce": cross_entropy,
    "bpr": bpr,
    "softmax": sampled_softmax,
}
