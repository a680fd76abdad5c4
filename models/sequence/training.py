"""The epochs of `sasrec`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kgrec.models.contract import Run
from kgrec.models.data.training import TrainingData
from kgrec.models.sequence.examples import Examples, ExampleSource
from kgrec.models.sequence.items import ItemVectors, Sources, periods_of, trend_table
from kgrec.models.sequence.loss import LogPartition
from kgrec.models.sequence.settings import EPOCH_EVENTS, Plan
from kgrec.models.sequence.transformer import MASKED, Inputs, Transformer
from kgrec.models.training.devices import choose_device
from kgrec.models.training.epochs import EpochLoop
from kgrec.models.training.optimiser import LazyAdam
from kgrec.models.training.tensors import indices

AVERAGED_SHARE = 0.25
WARM_UP_STEPS = 30
WARM_EPOCHS = 0.25
"""A warm refit's share of the epochs. It grows to 1 as more of the new events are of items that the twin never met."""


class SequenceLoop(EpochLoop):
    """One fit. The step size is constant, and what is scored is a running average of the weights."""

    def __init__(self, model: Any, plan: Plan, data: TrainingData, run: Run) -> None:
        settings, self.scorer, self.device = model.settings, model.scorer, choose_device(run.device)
        self.items, self.transformer = ItemVectors(data, settings.dim), Transformer(settings, plan)
        self.period_starts, trends = trend_table(data, plan.order)

        self.scorer.period_starts, self.scorer.trends = torch.from_numpy(self.period_starts), torch.from_numpy(trends)
        self.scorer.is_known = torch.from_numpy((data.item_counts > 0) | self.items.has_facts)
        self.scorer.repeats = torch.tensor(data.traits.repeats)
        self.scorer.to(self.device)

        model.weights = nn.ModuleList([self.items, self.transformer]).to(self.device)
        twin: Any = run.twin
        epochs, is_unseen = plan.epochs, None
        if twin is not None and twin.can_be_continued():
            news = twin.seen.news(data, run.renumbering)
            self.items.continue_from(twin.scorer.vectors, twin.sources, run.renumbering, news)
            self.transformer.load_state_dict(twin.scorer.transformer.state_dict())
            is_unseen = news.events
            on_new_items = news.counts[news.first_liked].sum() / max(is_unseen.sum(), 1)
            epochs = math.ceil((WARM_EPOCHS + (1 - WARM_EPOCHS) * on_new_items) * epochs) if is_unseen.any() else 0
        self.source = ExampleSource(data, plan, settings.n_negatives, is_unseen)
        optimiser = LazyAdam(dict(model.weights.named_parameters()), settings.learning_rate, AVERAGED_SHARE)
        super().__init__(model, data, run, optimiser, epochs, math.ceil(len(data.events.items) / EPOCH_EVENTS))

    def run_epoch(self, epoch: int) -> float:
        random = np.random.default_rng([self.run.seed, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        self.transformer.dropout.forget()
        (n_steps, steps), total = self.source.epoch(random), 0.0
        for examples in steps:
            done = int(self.optimiser.state["steps"]) + 1
            loss = self._loss(examples, random)
            loss.backward()
            self.optimiser.learning_rate = self.settings.learning_rate * min(1, done / WARM_UP_STEPS)
            self.optimiser.step(self.settings.l2)
            total += loss.item()
            if not math.isfinite(total):
                raise self._divergence(f"the loss is {total} in epoch {epoch}")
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
    def _settle(self) -> None:
        self.scorer.transformer.load_state_dict(self.transformer.state_dict())
        self.scorer.vectors, self.scorer.fact_vectors, lengths = self.items.whole()
        table = self.items.of_facts.weight.numpy(force=True)
        self.model.sources = Sources(lengths.numpy(force=True), self.items.fact_names, table)
