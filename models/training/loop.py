"""Epochs, early stopping and checkpoints."""

import math
import time
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.system.progress import progress_bar
from kgrec.models.training.batches import Batch, Batches
from kgrec.models.training.checkpoint import Progress, fit_fingerprint, load_checkpoint, save_checkpoint
from kgrec.models.training.losses import LOSSES
from kgrec.models.training.network import load_tensors
from kgrec.models.training.optimiser import LazyAdam
from kgrec.models.training.process_group import Team
from kgrec.models.training.settings import L2_REFERENCE_POSITIVES, Loss, TrainingSettings

if TYPE_CHECKING:
    from kgrec.models.training.neural_model import NeuralModel

LEARNING_RATES: dict[Loss, float] = {"bce": 0.008, "bpr": 0.005, "softmax": 0.003}
MOST_EPOCHS = 200
SMALLEST_BATCH = 128
WORK_PER_CHECKPOINT = 20
"""Training runs this many times as long as the last checkpoint took to write before the next is written."""


class Loop:
    """One fit of a model whose network is built and prepared."""

    def __init__(self, model: "NeuralModel[Any, Any]", data: TrainingData, run: Run) -> None:
        self.model, self.data, self.run, self.team = model, data, run, Team()
        settings: TrainingSettings = model.settings
        self.settings = settings
        automatic: Loss = "bce" if run.objective == "auc" else model.ranking_loss
        self.loss = automatic if settings.loss == "auto" else settings.loss
        self.l2 = settings.l2 * (min(1, L2_REFERENCE_POSITIVES / data.positives.nnz) if settings.scale_l2 else 1)
        self.batches = Batches(data, settings, self.loss, model.network.device, model.own_negatives)
        rows = self.batches.epoch_rows
        fitting = min(max(math.ceil(rows / model.steps_per_epoch), SMALLEST_BATCH), model.largest_batch)
        self.batch_size = fitting if settings.batch_size == "auto" else settings.batch_size
        affordable = min(math.ceil(model.row_budget / rows), MOST_EPOCHS)
        self.epochs = affordable if settings.epochs == "auto" else settings.epochs
        if run.choices is not None:
            self.epochs = run.choices["epochs"]
        self.validates = run.choices is None and data.valid is not None and len(data.valid) > 0
        rate = LEARNING_RATES[self.loss] if settings.learning_rate == "auto" else settings.learning_rate
        parameters = {name: value for name, value in model.weights.named_parameters() if value.requires_grad}
        self.optimiser = LazyAdam(dict(parameters), rate)

    def train(self, team: Team) -> int:
        """Leave the model at its best epoch, and return that epoch."""
        self.team = team
        fingerprint = fit_fingerprint(f"{self.model.name} {self.settings!r}", self.data, self.run)
        progress = self._resume(fingerprint)
        path = self.run.checkpoint if team.leads else None
        next_checkpoint = 0.0
        bar = progress_bar(f"Training {self.model.name}", self.epochs) if team.leads else nullcontext(lambda done: None)
        with bar as show:
            while not self._is_finished(progress):
                epoch = len(progress.figures) + 1
                progress.figures.append({"loss": self.run_epoch(epoch)})
                self._validate(progress)
                if path is not None and (started := time.monotonic()) >= next_checkpoint:
                    progress.weights, progress.optimiser = self.model.weights.state_dict(), self.optimiser.state
                    save_checkpoint(path, fingerprint, progress)
                    next_checkpoint = started + WORK_PER_CHECKPOINT * (time.monotonic() - started)
                self.run.on_epoch(epoch, progress.figures[-1])
                show(epoch)
        if progress.best:
            load_tensors(self.model.weights, progress.best)
        self._settle()
        if path is not None:
            path.unlink(missing_ok=True)
        return progress.best_epoch or len(progress.figures)

    def run_epoch(self, epoch: int) -> float:
        """The mean loss. An epoch's draws depend on the seed and its number alone, so a fit can resume."""
        order = np.random.default_rng([self.run.seed, epoch])
        random = order.spawn(self.team.size)[self.team.rank]
        torch.manual_seed(int(random.integers(2**63)))
        self.model.network.train()
        with torch.no_grad():
            self.model.network.begin_epoch(random)
        parameters, total = list(self.optimiser.parameters.values()), 0.0
        steps = [(len(rows), self.team.share(rows)) for rows in self.batches.epoch(self.batch_size, order)]
        batches = self.model.network.readied(self.batches.batch(mine, random) for _, mine in steps if len(mine))
        with closing(batches):
            for size, mine in steps:
                loss = self._backward(next(batches), len(mine) / size) if len(mine) else 0.0
                loss = self.team.add_up(parameters, loss)
                if not math.isfinite(loss):
                    raise self._divergence(f"the loss is {loss} in epoch {epoch}")
                self.optimiser.step(self.l2)
                total += loss * size
        if not all(parameter.detach().norm().isfinite() for parameter in parameters):
            raise self._divergence(f"the weights overflowed in epoch {epoch}")
        return total / self.batches.epoch_rows

    def _backward(self, batch: Batch, share: float) -> float:
        network = self.model.network
        loss = (LOSSES[self.loss](self.model.training_scores(batch), batch) + network.auxiliary_loss(batch)) * share
        parameters = list(self.optimiser.parameters.values())
        # Unlike `backward`, this does not copy the tables' gradients.
        for parameter, gradient in zip(
            parameters, torch.autograd.grad(loss, parameters, allow_unused=True), strict=True
        ):
            parameter.grad = gradient
        return loss.item()

    def _divergence(self, symptom: str) -> KgrecError:
        return KgrecError(
            f"training {self.model.name} diverged: {symptom}. "
            f"Lower its learning_rate, which is {self.optimiser.learning_rate}."
        )

    def _resume(self, fingerprint: str) -> Progress:
        progress = load_checkpoint(self.run.checkpoint, fingerprint) if self.run.checkpoint else Progress()
        if not self.team.agrees_on([*fingerprint.encode(), len(progress.figures)]):
            raise KgrecError(
                f"the processes training {self.model.name} differ. "
                "Give each the same data, settings, seed and embeddings, and a checkpoint that all can read."
            )
        if progress.figures:
            load_tensors(self.model.weights, progress.weights)
            for name, tensor in self.optimiser.state.items():
                tensor.copy_(progress.optimiser[name])
        for epoch, figures in enumerate(progress.figures, 1):
            self.run.on_epoch(epoch, figures)
        return progress

    def _is_finished(self, progress: Progress) -> bool:
        done, patience = len(progress.figures), self.settings.patience
        was_measured = progress.best_epoch > 0 and "valid" in progress.figures[-1]
        return done >= self.epochs or (was_measured and 0 < patience <= done - progress.best_epoch)

    def _validate(self, progress: Progress) -> None:
        epoch = len(progress.figures)
        if not self.validates or (epoch % self.settings.validate_every and epoch < self.epochs):
            return
        self._settle()
        score = self.team.leaders(validation_score(self.model, self.data, self.run.objective) if self.team.leads else 0)
        if math.isnan(score):  # Too few validation rows to measure the objective on.
            return
        progress.figures[-1]["valid"] = score
        if not progress.best_epoch or score > progress.figures[progress.best_epoch - 1]["valid"]:
            progress.best_epoch = epoch
            progress.best = {name: tensor.clone() for name, tensor in self.model.weights.state_dict().items()}

    @torch.no_grad()
    def _settle(self) -> None:
        self.model.network.eval()
        self.model.network.settle(np.random.default_rng([self.run.seed, 0]))
