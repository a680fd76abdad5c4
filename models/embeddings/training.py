"""From a graph to its vectors: hold facts out, train until they rank no better, then learn from them too."""

import math
from copy import deepcopy

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.contract import EpochListener
from kgrec.models.embeddings.answers import degrees
from kgrec.models.embeddings.batches import Sampler
from kgrec.models.embeddings.link_prediction import LinkPrediction
from kgrec.models.embeddings.settings import Embeddings, EmbeddingSettings
from kgrec.models.embeddings.translation import Translation
from kgrec.models.errors import KgrecError
from kgrec.models.graph import Graph
from kgrec.models.numerics.threads import torch_threads
from kgrec.models.system.progress import progress_bar
from kgrec.models.training.devices import choose_device

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT = 500
MIN_HELD_OUT = 20
CATCH_UP = 4
"""The last stage shows held-out facts this many times an epoch, for that fraction of the best model's epochs."""
MIN_LAST_EPOCHS = 3
LEAST_GAIN = 0.005
"""A relative rise in MRR under this is a plateau."""
RATE_CUT = 3
TRANSR_RATE = 0.1
"""TransR's share of the learning rate. At the full rate it loses what TransE had learnt."""
MAX_MATRICES_GB = 2
FEWEST_EPOCHS, MOST_EPOCHS, EPOCHS_SCALE = 3, 60, 3500
"""A brief run takes the last of these over the root of the triples, which gives five epochs to half a million."""
CUT_AFTER = 0.75
HURRIED_EPOCHS, MOST_HASTE = 10, 2
"""A brief run with fewer epochs than that has a higher rate in proportion, up to that factor."""
REHEARSED_TRIPLES = 20_000
"""The last stage of a brief run sets the held-out facts among about this many others."""


def embed_graph(
    graph: Graph,
    settings: EmbeddingSettings,
    seed: int,
    device: str = "auto",
    on_epoch: EpochListener = lambda epoch, figures: None,
) -> Embeddings:
    """`on_epoch` gets `loss`, and as `valid` the held-out MRR where it was measured."""
    if not len(graph.triples):
        nodes, relations = (np.zeros((n, settings.dim), np.float32) for n in (graph.n_nodes, graph.n_relations))
        return Embeddings(nodes, relations)
    trainer = Trainer(settings, seed, device, on_epoch)
    is_held = hold_out(graph, trainer.random)
    held_out = graph.triples[is_held]
    one_of_each = held_out[np.unique(graph.facts[is_held], return_index=True)[1]]
    check = LinkPrediction(one_of_each, graph.triples, graph.n_nodes) if len(held_out) else None
    model = trainer.fit(graph.triples[~is_held], graph.n_nodes, graph.n_relations, check)
    if check is not None:
        is_shown = trainer.random.random(len(is_held)) * len(is_held) < REHEARSED_TRIPLES if trainer.is_brief else 1
        everything = np.repeat(graph.triples, np.where(is_held, CATCH_UP, is_shown), axis=0)
        trainer.train(model, everything, max(MIN_LAST_EPOCHS, math.ceil(trainer.best_epochs / CATCH_UP)))
    nodes = model.nodes.values.cpu().numpy()
    nodes[degrees(graph.triples, graph.n_nodes) == 0] = 0
    return Embeddings(nodes, model.relations.values.cpu().numpy(), trainer.best_metrics)


def hold_out(graph: Graph, random: np.random.Generator) -> Array:
    """[n]: whether each triple is held out. Copies of a fact go together, and a small graph spares none.

    A fact stays in training if one of its nodes would be left with no edge: nothing could predict it.
    """
    facts = np.unique(graph.facts)
    drawn = random.choice(facts, int(HELD_OUT_SHARE * len(facts)), replace=False)
    is_drawn = np.isin(graph.facts, drawn)
    stranded = degrees(graph.triples[~is_drawn], graph.n_nodes) == 0
    needed = graph.facts[stranded[graph.triples[:, [0, 2]]].any(1)]
    chosen = drawn[~np.isin(drawn, needed)][:MAX_HELD_OUT]
    return np.isin(graph.facts, chosen) & (len(chosen) >= MIN_HELD_OUT)


