"""Fitting variations of a dataset's models, without fitting the same embedding or part twice."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import code_digest
from kgrec.assets.studies.cache import cached, data_folder
from kgrec.models.arrays import State
from kgrec.models.contract import EpochListener, Model, Run
from kgrec.models.data import TrainingData
from kgrec.models.embeddings.settings import Embeddings, EmbeddingSettings
from kgrec.models.zoo import model_class, new_model

EMBEDDING_CODE = "kgrec.models.embeddings.training"


def varied_model(workspace: Workspace, name: str, changes: Mapping[str, Any]) -> Model[Any]:
    """An unfitted model with the dataset's own settings, and `changes` over them."""
    own = workspace.project.model(workspace.name, name).settings.model_dump(exclude_unset=True)
    return new_model(name, {**own, **changes})


def recipe(workspace: Workspace, model: Model[Any]) -> list[Any]:
    """The code and settings that decide a fit, those of its parts included."""
    code = code_digest(type(model).__module__, *([EMBEDDING_CODE] if model.wanted_embedding() else []))
    parts = [recipe(workspace, varied_model(workspace, part, {})) for part in model.submodel_names]
    return [model.name, code, model.settings.model_dump(mode="json"), parts]


class Fitter:
    """Fits on one set of training data, with one seed."""

    def __init__(self, workspace: Workspace, data: TrainingData, seed: int) -> None:
        self.workspace, self.data, self.seed = workspace, data, seed
        self._wanted_parts = {part for name in workspace.settings.models for part in model_class(name).submodel_names}
        self._parts: dict[str, Model[Any]] = {}

    def fit(self, model: Model[Any], on_epoch: EpochListener = lambda epoch, figures: None) -> Model[Any]:
        settings, wanted = self.workspace.settings, model.wanted_embedding()
        parts = {name: self._part(name) for name in model.submodel_names}
        embeddings = self._embeddings(wanted) if wanted else None
        model.fit(self.data, Run(self.seed, settings.device, settings.objective, embeddings, parts, on_epoch=on_epoch))
        if model.name in self._wanted_parts and model.settings == varied_model(self.workspace, model.name, {}).settings:
            self._parts[model.name] = model
        return model

    def _part(self, name: str) -> Model[Any]:
        if name not in self._parts:
            self._parts[name] = self.fit(varied_model(self.workspace, name, {}))
        return self._parts[name]

    def _embeddings(self, settings: EmbeddingSettings) -> Embeddings:
        graph = self.data.graph

        def embed() -> State:
            from kgrec.models.embeddings.training import embed_graph  # Most models never pay for this import.

            embeddings = embed_graph(graph, settings, self.seed, self.workspace.settings.device)
            return {"nodes": embeddings.nodes, "relations": embeddings.relations}

        edges = sha256(graph.triples.tobytes()).hexdigest()
        identity = [edges, settings.model_dump(mode="json"), self.seed, code_digest(EMBEDDING_CODE)]
        vectors = cached(data_folder(self.workspace, "trials"), identity, embed)
        return Embeddings(vectors["nodes"], vectors["relations"])
