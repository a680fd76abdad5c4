"""Adam, at a cost that follows the batch and not the size of the embedding tables."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgrec.models.training.tensors import distinct

BETAS = (0.9, 0.999)
EPSILON = 1e-8
AVERAGINGS = 6
"""Updates of the running average within its span. Each reads whole tables, so they grow rarer as a fit goes on."""


def gradient_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows of a sparse gradient, and the sum for each. It is several times faster than `coalesce`."""
    rows, values = gradient._indices()[0], gradient._values()
    if bool((rows[1:] > rows[:-1]).all()):
        return rows, values
    rows, places = distinct(rows, len(gradient))
    return rows, values.new_zeros(len(rows), *values.shape[1:]).index_add_(0, places, values)


class Constants(NamedTuple):
    """Those of one step, with Adam's bias correction folded in."""

    mean_rate: float
    square_rate: float
    step_size: float
    epsilon: float


def update(values: Tensor, means: Tensor, squares: Tensor, gradients: Tensor, constants: Constants) -> None:
    means.lerp_(gradients, constants.mean_rate)
    squares.lerp_(gradients.square(), constants.square_rate)
    values.addcdiv_(means, squares.sqrt().add_(constants.epsilon), value=-constants.step_size)


def update_rows(whole: list[Tensor], rows: Tensor, gradients: Tensor, decays: Tensor, constants: Constants) -> None:
    """`update` on some rows of the values, means and squares, with `decays * values` added to the gradients."""
    values, means, squares = chosen = [tensor.index_select(0, rows) for tensor in whole]
    update(values, means, squares, gradients.addcmul(values, decays[:, None]), constants)
    for tensor, updated in zip(whole, chosen, strict=True):
        tensor.index_copy_(0, rows, updated)


def update_rows_on_cpu(
    whole: list[Tensor], rows: Tensor, gradients: Tensor, decays: Tensor, constants: Constants
) -> None:
    from kgrec.models.training.kernels import adam_rows

    arrays = [tensor.detach().numpy() for tensor in (*whole, rows.contiguous(), gradients.contiguous(), decays)]
    arrays.append(np.array(constants, arrays[0].dtype))
    adam_rows(*arrays)


class LazyAdam:
    """Adam (Kingma and Ba, ICLR 2015) with an L2 penalty. A sparse gradient moves only its own rows.

    A row pays, when next touched, the penalty of the steps that it sat out, so the objective is dense Adam's.
    """

    def __init__(self, parameters: dict[str, Tensor], learning_rate: float, averaged_share: float = 0) -> None:
        """With an `averaged_share`, it keeps a running average of the weights over about that share of its steps."""
        self.parameters, self.averaged_share = parameters, averaged_share
        self.learning_rate = learning_rate
        self.state = {name: torch.zeros((), dtype=torch.int64) for name in ("steps", "averaged_steps")}
        for name, parameter in parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            self.state[f"{name}.square"] = torch.zeros_like(parameter)
            self.state[f"{name}.touched"] = parameter.new_zeros(parameter.shape[:1], dtype=torch.int64)
            if averaged_share:
                self.state[f"{name}.average"] = parameter.detach().clone()

    @torch.no_grad()
    def step(self, l2: float) -> None:
        """Apply and clear the gradients. `l2 * parameter` is added to each."""
        self.state["steps"] += 1
        steps = int(self.state["steps"])
        correction = math.sqrt(1 - BETAS[1] ** steps)
        step_size = self.learning_rate * correction / (1 - BETAS[0] ** steps)
        constants = Constants(1 - BETAS[0], 1 - BETAS[1], step_size, EPSILON * correction)
        for name, parameter in self.parameters.items():
            gradient, parameter.grad = parameter.grad, None
            if gradient is None:
                continue
            means, squares, touched = (self.state[f"{name}.{key}"] for key in ("mean", "square", "touched"))
            if not gradient.is_sparse:
                update(parameter, means, squares, gradient.add(parameter, alpha=l2), constants)
                continue
            rows, gradient = gradient_rows(gradient)
            decays = (steps - touched.index_select(0, rows)).to(parameter.dtype) * l2
            touched.index_fill_(0, rows, steps)
            apply = update_rows_on_cpu if parameter.is_cpu else update_rows
            apply([parameter, means, squares], rows, gradient, decays, constants)
        if steps - int(self.state["averaged_steps"]) >= steps * self.averaged_share / AVERAGINGS > 0:
            self._average()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within the block, the parameters hold their running average, if there is one."""
        self.swap_averages()
        try:
            yield
        finally:
            self.swap_averages()

    def swap_averages(self) -> None:
        """Exchange the parameters and their running averages, with no copy."""
        for name, parameter in self.parameters.items() if self.averaged_share else ():
            parameter.data, self.state[f"{name}.average"] = self.state[f"{name}.average"], parameter.data

    def _average(self) -> None:
        steps = int(self.state["steps"])
        rate = min(1, (steps - int(self.state["averaged_steps"])) / (self.averaged_share * steps))
        self.state["averaged_steps"].fill_(steps)
        for name, parameter in self.parameters.items():
            self.state[f"{name}.average"].lerp_(parameter, rate)
