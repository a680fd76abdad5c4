"""A recipe is a model with its settings and those of its sub-models. The incumbent is the champion's."""

import json
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.project import load_project
from kgrec.assets.promotion.crowning import serving
from kgrec.assets.promotion.standing import against, still_stands
from kgrec.assets.settings import DatasetSettings
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output
from kgrec.assets.summary import Summary
from kgrec.assets.training.train import train_model
from kgrec.models.contract import Model
from kgrec.models.errors import KgrecError

OVERRIDES_TAG = "kgrec.overrides"
NO_OVERRIDES = "{}"


def family(model: Model[Any]) -> dict[str, Model[Any]]:
    """A fitted model and all that it is built from, by name."""
    submodels = {name: each for submodel in model.submodels.values() for name, each in family(submodel).items()}
    return submodels | {model.name: model}


def recipe_of(model: Model[Any]) -> dict[str, dict[str, Any]]:
    return {name: each.settings.model_dump(mode="json") for name, each in family(model).items()}


def is_listed(workspace: Workspace, model: Model[Any]) -> bool:
    """Whether today's settings train this very recipe."""
    return model.name in workspace.settings.models and all(
        workspace.project.model(workspace.name, name).settings.model_dump(mode="json") == settings
        for name, settings in recipe_of(model).items()
    )


def model_overrides(workspace: Workspace) -> str:
    """The model settings in which this run departs from kgrec.toml, as JSON."""
    try:
        written = _model_settings(load_project(workspace.project.config).dataset(workspace.name))
    except KgrecError:  # The file makes sense only with the overrides.
        written = {}
    today = _model_settings(workspace.settings)
    return json.dumps({key: today.get(key) for key in sorted(today | written) if today.get(key) != written.get(key)})


def is_trial(workspace: Workspace, overrides: str, champion: ModelVersion) -> bool:
    """Overrides that the champion was made with too are how this project always runs, and so no trial."""
    if overrides == NO_OVERRIDES or workspace.settings.promotion.accepts_any_recipe:
        return False
    if OVERRIDES_TAG not in champion.tags:  # Release 0.1.0 recorded none, so its recipe has to tell.
        return not is_listed(workspace, workspace.registry.bundle(champion).model)
    return overrides != champion.tags[OVERRIDES_TAG]


def train_incumbent(workspace: Workspace, overrides: str, inputs: Inputs, out: Path) -> Summary:
    """Train the champion's recipe on today's data, unless a model's asset has, or nothing will be compared with it."""
    champion = serving(workspace.registry)
    unneeded = Summary(0, 0, counts=against(champion))
    if champion is None or workspace.settings.promotion.accepts_any_recipe or is_trial(workspace, overrides, champion):
        return unneeded
    model = workspace.registry.bundle(champion).model
    if is_listed(workspace, model):
        return unneeded

    as_before = copy(workspace)
    as_before.settings = workspace.settings.model_copy(update={"models": [model.name], "params": recipe_of(model)})
    settings = workspace.project.settings.model_copy(update={"datasets": {workspace.name: as_before.settings}})
    as_before.project = replace(workspace.project, settings=settings)
    reusable = {name for name, submodel in model.submodels.items() if is_listed(workspace, submodel)}
    supplies = {
        name: path for name, path in inputs.items() if name in reusable or name not in workspace.settings.models
    }
    try:
        summary = train_model(as_before, model.name, supplies, out, aliased=False)
    except KgrecError as error:  # That may be why it was dropped.
        return replace(unneeded, warnings=[f"The champion's recipe no longer trains, so another replaces it: {error}"])
    note = f"The champion's {model.name} is not among today's models and settings, so it was trained here."
    counts = {**against(champion), "model": model.name, **summary.counts}
    return replace(summary, counts=counts, warnings=[], notes=[note])


def incumbent_holds(workspace: Workspace, output: Output) -> bool:
    counts = output.summary.counts
    return still_stands(workspace, output) and ("version" not in counts or workspace.registry.has(counts))


def _model_settings(settings: DatasetSettings) -> dict[str, Any]:
    params = settings.model_dump(mode="json", include={"params"})["params"]
    flat = {f"params.{model}.{key}": value for model, given in params.items() for key, value in given.items()}
    return {**flat, "models": sorted(settings.models), **settings.model_dump(include={"objective", "seed", "refit"})}
