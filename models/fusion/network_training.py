"""Training the network with a sampled softmax over the catalogue."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kgrec.models.fusion.lists import TARGETS, TrainingLists
from kgrec.models.fusion.network import StackingNetwork
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.signals import SIGNALS
from kgrec.models.training.optimiser import LazyAdam

LISTS_PER_STEP = 128
L2 = 1e-4
NORMALISING = 0.05
"""The pull of each user's scores towards a mean exponential of 1, which makes users comparable."""
START = {"regression": 0.3, "walk": 0.3, "fact_walk": 0.3, "popularity": 0.3}


def untrained_network(hidden: int, random: np.random.Generator) -> StackingNetwork:
    """It already ranks sensibly, for data too thin to give any lists."""
    bound = len(SIGNALS) ** -0.5
    layer = random.uniform(-bound, bound, (len(SIGNALS) + 1, hidden)).astype(np.float32)
    linear = np.array([START.get(name, 0) for name in SIGNALS], np.float32)
    return StackingNetwork(linear, layer[1:], layer[0], np.zeros(hidden, np.float32))


def train_network(
    start: StackingNetwork, lists: TrainingLists, settings: FusionSettings, random: np.random.Generator
) -> StackingNetwork:
    """`lists` holds standardised inputs. The linear score has a loss of its own, as it must rank alone."""
    inputs, weights = torch.from_numpy(lists.inputs), torch.from_numpy(lists.weights)
    arrays = (start.linear, start.first, start.bias, start.second)
    linear, first, bias, second = parameters = [torch.tensor(array, requires_grad=True) for array in arrays]
    optimiser = LazyAdam({str(place): tensor for place, tensor in enumerate(parameters)}, settings.learning_rate)
    steps = settings.epochs * math.ceil(len(inputs) / LISTS_PER_STEP)
    for step in range(steps):
        progress = (step + 0.5) / steps
        optimiser.learning_rate = settings.learning_rate * min(progress / 0.1, (1 - progress) / 0.9)
        chosen = torch.from_numpy(random.integers(len(inputs), size=LISTS_PER_STEP))
        batch, batch_weights = inputs.index_select(0, chosen).flatten(0, 1), weights[chosen]
        plain = (batch @ linear).view_as(batch_weights)
        correction = (functional.silu(torch.addmm(bias, batch, first)) @ second).view_as(batch_weights)
        plain_loss, _ = _softmax_loss(plain, batch_weights)
        loss, log_means = _softmax_loss(plain.detach() + correction, batch_weights)
        (plain_loss + loss + NORMALISING * log_means.square().mean()).backward()
        optimiser.step(L2)
    return StackingNetwork(*(parameter.detach().numpy() for parameter in parameters))


def _softmax_loss(scores: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each target's cross-entropy against the negatives, and each list's log of the negatives' mean exponential."""
    targets, negatives = weights[:, :TARGETS], weights[:, TARGETS:].clamp(min=1e-12)
    log_totals = torch.logsumexp(scores[:, TARGETS:] + negatives.log(), 1)
    losses = functional.softplus(log_totals[:, None] - scores[:, :TARGETS])
    return (losses * targets).sum() / targets.sum(), log_totals - negatives.sum(1).log()
