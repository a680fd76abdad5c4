"""The epochs of a `NeuralModel`: batches of positives with their negatives."""

import math
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from kgrec.models.arrays import Array
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.training.batches import Batch, Batches
from kgrec.models.training.epochs import EpochLoop
from kgrec.models.training.optimiser import LazyAdam
from kgrec.models.training.process_group import ALONE, BatchLoss, ProcessGroup, in_parallel
from kgrec.models.training.settings import L2_REFERENCE_POSITIVES, Loss, TrainingSettings

if TYPE_CHECKING:
    from kgrec.models.training.neural_model import NeuralModel

LEARNING_RATES: dict[Loss, float] = {"bce": 0.008, "bpr": 0.005, "softmax": 0.003}
MOST_EPOCHS = 200
SMALLEST_BATCH = 128
WARM_SHARE = 0.4
"""A warm refit trains on at most this share of the rows that the first fit did."""


class Loop(EpochLoop):
    """One fit of a model whose network is built and prepared."""

    def __init__(
        self, model: "NeuralModel[Any, Any]", data: TrainingData, run: Run, is_unseen: Array | None = None
    ) -> None:
        """In a warm refit, `is_unseen` flags the entries of `data.positives` that the twin did not see."""
        settings: TrainingSettings = model.settings
        automatic: Loss = "bce" if run.objective == "auc" else model.ranking_loss
        self.loss = automatic if settings.loss == "auto" else settings.loss
        self.l2 = settings.l2 * (min(1, L2_REFERENCE_POSITIVES / data.positives.nnz) if settings.scale_l2 else 1)
        device, appetite = model.network.device, model.appetite(data)
        self.batches = batches = Batches(data, settings, self.loss, device, appetite, run.seed, is_unseen)
        rows = len(batches.users) if settings.epoch_rows == "all" else min(len(batches.users), settings.epoch_rows)
        fitting = min(max(math.ceil(rows / model.steps_per_epoch), SMALLEST_BATCH), model.largest_batch)
        self.batch_size = fitting if settings.batch_size == "auto" else settings.batch_size
        affordable = min(math.ceil(model.affordable_rows(self.loss) / rows), MOST_EPOCHS)
        epochs = (run.choices or {}).get("epochs", affordable if settings.epochs == "auto" else settings.epochs)
        if is_unseen is not None:
            # New rows get the passes that the old ones had, as far as that stays cheap.
            passes = max(1, epochs * rows / len(batches.users))
            epochs = math.ceil(min(passes * batches.pass_rows, WARM_SHARE * epochs * rows) / max(batches.epoch_rows, 1))
        rate = LEARNING_RATES[self.loss] if settings.learning_rate == "auto" else settings.learning_rate
        parameters: dict[str, Tensor] = {
            name: value for name, value in model.weights.named_parameters() if value.requires_grad
        }
        optimiser = LazyAdam(parameters, rate, model.averaged_share if settings.patience else 0)
        super().__init__(model, data, run, optimiser, epochs, batches.epochs_per_pass)
        self.shared_loss: BatchLoss | None = None

    def train(self, group: ProcessGroup = ALONE) -> int:
        if group.size > 1 and self.epochs:
            random, network = np.random.default_rng(self.run.seed), self.model.network
            with torch.no_grad():
                network.begin_epoch(random)
            (sample,) = network.readied([self.batches.batch(next(self.batches.epoch(self.batch_size, random)), random)])
            self.shared_loss = in_parallel(self._batch_loss, self.model.weights, sample)
        return super().train(group)

    def run_epoch(self, epoch: int) -> float:
        order = np.random.default_rng([self.run.seed, epoch])
        random = order.spawn(self.group.size)[self.group.rank]
        torch.manual_seed(int(random.integers(2**63)))
        self.model.network.train()
        with torch.no_grad():
            self.model.network.begin_epoch(random)
        parameters, total = list(self.optimiser.parameters.values()), 0.0
        steps = [(len(rows), *self.group.share(rows)) for rows in self.batches.epoch(self.batch_size, order, epoch)]
        batches = self.model.network.readied(self.batches.batch(mine, random) for _, mine, _ in steps)
        with closing(batches):
            for size, _, weight in steps:
                loss = self._backward(next(batches), weight)
                if not math.isfinite(loss):
                    raise self._divergence(f"the loss is {loss} in epoch {epoch}")
                self.optimiser.step(self.l2)
                total += loss * size
        if not all(parameter.detach().norm().isfinite() for parameter in parameters):
            raise self._divergence(f"the weights overflowed in epoch {epoch}")
        return total / self.batches.epoch_rows

    def _release(self) -> None:
        super()._release()
        del self.batches

    def _batch_loss(self, batch: Batch) -> Tensor:
        return self.model.training_loss(batch, self.loss) + self.model.network.auxiliary_loss(batch)

    def _backward(self, batch: Batch, weight: float) -> float:
        """Set the gradients, and return the loss over all processes."""
        if self.shared_loss is not None:
            loss = self.shared_loss(batch) * weight
            loss.backward()
            return self.group.mean(loss.item())
        loss, parameters = self._batch_loss(batch), list(self.optimiser.parameters.values())
        # Unlike `backward`, this does not copy the tables' gradients.
        for parameter, gradient in zip(
            parameters, torch.autograd.grad(loss, parameters, allow_unused=True), strict=True
        ):
            parameter.grad = gradient
        return loss.item()

    @torch.no_grad()
    def _settle(self) -> None:
        self.model.network.eval()
        self.model.network.settle(np.random.default_rng([self.run.seed, 0]))
