"""Fusion: linear item models, graph similarity, popularity and a neural sub-model in one learned combination."""

from dataclasses import replace
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, State, sparse_matrix
from kgrec.models.contract import Model, Run
from kgrec.models.data import Allowed, Lists, LogTraits, TrainingData, Users
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.fusion.nominees import BY_INDEX
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.static import PRKG_DI, StaticFusion
from kgrec.models.fusion.timed.model import SASREC, TimedFusion, wants_transformer
from kgrec.models.graph import Graph
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.settings import Between
from kgrec.models.system.progress import progress_bar

STAGE_GAP = 1e-3


class Fusion(Model[FusionSettings]):
    """score(u, i) = a network(s) + b submodel(u, i) + c . s, for the vector s of signals about u and i.

    The network learns the task that it is judged on, from training rows that are hidden from the signals: stacking
    (Wolpert, Neural Networks 1992). Validation then sets a, b and c. `StaticFusion` finds hidden rows of the past, and
    `TimedFusion` foretells the future.
    """

    name = "fusion"
    Settings = FusionSettings
    submodel_names = (PRKG_DI, SASREC)
    search_space = {
        "graph_weight": Between(0.1, 30.0, log=True),
        "rank": (64, 128, 256),
        "folds": (4, 6, 10),
        "hidden": (16, 32, 64),
        "epochs": Between(3, 80, log=True),
        "learning_rate": Between(0.003, 0.03, log=True),
    }

    blend: Model[Any]

    def wanted_embedding(self) -> EmbeddingSettings | None:
        method = self.settings.embedding
        return None if method == "none" else EmbeddingSettings(method=method, dim=self.settings.embedding_dim)

    def reads_embeddings(self, traits: LogTraits) -> bool:
        return not traits.sequential

    def wanted_submodels(self, data: TrainingData) -> tuple[str, ...]:
        if not data.traits.sequential:
            return (PRKG_DI,)
        return (SASREC,) if wants_transformer(self.settings, data) else ()

    def fit(self, data: TrainingData, run: Run) -> None:
        self.blend = (TimedFusion if data.traits.sequential else StaticFusion)(self.settings)
        with progress_bar("Fitting fusion"):
            self.blend.fit(data, replace(run, twin=run.twin.blend) if isinstance(run.twin, Fusion) else run)
        self.choices, self.submodels = self.blend.choices, self.blend.submodels

    def reduce_to_twin(self) -> None:
        self.blend.reduce_to_twin()

    def score_items(self, users: Users) -> Array:
        return self.blend.score_items(users)

    def score_candidates(self, users: Users, items: Array) -> Array:
        return self.blend.score_candidates(users, items)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        """Past one shortlist, a list grows in fixed stages, so that it starts with every shorter list: pages agree.

        A stage is the best of what the earlier ones left, with its scores lowered as far as needed to follow theirs.
        """
        k, first = min(k, users.n_items), self.settings.shortlist
        first = min(first, BY_INDEX) if is_large(users.n_items) else first
        items, scores = self.blend.retrieve(users, min(k, first), allowed)
        while items.shape[1] < k:
            rows, places = np.nonzero(items != NO_ITEM)
            listed = sparse_matrix(rows, items[rows, places], allowed.barred.shape)
            more = self.blend.retrieve(users, items.shape[1], Allowed(allowed.barred + listed, allowed.items))
            goes_on = more.items[:, 0] != NO_ITEM
            more.scores[goes_on] -= np.maximum(more.scores[goes_on, :1] - scores[goes_on, -1:] + STAGE_GAP, 0)
            items, scores = np.hstack([items, more.items]), np.hstack([scores, more.scores])
        return Lists(items[:, :k], scores[:, :k])

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return self.blend.score_pairs(users, positions, items)

    def graph_scores(self, users: Users) -> Array:
        return self.blend.graph_scores(users)

    def graph_candidates(self, users: Users, items: Array) -> Array:
        return self.blend.graph_candidates(users, items)

    def relation_weights(self, user: Users) -> Array | None:
        return self.blend.relation_weights(user)

    def state(self) -> State:
        return self.blend.state()

    def restore(self, state: State, graph: Graph) -> None:
        self.blend = (TimedFusion if self.choices.get("timed") else StaticFusion)(self.settings)
        self.blend.choices, self.blend.submodels = self.choices, self.submodels
        self.blend.restore(state, graph)
