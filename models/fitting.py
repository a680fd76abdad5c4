"""Fitting a model with whatever it is built from. The pipeline, the refit, studies, tuning and tests all do it here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kgrec.models.contract import Model, Run
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.dataset import Dataset
from kgrec.models.data.renumbering import Renumbering
from kgrec.models.data.training import TrainingData
from kgrec.models.embeddings.settings import Embeddings, EmbeddingSettings
from kgrec.models.numerics.threads import usable_threads
from kgrec.models.zoo import Kind, new_model


@dataclass(frozen=True, eq=False)
class Supplies:
    """What the caller has at hand, so that nothing is fitted twice. What it lacks is fitted on the spot."""

    settings: Callable[[str], Mapping[str, Any] | None] = lambda name: None
    """A sub-model's settings, by its name."""
    embeddings: Callable[[EmbeddingSettings], Embeddings | None] = lambda wanted: None
    fitted: Callable[[str, TrainingData], Model[Any] | None] = lambda name, data: None
    """A sub-model that was fitted on these very rows."""


NO_SUPPLIES = Supplies()


def fit_model(
    kind: Kind,
    settings: Mapping[str, Any] | None,
    data: TrainingData,
    run: Run,
    supplies: Supplies = NO_SUPPLIES,
    twin: Model[Any] | None = None,
) -> Model[Any]:
    """Fit the embeddings and sub-models that `run` does not bring, and then the model.

    With a `twin` that was fitted on fewer rows, this is a refit: what validation chose for the twin is kept.
    """
    model = new_model(kind, settings)
    if twin is not None:
        run = replace(run, choices=twin.choices, twin=twin)
    needs_start = run.embeddings is None and not (twin and twin.can_be_continued())
    if needs_start and model.reads_embeddings(data.traits) and (wanted := model.wanted_embedding()):
        run = replace(run, embeddings=supplies.embeddings(wanted) or _embed(wanted, data, run))

    submodels = dict(run.submodels)
    for name in model.wanted_submodels(data) if twin is None else twin.submodels:
        if name in submodels:
            continue
        alone = Run(run.seed, run.device, run.objective, renumbering=run.renumbering)
        alone = replace(alone, checkpoint=_beside(run, name), keeps_checkpoint=run.keeps_checkpoint)
        submodels[name] = supplies.fitted(name, data) or (
            fit_model(name, supplies.settings(name), data, alone, supplies)
            if twin is None
            else refit_model(twin.submodels[name], data, alone, supplies)
        )
    with usable_threads():
        model.fit(data, replace(run, submodels=submodels))
    return model


def refit_model(
    twin: Model[Any], data: TrainingData, run: Run, supplies: Supplies = NO_SUPPLIES, catalogue: Catalogue | None = None
) -> Model[Any]:
    """The same model with the same choices, on other rows. `catalogue` is the twin's, if other data numbered it."""
    if catalogue is not None:
        run = replace(run, renumbering=Renumbering.between(catalogue, data.catalogue))
    return fit_model(type(twin), twin.settings.model_dump(), data, run, supplies, twin)


def fit_for_test(model: Model[Any], dataset: Dataset, run: Run, supplies: Supplies = NO_SUPPLIES) -> Model[Any]:
    """`model`, which was fitted on `dataset.training`, brought up to `dataset.before_test`."""
    if dataset.before_test is dataset.training:
        return model
    return refit_model(model, dataset.before_test, replace(run, checkpoint=_beside(run, "refit")), supplies)


def _beside(run: Run, name: str) -> Path | None:
    """The checkpoint of a further fit within `run`."""
    return run.checkpoint and run.checkpoint.with_name(f"{run.checkpoint.name}.{name}")


def _embed(wanted: EmbeddingSettings, data: TrainingData, run: Run) -> Embeddings:
    from kgrec.models.embeddings.training import embed_graph  # Most models never pay for this import.

    return embed_graph(data.graph, wanted, run.seed, run.device)
