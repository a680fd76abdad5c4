"""The causal transformer: from packed windows of events to a query at each event."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgrec.models.arrays import Array
from kgrec.models.data.interactions import Interactions
from kgrec.models.sequence.settings import Plan, SasRecSettings
from kgrec.models.sequence.windows import Packing

SECOND, MINUTE = 1000, 60_000
GAP_EDGES = SECOND * 3 ** np.arange(20)
MASKED = -1e4
EXPANSION = 2
INITIAL_GATES = (0.5, 2.0)
POOL_MARGIN = 1 << 16


class Inputs(NamedTuple):
    """What the transformer reads besides item vectors. An event's moment is when the next item is asked for."""

    gaps: Tensor
    """[rows, width]: the bucket of the time from each event to its moment."""
    weights: Tensor
    """[rows, width]: the log of the event type's weight."""
    ages: Tensor
    """[rows, 1, width, width]: the log of each event's age at each event's moment."""
    mask: Tensor
    """[rows, 1, width, width]: 0 towards the same window's past, and `MASKED` elsewhere."""

    @classmethod
    def of(cls, events: Interactions, moments: Array, packing: Packing, device: torch.device) -> "Inputs":
        """`moments` has one for each of `events`."""
        places = packing.windows.places
        times, asked = packing.grid(events.times[places]), packing.grid(moments[places])
        arrays = np.searchsorted(GAP_EDGES, asked - times, "right"), packing.grid(np.log(events.weights[places]))
        gaps, weights, then, now, owners = (
            torch.from_numpy(array).to(device) for array in (*arrays, times, asked, packing.owners)
        )
        ages = (now[:, :, None] - then[:, None]).float().clamp_(min=0).div_(MINUTE).add_(1).log_()
        is_visible = (owners[:, :, None] == owners[:, None]).tril_()
        return cls(gaps, weights, ages[:, None], torch.where(is_visible, 0.0, MASKED)[:, None])


class Queries(NamedTuple):
    """An item scores `vectors` times its vector, plus each of `gates` times its trend and its familiarity."""

    vectors: Tensor
    """[n, dim]"""
    gates: Tensor
    """[n, 2]"""


class PooledDropout(nn.Module):
    """Dropout whose masks are slices of one long mask, since a CPU draws numbers more slowly than it multiplies."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.forget()

    def forget(self) -> None:
        """The next call draws a new long mask."""
        self.pool = torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        size = values.numel()
        if len(self.pool) < size + POOL_MARGIN:
            self.pool = ((torch.rand(2 * size + POOL_MARGIN) >= self.rate) / (1 - self.rate)).to(values.device)
        start = int(torch.randint(len(self.pool) - size, ()))
        return values * self.pool[start : start + size].view(values.shape)


class Block(nn.Module):
    """Attention and a feed-forward layer, each after a layer norm. Attention is biased by distance and by age."""

    def __init__(self, dim: int, heads: int, dropout: PooledDropout) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.attend = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim, bias=False))
        self.merge = nn.Linear(dim, dim, bias=False)
        self.widen = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, EXPANSION * dim), nn.ReLU())
        self.narrow = nn.Linear(EXPANSION * dim, dim, bias=False)
        self.fading = nn.Parameter(torch.zeros(2, heads, 1, 1))
        """How each head's attention changes with the log of distance, and of age."""

    def forward(self, states: Tensor, inputs: Inputs, distances: Tensor) -> Tensor:
        rows, width, dim = states.shape
        queries, keys, values = self.attend(states).view(rows, width, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        by_distance, by_age = self.fading
        # Attention starts by favouring near events. Log distances span a third of what log ages do.
        bias = torch.addcmul(inputs.mask - (0.5 + 3 * by_distance) * distances, by_age, inputs.ages)
        attention = torch.add(bias, queries @ keys.mT, alpha=1 / math.sqrt(dim / self.heads)).softmax(-1)
        states = states + self.dropout(self.merge((attention @ values).transpose(1, 2).reshape(rows, width, dim)))
        return states + self.dropout(self.narrow(self.widen(states)))


class Transformer(nn.Module):
    """It reads distances and not positions, so a window may lie anywhere in its row."""

    def __init__(self, settings: SasRecSettings, plan: Plan) -> None:
        super().__init__()
        dim = settings.dim
        self.order, self.temperature = plan.order, plan.temperature
        self.dropout = PooledDropout(settings.dropout)
        self.gap_steps = nn.Parameter(torch.zeros(len(GAP_EDGES) + 1, dim))
        """A gap's vector is the sum of these up to its bucket, so one that training never saw is like a shorter one."""
        self.weight_vector = nn.Parameter(torch.zeros(dim))
        self.blocks = nn.ModuleList(Block(dim, settings.heads, self.dropout) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(dim)
        self.gates = nn.Linear(dim, 2)
        nn.init.zeros_(self.gates.weight)
        self.gates.bias.data = torch.tensor(INITIAL_GATES)

    def forward(self, vectors: Tensor, inputs: Inputs, slots: Tensor) -> Queries:
        """The queries at `slots` of the flattened grid, from the events' [rows, width, dim] item vectors."""
        _, width, dim = vectors.shape
        gaps = self.gap_steps.cumsum(0).index_select(0, inputs.gaps.view(-1)).view_as(vectors)
        states = torch.add(gaps, self.dropout(vectors), alpha=math.sqrt(dim))
        states = torch.addcmul(states, inputs.weights[..., None], self.weight_vector)
        steps = torch.arange(width, device=vectors.device)
        distances = (steps[:, None] - steps).clamp(min=0).log1p() * self.order
        for block in self.blocks:
            states = block(states, inputs, distances)
        states = self.norm(states.view(-1, dim).index_select(0, slots))
        return Queries(functional.normalize(states) / self.temperature, self.gates(states))