class Trainer:
    """One seeded run of training. Epochs are counted on through all its stages."""

    def __init__(
        self,
        settings: EmbeddingSettings,
        seed: int,
        device: str = "auto",
        on_epoch: EpochListener = lambda epoch, figures: None,
    ) -> None:
        self.settings = settings
        self.random = np.random.default_rng(seed)
        self.device = choose_device(device)
        self.on_epoch = on_epoch
        self.is_brief = settings.epochs == "auto" and settings.loss == "softmax"
        """Its epochs follow the graph's size, and its rate falls on a schedule as well as at plateaus."""
        self.epoch = 0
        self.best_epochs = 0
        self.best_metrics: dict[str, float] = {}

    def fit(self, triples: Array, n_nodes: int, n_relations: int, check: LinkPrediction | None) -> Translation:
        """The model that does best on `check`, or without one the last."""
        gigabytes = 4e-9 * n_relations * self.settings.dim**2
        if self.settings.method == "transr" and gigabytes > MAX_MATRICES_GB:
            raise KgrecError(
                f"TransR's matrices for {n_relations:,} relations at dim {self.settings.dim} need {gigabytes:.1f} GB, "
                f"over the limit of {MAX_MATRICES_GB}. Lower dim, or use TransE."
            )
        model = Translation.transe(n_nodes, n_relations, self.settings, self.random, self.device)
        epochs = MOST_EPOCHS if self.settings.epochs == "auto" else self.settings.epochs
        if self.is_brief:
            epochs = min(max(round(EPOCHS_SCALE / math.sqrt(len(triples))), FEWEST_EPOCHS), epochs)
        model = self.train(model, triples, epochs, check)
        if self.settings.method == "transr":
            model = self.train(model.to_transr(), triples, epochs, check)
        return model

    def train(
        self, model: Translation, triples: Array, epochs: int, check: LinkPrediction | None = None
    ) -> Translation:
        settings = self.settings
        rate = settings.learning_rate * (1 if model.matrices is None else TRANSR_RATE)
        if self.is_brief and check is not None:
            rate *= min(max(HURRIED_EPOCHS / epochs, 1), MOST_HASTE)
        sampler = Sampler(triples, len(model.nodes.values), settings)
        best, best_mrr, plateaus = model, 0.0, 0
        # Torch's sums depend on how threads divide them, and one seed must give one result.
        with torch_threads(1), progress_bar("TransE" if model.matrices is None else "TransR", epochs) as advance:
            for epoch in range(1, epochs + 1):
                cuts = max(plateaus, int(self.is_brief and epoch > CUT_AFTER * epochs))
                figures = {"loss": self._run_epoch(model, sampler, rate / RATE_CUT**cuts)}
                if check is not None and (epoch % settings.check_every == 0 or epoch == epochs):
                    metrics = check.metrics(model)
                    figures["valid"] = metrics["mrr"]
                    plateaus += metrics["mrr"] <= best_mrr * (1 + LEAST_GAIN)
                    if metrics["mrr"] > best_mrr:
                        best, best_mrr = model if epoch == epochs else deepcopy(model), metrics["mrr"]
                        self.best_epochs, self.best_metrics = epoch, metrics
                self.on_epoch(self.epoch, figures)
                advance(epoch)
                if plateaus == settings.plateaus:
                    break
        return best

    def _run_epoch(self, model: Translation, sampler: Sampler, rate: float) -> float:
        self.epoch += 1
        batches = sampler.epoch(self.random, self.device)
        loss = float(sum(model.learn(batch, rate) for batch in batches)) / len(sampler.triples)
        if not math.isfinite(loss):
            raise KgrecError(f"the graph embedding's loss is {loss} in epoch {self.epoch}. Lower its learning_rate.")
        return loss
