"""The settings of `sasrec`, and what "auto" comes to on given data."""

import math
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from kgrec.models.data.training import TrainingData
from kgrec.models.settings import StrictSettings

T = TypeVar("T")
Auto = Literal["auto"]
Rate = Annotated[float, Field(ge=0, lt=1)]

EPOCH_EVENTS = 1_000_000
"""Larger data gives a new random sample of windows each epoch."""
EVENT_BUDGET = 2_600_000
FEWEST_EPOCHS, MOST_EPOCHS = 8, 60
FEWEST_PASSES = 2
STEPS_PER_EPOCH = 64


class SasRecSettings(StrictSettings):
    dim: PositiveInt = 64
    """The length of an item's vector, and the transformer's width."""
    layers: PositiveInt = 1
    """Transformer blocks."""
    heads: PositiveInt = 2
    """Attention heads. They must divide `dim`."""
    window: Annotated[int, Field(ge=1, le=1024)] | Auto = "auto"
    """The latest events that attention reads. "auto" is 16 to 64, by the length of the histories."""
    order: bool | Auto = "auto"
    """Whether to read order and times. "auto" does under a split by time or leave-last-out."""
    lookahead: Rate | Auto = "auto"
    """The share of the loss that goes to events after the next one. "auto" follows the split."""
    horizon: PositiveInt | Auto = "auto"
    """How many events ahead those may lie. "auto" grows with the histories."""
    dropout: Rate = 0.3
    """The share of the transformer's inputs and activations that is zeroed in training."""
    id_dropout: Rate = 0.1
    """How often training places an item by its facts alone, as a new item is placed."""
    temperature: PositiveFloat | Auto = "auto"
    """The softmax divides the cosine of a query and an item by this. "auto" is lower where the targets lie nearer."""
    n_negatives: Annotated[int, Field(ge=1, le=65_536)] = 512
    """Sampled items that a batch shares in the softmax. A smaller catalogue is used whole."""
    epochs: PositiveInt | Auto = "auto"
    """The most epochs to run. "auto" allows up to 60, fewer on large data, and always two passes over it."""
    patience: NonNegativeInt | Auto = 4
    """Stop after this many epochs with no better validation score: never at 0. "auto" stops once gains are noise."""
    validate_every: PositiveInt | Auto = "auto"
    """Epochs between validation passes. "auto" is once for each pass over the events."""
    batch_size: PositiveInt | Auto = "auto"
    """Events per step. "auto" grows with the data."""
    learning_rate: PositiveFloat = 0.005
    """Adam's step size."""
    l2: NonNegativeFloat = 0.0
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide dim ({self.dim})")
        return self


class Plan(NamedTuple):
    """The settings that may be "auto", as numbers. A refit keeps its twin's."""

    order: bool
    window: int
    lookahead: float
    horizon: int
    temperature: float
    batch_size: int
    epochs: int

    @classmethod
    def of(cls, settings: SasRecSettings, data: TrainingData) -> "Plan":
        sizes = data.events.sizes
        n_events = min(int(sizes.sum()), EPOCH_EVENTS)
        affordable = int(np.clip(EVENT_BUDGET // n_events, FEWEST_EPOCHS, MOST_EPOCHS))
        typical = float(np.median(np.repeat(sizes, sizes)))  # The history that a typical event lies in.
        order = _given(settings.order, data.traits.sequential)
        window = _given(settings.window, int(np.clip(2 ** math.ceil(math.log2(2 * typical)), 16, 64)))
        only_next = order and data.traits.split == "leave-last-out"
        return cls(
            order=order,
            window=window,
            lookahead=_given(settings.lookahead, 0.3 if only_next else 0.6 if order else 0.75),
            horizon=_given(settings.horizon, 4 if only_next else int(np.clip(typical / 4, 4, 64)) if order else 1000),
            temperature=_given(settings.temperature, 0.08 if only_next else 0.12 if order else 0.18),
            batch_size=_given(settings.batch_size, int(np.clip(n_events // STEPS_PER_EPOCH, 256, 1024))),
            epochs=_given(settings.epochs, max(affordable, math.ceil(FEWEST_PASSES * sizes.sum() / n_events))),
        )


def _given(setting: T | Auto, automatic: T) -> T:
    return automatic if isinstance(setting, str) else setting
