"""The torch half of a neural recommender."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from kgrec.models.arrays import Array
from kgrec.models.contract import Run, pairs_of
from kgrec.models.data import TrainingData, Users
from kgrec.models.numerics.index import VectorIndex
from kgrec.models.training.batches import Batch
from kgrec.models.training.warm_start import News


class UserFactors(NamedTuple):
    """The users' side of scores that are inner products with `Network.item_side`, or nearly so."""

    vectors: Tensor
    """[batch, width]"""
    rest: Callable[[Array, Array], Tensor] | None = None
    """From rows of the batch and their [rows, places] items, what the inner products leave out of the scores."""


class Network(nn.Module, ABC):
    """Parameters and persistent buffers are saved. A buffer may change its shape after construction."""

    index: VectorIndex | None = None
    """Of `item_side`. `NeuralModel` builds it, and it lasts until the mode is set again."""

    def __init_subclass__(cls) -> None:
        """A class with scores of its own must not inherit its parent's vectors."""
        super().__init_subclass__()
        if "score_items" in vars(cls) and "item_side" not in vars(cls):
            cls.item_side = Network.item_side  # type: ignore[method-assign]

    def train(self, mode: bool = True) -> Self:
        self.index = None
        return super().train(mode)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, data: TrainingData, run: Run) -> None:
        """Once before training, on the device and without gradients: index `data`, copy in `run.embeddings`."""

    def continue_from(self, twin: Self, data: TrainingData, run: Run, news: News) -> None:
        """After `prepare` in a warm refit: copy the twin's parameters, by `run.renumbering`."""
        raise NotImplementedError

    def begin_epoch(self, random: np.random.Generator) -> None:
        """Resample, without gradients. For a fit to resume, use only `random`, the data and the parameters."""

    def readied(self, batches: Iterable[Batch]) -> Generator[Batch, None, None]:
        """An epoch's batches, with whatever `forward` needs that does not depend on the weights."""
        yield from batches

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """[batch, own + n_shared]: the scores of `batch.candidates`."""

    def own_and_shared(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`forward` in two parts, [batch, own] and [n_queries, n_shared]. Override it for `targets_per_query`."""
        own, shared = self(batch).split([batch.items.shape[1], len(batch.shared)], 1)
        return own, shared

    def auxiliary_loss(self, batch: Batch) -> Tensor | float:
        """A further term, weighted already, such as a graph loss. It is called right after `forward`."""
        return 0.0

    def settle(self, random: np.random.Generator) -> None:
        """Before each validation and after training, without gradients: refresh what scoring caches.

        `random` starts alike each time. A restored model is not settled again, so keep results in buffers.
        """

    def finish(self) -> None:
        """After the last `settle`: let go of what only training needs."""

    @abstractmethod
    def score_items(self, users: Users) -> Tensor:
        """[batch, n_items], in a tensor that the caller may overwrite."""

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Tensor:
        """[n]. Override it where a pair costs far less than a whole list."""
        scores = pairs_of(lambda some: self.score_items(some).numpy(force=True), users, positions, items)
        return torch.from_numpy(scores).to(self.device)

    def item_side(self) -> Tensor | None:
        """[n_items, width], if scores are inner products. Lists then come from an index, through `user_side`."""
        return None

    def user_side(self, users: Users) -> UserFactors:
        raise NotImplementedError


def load_tensors(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """`load_state_dict`, with buffers free to take the saved shape."""
    for name, buffer in list(module.named_buffers()):
        if name in tensors:
            owner, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(owner), attribute, torch.empty_like(tensors[name], device=buffer.device))
    module.load_state_dict(tensors)
