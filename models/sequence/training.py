"""The epochs of `sasrec`."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgrec.models.contract import Run
from kgrec.models.data.training import TrainingData
from kgrec.models.sequence.examples import Examples, ExampleSource
from kgrec.models.sequence.items import ItemVectors, periods_of, trend_table
from kgrec.models.sequence.loss import LogPartition
from kgrec.models.sequence.settings import Plan
from kgrec.models.sequence.transformer import MASKED, Inputs, Transformer
from kgrec.models.training.devices import choose_device
from kgrec.models.training.epochs import EpochLoop
from kgrec.models.training.optimiser import LazyAdam
from kgrec.models.training.tensors import indices

AVERAGINGS_PER_EPOCH = 8
AVERAGED_SHARE = 0.25
"""The average of the weights looks back over about this share of the training so far."""
WARM_UP_STEPS = 30


class SequenceLoop(EpochLoop):
    """One fit. The step size is constant, and what is scored is a running average of the weights."""

    def __init__(self, model: Any, plan: Plan, data: TrainingData, run: Run) -> None:
        settings, self.scorer, self.device = model.settings, model.scorer, choose_device(run.device)
        self.source = ExampleSource(data, plan, settings.n_negatives)
        self.items, self.transformer = ItemVectors(data, settings.dim), Transformer(settings, plan)
        self.mean_items = copy.deepcopy(self.items).requires_grad_(False)
        self.period_starts, trends = trend_table(data, plan.order)

        self.scorer.transformer.load_state_dict(self.transformer.state_dict())
        self.scorer.period_starts, self.scorer.trends = torch.from_numpy(self.period_starts), torch.from_numpy(trends)
        self.scorer.is_known = torch.from_numpy((data.item_counts > 0) | self.items.has_facts)
        self.scorer.repeats = torch.tensor(data.traits.repeats)
        self.scorer.to(self.device)

        self.trained = nn.ModuleList([self.items, self.transformer]).to(self.device)
        self.mean = nn.ModuleList([self.mean_items, self.scorer.transformer]).to(self.device)
        model.weights = nn.ModuleDict({"trained": self.trained, "mean": self.mean})
        optimiser = LazyAdam(dict(self.trained.named_parameters()), settings.learning_rate)
        super().__init__(model, data, run, optimiser, plan.epochs)

    def run_epoch(self, epoch: int) -> float:
        random = np.random.default_rng([self.run.seed, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        self.transformer.dropout.forget()
        (n_steps, steps), total = self.source.epoch(random), 0.0
        stride = math.ceil(n_steps / AVERAGINGS_PER_EPOCH)
        for step, examples in enumerate(steps, 1):
            done = (epoch - 1) * n_steps + step
            loss = self._loss(examples, random)
            loss.backward()
            self.optimiser.learning_rate = self.settings.learning_rate * min(1, done / WARM_UP_STEPS)
            self.optimiser.step(self.settings.l2)
            total += loss.item()
            if not math.isfinite(total):
                raise self._divergence(f"the loss is {total} in epoch {epoch}")
            if (n_steps - step) % stride == 0:
                self._average(min(1, stride / (AVERAGED_SHARE * done)))
        return total / max(n_steps, 1)

    def _loss(self, examples: Examples, random: np.random.Generator) -> Tensor:
        device, places, packing = self.device, examples.windows.places, examples.windows.packed()
        groups = packing.grid(examples.events.items[places]), examples.targets, examples.negatives
        items, numbers = np.unique(np.concatenate([group.ravel() for group in groups]), return_inverse=True)
        vectors = self.items(items, random.random(len(items)) < self.settings.id_dropout)
        parts = vectors.index_select(0, indices(numbers, device)).split([group.size for group in groups])
        read, targets, negatives = (part.view(*group.shape, -1) for part, group in zip(parts, groups, strict=True))

        inputs = Inputs.of(examples.events, examples.moments, packing, device)
        queries, gates = self.transformer(read, inputs, indices(packing.slots, device))
        periods, trends = indices(periods_of(examples.moments[places], self.period_starts), device), self.scorer.trends
        weights, familiarity, negative_familiarity, log_chances = (
            torch.from_numpy(array).to(device)
            for array in (
                examples.target_weights,
                examples.target_familiarity,
                examples.negative_familiarity,
                examples.log_chances,
            )
        )
        scores = (targets * queries[:, None]).sum(2) + gates[:, 1:] * familiarity
        scores = scores + gates[:, :1] * trends[periods[:, None], indices(examples.targets, device)]
        if not self.data.traits.repeats:  # No list will hold what its user had, so that is no negative either.
            gates = functional.pad(gates[:, :1], (0, 1), value=MASKED)
        negative_trends = trends.index_select(1, indices(examples.negatives, device)).index_select(0, periods)
        rest = LogPartition.apply(queries, negatives, gates, -log_chances, negative_trends, negative_familiarity)
        return (functional.softplus(rest[:, None] - scores) * weights).sum() / len(places)

    @torch.no_grad()
    def _average(self, rate: float) -> None:
        for mean, latest in zip(self.mean.parameters(), self.trained.parameters(), strict=True):
            mean.lerp_(latest, rate)

    @torch.no_grad()
    def _settle(self) -> None:
        self.scorer.vectors, self.scorer.fact_vectors = self.mean_items.whole()
