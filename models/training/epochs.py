"""Epochs, early stopping and checkpoints."""

import math
import time
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.interactions import NO_PAIRS
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.objective import validation_queries, validation_score
from kgrec.models.system.progress import progress_bar
from kgrec.models.training.checkpoint import Progress, fit_fingerprint, load_checkpoint, save_checkpoint
from kgrec.models.training.network import load_tensors
from kgrec.models.training.optimiser import LazyAdam
from kgrec.models.training.process_group import ALONE, ProcessGroup

WORK_PER_CHECKPOINT = 20
"""Training runs this many times as long as the last checkpoint took to write before the next is written."""
LEAST_PATIENCE, PATIENT_SHARE = 2, 0.3
NOISE = 0.005
"""`patience = "auto"` takes a gain for noise if it is under this share of the score, or of what it lacks of 1."""
VALIDATION_TARGETS, FEWEST_USERS = 20_000, 1000
"""Lists for more users than hold that many targets would hardly change which epoch is best."""


class EpochLoop(ABC):
    """One fit of a model that has a torch module `weights`, and the settings `patience` and `validate_every`."""

    def __init__(
        self, model: Any, data: TrainingData, run: Run, optimiser: LazyAdam, epochs: int, epochs_per_pass: int = 1
    ) -> None:
        self.model, self.settings, self.data, self.run = model, model.settings, data, run
        self.optimiser, self.epochs, self.group = optimiser, epochs, ALONE
        self.validates = run.choices is None and data.valid is not None and len(data.valid) > 0
        self.validate_every = self.settings.validate_every
        if self.validate_every == "auto":  # Nothing is overfitted before it has been seen.
            self.validate_every = epochs_per_pass
            self.validates &= epochs >= epochs_per_pass

    @abstractmethod
    def run_epoch(self, epoch: int) -> float:
        """The mean loss. An epoch's draws depend on the seed and its number alone, so a fit can resume."""

    @abstractmethod
    def _settle(self) -> None:
        """Make the model ready to score."""

    def train(self, group: ProcessGroup = ALONE) -> int:
        """Leave the model at its best epoch, and return that epoch."""
        self.group = group
        fingerprint = fit_fingerprint(f"{self.model.name} {self.settings!r}", self.data, self.run)
        progress = self._resume(fingerprint)
        path = self.run.checkpoint if group.leads else None
        next_checkpoint = 0.0
        bar = (
            progress_bar(f"Training {self.model.name}", self.epochs) if group.leads else nullcontext(lambda done: None)
        )
        with bar as show:
            while not self._is_finished(progress):
                epoch = len(progress.figures) + 1
                progress.figures.append({"loss": self.run_epoch(epoch)})
                with self.optimiser.averaged():
                    self._validate(progress)
                if path is not None and (started := time.monotonic()) >= next_checkpoint:
                    progress.weights, progress.optimiser = self.model.weights.state_dict(), self.optimiser.state
                    save_checkpoint(path, fingerprint, progress)
                    next_checkpoint = started + WORK_PER_CHECKPOINT * (time.monotonic() - started)
                self.run.on_epoch(epoch, progress.figures[-1])
                show(epoch)
        self.optimiser.swap_averages()
        self._release()
        if progress.best:
            load_tensors(self.model.weights, progress.best)
        if path is not None and self.run.keeps_checkpoint:
            finished = Progress(progress.figures, progress.best_epoch, self.model.weights.state_dict())
            save_checkpoint(path, fingerprint, finished)
        self._settle()
        if path is not None and not self.run.keeps_checkpoint:
            path.unlink(missing_ok=True)
        return progress.best_epoch or len(progress.figures)

    def _release(self) -> None:
        """Let go of what only the epochs need, since settling takes more memory than they do."""
        self.optimiser.state.clear()

    def _divergence(self, symptom: str) -> KgrecError:
        return KgrecError(
            f"training {self.model.name} diverged: {symptom}. "
            f"Lower its learning_rate, which is {self.optimiser.learning_rate}."
        )

    def _resume(self, fingerprint: str) -> Progress:
        progress = load_checkpoint(self.run.checkpoint, fingerprint) if self.run.checkpoint else Progress()
        if not self.group.agrees_on([*fingerprint.encode(), len(progress.figures)]):
            raise KgrecError(
                f"the processes training {self.model.name} differ. "
                "Give each the same data, settings, seed and embeddings, and a checkpoint that all can read."
            )
        if progress.weights:
            load_tensors(self.model.weights, progress.weights)
            for name, tensor in self.optimiser.state.items():
                tensor.copy_(progress.optimiser[name])
        for epoch, figures in enumerate(progress.figures, 1):
            self.run.on_epoch(epoch, figures)
        return progress

    def _is_finished(self, progress: Progress) -> bool:
        done, patience, noise = len(progress.figures), self.settings.patience, 0.0
        if patience == "auto":
            patience, noise = max(LEAST_PATIENCE, PATIENT_SHARE * done), NOISE
        last_gain, bar = 0, -math.inf
        for epoch, figures in enumerate(progress.figures, 1):
            if (score := figures.get("valid", bar)) > bar:
                last_gain, bar = epoch, score + noise * min(score, 1 - score)
        was_measured = last_gain > 0 and "valid" in progress.figures[-1]
        return done >= self.epochs or (was_measured and 0 < patience <= done - last_gain)

    @cached_property
    def _asked(self) -> Holdout:
        """The validation queries, or an even sample of them where lists would be many."""
        valid = validation_queries(self.data)
        wanted = max(FEWEST_USERS, len(valid) * VALIDATION_TARGETS // max(valid.targets.nnz, 1))
        if self.run.objective == "auc" or wanted >= len(valid):
            return valid
        rows = np.arange(wanted) * len(valid) // wanted
        some = {name: getattr(valid, name)[rows] for name in ("numbers", "users", "targets")}
        return replace(valid, past=valid.past.take(rows), pairs=NO_PAIRS, **some)

    def _validate(self, progress: Progress) -> None:
        epoch = len(progress.figures)
        if not self.validates or (epoch % self.validate_every and epoch < self.epochs):
            return
        self._settle()
        score = self.group.leaders(
            validation_score(self.model, self.data, self.run.objective, self._asked) if self.group.leads else 0
        )
        if math.isnan(score):  # Too few validation rows to measure the objective on.
            return
        progress.figures[-1]["valid"] = score
        if not progress.best_epoch or score > progress.figures[progress.best_epoch - 1]["valid"]:
            progress.best_epoch = epoch
            progress.best = {name: tensor.clone() for name, tensor in self.model.weights.state_dict().items()}
