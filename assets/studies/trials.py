"""Running a study's fits. A finished one is kept, so a later study or a rerun does not repeat it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.code import code_digest
from kgrec.assets.studies.cache import cached, data_folder
from kgrec.assets.studies.fitter import Fitter, recipe, varied_model
from kgrec.assets.studies.study import COLD_METRICS, Data, Fit
from kgrec.assets.tracking.registry import TrackedRun
from kgrec.assets.training.train import run_params
from kgrec.models.arrays import State
from kgrec.models.contract import Model
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.cold_items import ColdSplit, cold_item_recall, hold_out_items
from kgrec.models.evaluation.estimates import Estimate, estimate
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.evaluation.protocol import calibrate, evaluate

Test = Callable[[Fitter, Model[Any]], State]


@dataclass(frozen=True, eq=False)
class TrialResult:
    """Of one fit with one seed."""

    valid: float
    test: dict[str, float]
    objective: Estimate | None
    """On the test rows. Cold items have none."""


def fit_identity(workspace: Workspace, fit: Fit) -> list[Any]:
    return [recipe(workspace, varied_model(workspace, fit.model, fit.changes)), fit.data, workspace.settings.objective]


class TrialRunner:
    """Only the last data and seed stay in memory, so run the fits that share them one after another."""

    def __init__(self, workspace: Workspace, dataset: Dataset, parent: TrackedRun) -> None:
        self.workspace, self.dataset, self.parent = workspace, dataset, parent
        self.folder = data_folder(workspace, "trials")
        self.n_fitted = 0
        self._prepared: dict[tuple[Data, int], tuple[Fitter, Test]] = {}

    def run(self, name: str, fit: Fit, seed: int) -> TrialResult:
        workspace, model = self.workspace, varied_model(self.workspace, fit.model, fit.changes)
        objective = workspace.settings.objective
        params = run_params(workspace, model) | {"model": fit.model, "data": fit.data, "seed": seed}
        with workspace.registry.tracked(f"{name}, seed {seed}", params, {}, self.parent) as run:
            identity = [fit_identity(workspace, fit), seed, code_digest(__name__)]
            state = cached(self.folder, identity, lambda: self._measure(model, fit.data, seed, run))
            valid, test = float(state["valid"]), json.loads(state["test"].item())
            run.log_metrics({f"valid_{objective}": valid} | {f"test_{key}": value for key, value in test.items()})
        figure = Estimate(test[objective], state["influence"], int(state["n"])) if objective in test else None
        return TrialResult(valid, test, figure)

    def _measure(self, model: Model[Any], data: Data, seed: int, run: TrackedRun) -> State:
        if (data, seed) not in self._prepared:
            changed, test = _variation(self.dataset, data, seed, self.workspace.settings.objective)
            self._prepared = {(data, seed): (Fitter(self.workspace, changed, seed), test)}
        fitter, test = self._prepared[data, seed]
        model = fitter.fit(model, run.log_epoch)
        self.n_fitted += 1
        return {
            "valid": np.array(validation_score(model, fitter.data, self.workspace.settings.objective)),
            **test(fitter, model),
        }


def _variation(dataset: Dataset, data: Data, seed: int, objective: str) -> tuple[Dataset, Test]:
    """What to fit on, and how to test the fit."""
    if data == "cold items":
        split = hold_out_items(dataset, seed)
        return split.dataset, partial(_test_on_cold_items, split)
    if data != "true graph":
        graph = dataset.catalogue.graph
        graph = graph.shuffled(seed) if data == "shuffled graph" else graph.emptied()
        dataset = replace(dataset, catalogue=replace(dataset.catalogue, graph=graph))
    return dataset, partial(_test, objective)


def _test(objective: str, fitter: Fitter, model: Model[Any]) -> State:
    dataset = fitter.dataset
    test = evaluate(fitter.for_test(model), calibrate(model, dataset), dataset, Part.TEST, dataset.before_test)
    figure = estimate(objective, test, len(dataset.users))
    return {"test": np.array(json.dumps(test.metrics())), "influence": figure.influence, "n": np.array(figure.n)}


def _test_on_cold_items(split: ColdSplit, fitter: Fitter, model: Model[Any]) -> State:
    cold = cold_item_recall(fitter.for_test(model), split)
    return {"test": np.array(json.dumps(dict(zip(COLD_METRICS, (cold.recall, cold.chance, cold.lift), strict=True))))}
