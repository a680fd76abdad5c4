"""Training the network with a sampled softmax over the catalogue."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kgrec.models.fusion.network import StackingNetwork, TrainingLists
from kgrec.models.training.optimiser import LazyAdam

LISTS_PER_STEP = 128
L2 = 1e-4
NORMALISING = 0.05
"""The pull of each user's scores towards a mean exponential of 1, which makes users comparable."""


def train_network(
    start: StackingNetwork,
    lists: TrainingLists,
    epochs: int,
    learning_rate: float,
    random: np.random.Generator,
    n_linear: int | None = None,
) -> StackingNetwork:
    """`lists` holds standardised inputs. The linear score reads the first `n_linear`, or all of them.

    It has a loss of its own, as it must rank alone.
    """
    inputs, weights = torch.from_numpy(lists.inputs), torch.from_numpy(lists.weights)
    arrays = (start.linear, start.first, start.bias, start.second)
    linear, first, bias, second = parameters = [torch.tensor(array, requires_grad=True) for array in arrays]
    is_read = torch.arange(len(linear)) < (n_linear or len(linear))
    optimiser = LazyAdam({str(place): tensor for place, tensor in enumerate(parameters)}, learning_rate)
    steps = epochs * math.ceil(len(inputs) / LISTS_PER_STEP)
    for step in range(steps):
        progress = (step + 0.5) / steps
        optimiser.learning_rate = learning_rate * min(progress / 0.1, (1 - progress) / 0.9)
        chosen = torch.from_numpy(random.integers(len(inputs), size=LISTS_PER_STEP))
        batch, batch_weights = inputs.index_select(0, chosen).flatten(0, 1).float(), weights[chosen]
        plain = (batch @ (linear * is_read)).view_as(batch_weights)
        correction = (functional.silu(torch.addmm(bias, batch, first)) @ second).view_as(batch_weights)
        plain_loss, _ = _softmax_loss(plain, batch_weights, lists.n_targets)
        loss, log_means = _softmax_loss(plain.detach() + correction, batch_weights, lists.n_targets)
        (plain_loss + loss + NORMALISING * log_means.square().mean()).backward()
        optimiser.step(L2)
    return StackingNetwork(*(parameter.detach().numpy() for parameter in parameters))


def _softmax_loss(scores: Tensor, weights: Tensor, n_targets: int) -> tuple[Tensor, Tensor]:
    """Each target's cross-entropy against the negatives, and each list's log of the negatives' mean exponential."""
    targets, negatives = weights[:, :n_targets], weights[:, n_targets:].clamp(min=1e-12)
    log_totals = torch.logsumexp(scores[:, n_targets:] + negatives.log(), 1)
    losses = functional.softplus(log_totals[:, None] - scores[:, :n_targets])
    return (losses * targets).sum() / targets.sum(), log_totals - negatives.sum(1).log()
