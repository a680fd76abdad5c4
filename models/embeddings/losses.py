"""The losses of a graph embedding."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from kgrec.models.embeddings.settings import EmbeddingSettings


def triple_losses(true: Tensor, false: Tensor, settings: EmbeddingSettings) -> Tensor:
    """[n] losses, from the distances of true triples [n, 1] and of their negatives [n, negatives].

    With s the sharpness, m the margin, and self-adversarial weights w = softmax(-s d_j) held constant:
        margin    sum_j w_j max(0, m + d - d_j)
        logistic  softplus(s (d - m)) + sum_j w_j softplus(s (m - d_j))    (Sun et al., ICLR 2019)
        softmax   log(1 + sum_j exp(s (d - d_j)))
    """
    sharpness, margin = settings.sharpness, settings.margin
    if settings.loss == "softmax":
        return -torch.log_softmax(torch.cat([true, false], 1) * -sharpness, 1)[:, 0]
    weights = torch.softmax(false.detach() * -sharpness, 1)
    if settings.loss == "margin":
        return (weights * torch.relu(true + margin - false)).sum(1)
    return softplus(sharpness * (true[:, 0] - margin)) + (weights * softplus(sharpness * (margin - false))).sum(1)
