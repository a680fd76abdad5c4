"""Data-parallel training on torch.distributed: processes that split each batch and add up their gradients."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed

from kgrec.models.arrays import Array
from kgrec.models.training.optimiser import gradient_rows

ABSENT, DENSE = -1, -2


@dataclass(frozen=True)
class Team:
    """This process's place among those that train one model. Alone, it exchanges nothing."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader validates, writes checkpoints and shows progress."""
        return self.rank == 0

    def share(self, rows: Array) -> Array:
        return np.array_split(rows, self.size)[self.rank]

    def gather(self, tensor: Tensor) -> list[Tensor]:
        """Every process's `tensor`, which must have one shape, on the CPU."""
        if self.size == 1:
            return [tensor]
        found = [torch.empty_like(tensor, device="cpu") for _ in range(self.size)]
        distributed.all_gather(found, tensor.cpu())
        return found

    def agrees_on(self, numbers: list[int]) -> bool:
        return all(theirs.tolist() == numbers for theirs in self.gather(torch.tensor(numbers)))

    def leaders(self, value: float) -> float:
        return self.gather(torch.tensor(value, dtype=torch.float64))[0].item()

    @torch.no_grad()
    def add_up(self, parameters: list[Tensor], loss: float) -> float:
        """Give each process the sum of all gradients, and return that of the losses. Tables send touched rows only."""
        if self.size == 1:
            return loss
        touched = {
            place: gradient_rows(parameter.grad)
            for place, parameter in enumerate(parameters)
            if parameter.grad is not None and parameter.grad.is_sparse
        }
        mine = [
            len(touched[place][0]) if place in touched else ABSENT if parameter.grad is None else DENSE
            for place, parameter in enumerate(parameters)
        ]
        dense = []
        for place, kinds in enumerate(torch.stack(self.gather(torch.tensor(mine)), 1).tolist()):
            if DENSE in kinds:
                dense.append(parameters[place])
            elif max(kinds) != ABSENT:
                self._add_rows(parameters[place], touched.get(place), [max(kind, 0) for kind in kinds])
        return self._add_dense(dense, loss)

    def _add_rows(self, table: Tensor, touched: tuple[Tensor, Tensor] | None, counts: list[int]) -> None:
        rows, values = torch.zeros(max(counts), dtype=torch.int64), table.new_zeros(max(counts), *table.shape[1:])
        if touched is not None:
            rows[: counts[self.rank]], values[: counts[self.rank]] = touched
        rows, values = (
            torch.cat([part[:count] for part, count in zip(self.gather(padded), counts, strict=True)])
            for padded in (rows, values)
        )
        table.grad = torch.sparse_coo_tensor(rows[None], values, table.shape, check_invariants=False).to(table.device)

    def _add_dense(self, parameters: list[Tensor], loss: float) -> float:
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad.to_dense() for each in parameters]
        flat = torch.cat([torch.tensor([loss]), *(gradient.reshape(-1).cpu() for gradient in gradients)])
        distributed.all_reduce(flat)
        total, *sums = flat.split([1, *(each.numel() for each in parameters)])
        for parameter, gradient in zip(parameters, sums, strict=True):
            parameter.grad = gradient.view_as(parameter).to(parameter.device)
        return total.item()
