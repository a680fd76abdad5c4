"""SASRec (Kang and McAuley, ICDM 2018), with a sampled softmax, times, and item vectors that draw on the graph."""

from functools import partial
from typing import ClassVar

import numpy as np
import torch

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run, pairs_of
from kgrec.models.data.queries import Allowed, Lists, Users, by_kind
from kgrec.models.data.training import TrainingData
from kgrec.models.errors import KgrecError
from kgrec.models.graph import Graph
from kgrec.models.numerics.index import is_large
from kgrec.models.sequence.items import Sources
from kgrec.models.sequence.scorer import Scorer
from kgrec.models.sequence.settings import Plan, SasRecSettings
from kgrec.models.sequence.training import SequenceLoop
from kgrec.models.settings import Between, SearchSpace
from kgrec.models.training.network import load_tensors
from kgrec.models.training.neural_model import denormals_as_zero
from kgrec.models.training.tensors import indices
from kgrec.models.training.warm_start import Seen


class SasRec(Model[SasRecSettings]):
    """A causal transformer turns a history and the moment of asking into a query. It keeps nothing per user."""

    name = "sasrec"
    Settings = SasRecSettings
    search_space: ClassVar[SearchSpace] = {
        "dim": (32, 64, 128),
        "layers": (1, 2),
        "dropout": Between(0.0, 0.6),
        "id_dropout": Between(0.0, 0.5),
        "lookahead": Between(0.0, 0.9),
        "temperature": Between(0.04, 0.25, log=True),
        "learning_rate": Between(0.001, 0.02, log=True),
    }

    scorer: Scorer
    sources: Sources
    seen: Seen | None = None

    def can_be_continued(self) -> bool:
        return self.seen is not None

    def fit(self, data: TrainingData, run: Run) -> None:
        if not len(data.events.items):
            raise KgrecError(f"{self.name} has no training positive to learn from. Lower the rating threshold.")
        plan = Plan.of(self.settings, data) if run.choices is None else Plan(**run.choices)
        with torch.random.fork_rng(devices=[]), denormals_as_zero():
            torch.manual_seed(run.seed)
            self.scorer = Scorer(self.settings, plan)
            epochs = SequenceLoop(self, plan, data, run).train()
        self.choices, self.seen = {**plan._asdict(), "epochs": epochs, **(run.choices or {})}, Seen.of(data)

    def score_items(self, users: Users) -> Array:
        return self.scorer.score_items(users).numpy(force=True)

    def score_candidates(self, users: Users, items: Array) -> Array:
        return self.scorer.score_candidates(users, items).numpy(force=True)

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        """Log-probabilities, since a softmax leaves the level of each user's scores free."""

        def exact(some: Users) -> Array:
            return self.scorer.score_items(some).log_softmax(1).numpy(force=True)

        if not is_large(users.n_items):
            return pairs_of(exact, users, positions, items)
        scores, is_current = np.empty(len(items), np.float32), self.scorer.is_current(users)
        ways = (is_current, self.scorer.estimated_log_probabilities), (~is_current, partial(pairs_of, exact))
        for flags, score in ways:
            if (pairs := flags[positions]).any():
                scores[pairs] = score(users[np.flatnonzero(flags)], flags.cumsum()[positions[pairs]] - 1, items[pairs])
        return scores

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        is_current = self.scorer.is_current(users)
        return by_kind([(is_current, self.scorer.retrieve), (~is_current, super().retrieve)], users, k, allowed)

    def graph_scores(self, users: Users) -> Array:
        return (self.scorer.queries(users).vectors @ self.scorer.fact_vectors.T).numpy(force=True)

    def graph_candidates(self, users: Users, items: Array) -> Array:
        vectors = self.scorer.fact_vectors[indices(items, self.scorer.vectors.device)]
        return (vectors * self.scorer.queries(users).vectors[:, None]).sum(2).numpy(force=True)

    def state(self) -> State:
        arrays = {name: tensor.numpy(force=True) for name, tensor in self.scorer.state_dict().items()}
        return arrays | (self.seen.state() | self.sources._asdict() if self.seen else {})

    def restore(self, state: State, graph: Graph) -> None:
        with torch.random.fork_rng(devices=[]):
            self.scorer = Scorer(self.settings, Plan(**self.choices))
        load_tensors(self.scorer, {name: torch.tensor(state[name]) for name in self.scorer.state_dict()})
        if (seen := Seen.from_state(state)) is not None:
            self.seen, self.sources = seen, Sources(*(state[name] for name in Sources._fields))
