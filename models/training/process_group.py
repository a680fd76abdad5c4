"""Data-parallel training: processes that split each batch, with DistributedDataParallel to average their gradients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from kgrec.models.arrays import Array
from kgrec.models.training.batches import Batch

BatchLoss = Callable[[Batch], Tensor]


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train one model. Alone, it exchanges nothing."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader validates, writes checkpoints and shows progress."""
        return self.rank == 0

    def share(self, rows: Array) -> tuple[Array, float]:
        """This process's rows of a batch, and their weight in the mean over processes. Each must take every step."""
        mine = np.array_split(rows, self.size)[self.rank]
        return mine if len(mine) else rows[:1], self.size * len(mine) / len(rows)

    def gather(self, values: list[float]) -> list[list[float]]:
        """Every process's `values`, which must be equally many."""
        if self.size == 1:
            return [values]
        found = [torch.empty(len(values), dtype=torch.float64) for _ in range(self.size)]
        distributed.all_gather(found, torch.tensor(values, dtype=torch.float64))
        return [each.tolist() for each in found]

    def agrees_on(self, values: list[float]) -> bool:
        return all(theirs == values for theirs in self.gather(values))

    def leaders(self, value: float) -> float:
        return self.gather([value])[0][0]

    def mean(self, value: float) -> float:
        return sum(theirs for (theirs,) in self.gather([value])) / self.size


ALONE = ProcessGroup()


def in_parallel(loss: BatchLoss, weights: nn.Module, sample: Batch) -> BatchLoss:
    """`loss`, whose `backward` leaves each process with the mean of all their gradients."""
    return DistributedDataParallel(_Replica(loss, weights, sample))


class _Replica(nn.Module):
    """What DistributedDataParallel must see: no buffers, and as tables only those that get sparse gradients."""

    def __init__(self, loss: BatchLoss, weights: nn.Module, sample: Batch) -> None:
        super().__init__()
        self.loss = loss
        parameters = [parameter for parameter in weights.parameters() if parameter.requires_grad]
        gradients = torch.autograd.grad(loss(sample), parameters, allow_unused=True)
        sparse = {
            each for each, found in zip(parameters, gradients, strict=True) if found is not None and found.is_sparse
        }
        self.tables = nn.ModuleList(
            each for each in weights.modules() if isinstance(each, nn.Embedding) and each.weight in sparse
        )
        self.dense = nn.ParameterList(each for each in parameters if each not in sparse)

    def forward(self, batch: Batch) -> Tensor:
        """Every parameter takes part, since the exchange waits for a gradient of each."""
        everything = (*(table(batch.users[:0]) for table in self.tables), *self.dense)
        return self.loss(batch) + 0 * sum(each.sum() for each in everything)
