"""Fitting variations of a dataset's models, without fitting the same embedding or sub-model twice."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.code import code_digest
from kgrec.assets.studies.cache import cached, data_folder
from kgrec.assets.training.train import submodel_names
from kgrec.models.arrays import State
from kgrec.models.contract import EpochListener, Model, Run
from kgrec.models.data import TrainingData
from kgrec.models.data.dataset import Dataset
from kgrec.models.embeddings.settings import Embeddings, EmbeddingSettings
from kgrec.models.fitting import Supplies, fit_for_test, fit_model
from kgrec.models.zoo import new_model

EMBEDDING_CODE = "kgrec.models.embeddings.training"


def varied_model(workspace: Workspace, name: str, changes: Mapping[str, Any]) -> Model[Any]:
    """An unfitted model with the dataset's own settings, and `changes` over them."""
    return new_model(name, {**workspace.model_settings(name), **changes})


def recipe(workspace: Workspace, model: Model[Any]) -> list[Any]:
    """The code and settings that decide a fit, those of its sub-models included."""
    code = code_digest(type(model).__module__, *([EMBEDDING_CODE] if model.wanted_embedding() else []))
    submodels = [recipe(workspace, varied_model(workspace, name, {})) for name in model.submodel_names]
    return [model.name, code, model.settings.model_dump(mode="json"), submodels]


class Fitter:
    """Fits on one data set, with one seed."""

    def __init__(self, workspace: Workspace, dataset: Dataset, seed: int) -> None:
        self.workspace, self.dataset, self.data = workspace, dataset, dataset.training
        self.run = Run(seed, workspace.settings.device, workspace.settings.objective)
        self._submodels: dict[tuple[str, TrainingData], Model[Any]] = {}
        self._supplies = Supplies(
            workspace.model_settings, self._embeddings, lambda name, data: self._submodels.get((name, data))
        )

    def fit(self, model: Model[Any], on_epoch: EpochListener = lambda epoch, figures: None) -> Model[Any]:
        """A fitted model like the unfitted `model`."""
        run = replace(self.run, on_epoch=on_epoch)
        return self._kept(
            fit_model(type(model), model.settings.model_dump(), self.data, run, self._supplies), self.data
        )

    def for_test(self, model: Model[Any]) -> Model[Any]:
        return self._kept(fit_for_test(model, self.dataset, self.run, self._supplies), self.dataset.before_test)

    def _kept(self, model: Model[Any], data: TrainingData) -> Model[Any]:
        """Remember its sub-models, and itself if it could be one."""
        self._submodels |= {(name, data): each for name, each in model.submodels.items()}
        is_usual = model.settings == varied_model(self.workspace, model.name, {}).settings
        if is_usual and model.name in submodel_names(self.workspace):
            self._submodels[model.name, data] = model
        return model

    def _embeddings(self, settings: EmbeddingSettings) -> Embeddings:
        graph = self.data.graph

        def embed() -> State:
            from kgrec.models.embeddings.training import embed_graph  # Most models never pay for this import.

            embeddings = embed_graph(graph, settings, self.run.seed, self.run.device)
            return {"nodes": embeddings.nodes, "relations": embeddings.relations}

        edges = sha256(graph.triples.tobytes()).hexdigest()
        identity = [edges, settings.model_dump(mode="json"), self.run.seed, code_digest(EMBEDDING_CODE)]
        vectors = cached(data_folder(self.workspace, "trials"), identity, embed)
        return Embeddings(vectors["nodes"], vectors["relations"])
