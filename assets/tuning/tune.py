"""`kgrec tune`: search a model's settings on validation, and keep the best. No gate or test row is read."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit
from optuna.trial import TrialState
from pydantic import ValidationError

from kgrec.assets.project import read_tuned, tuned_path
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import value_digest
from kgrec.assets.studies.cache import data_folder
from kgrec.assets.studies.fitter import Fitter, recipe
from kgrec.assets.tracking.registry import TrackedRun
from kgrec.assets.training.train import run_params
from kgrec.assets.tuning.search import Search, TrialStopped
from kgrec.assets.tuning.space import Space
from kgrec.assets.tuning.tuned_file import write_tuned
from kgrec.models.contract import EpochListener, Model
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.system.progress import progress_bar
from kgrec.models.zoo import model_class, new_model


@dataclass(frozen=True)
class TuningResult:
    model: str
    objective: str
    settings: dict[str, Any]
    """The best found. Empty where nothing beat the untuned model."""
    score: float
    untuned_score: float
    completed: int
    """Like `pruned` and `failed`, it counts the untuned fit and the trials of earlier calls too."""
    pruned: int
    failed: int
    """Trials that diverged, ran out of time or were interrupted."""
    path: Path

    def __str__(self) -> str:
        trials = f"Trials: {self.completed} completed, {self.pruned} pruned, {self.failed} failed or cut short."
        figure = f"{self.model}: validation {self.objective} {self.score:.4f}"
        if not self.settings:
            return f"{figure}. Nothing beat the untuned settings, so they stay.\n{trials}"
        saved = f"Saved in {self.path}, for later runs:\n{tomlkit.dumps(self.settings).strip()}"
        return f"{figure}, up from {self.untuned_score:.4f} untuned.\n{trials}\n{saved}"


def tune(workspace: Workspace, model_name: str, inputs: Inputs, minutes: float, trials: int | None) -> TuningResult:
    """Run up to `trials` more trials for up to `minutes`. The untuned and the last tuned fit always finish."""
    started, settings = time.monotonic(), workspace.settings
    fixed, path = settings.params.get(model_name, {}), tuned_path(workspace.project.config)
    space = _open_space(model_name, fixed)
    identity = [recipe(workspace, new_model(model_name, fixed)), list(fixed), settings.objective, settings.seed]
    search = Search(
        data_folder(workspace, "tuning") / f"{model_name}-{value_digest(identity)}.db", space, settings.seed
    )
    params = {"model": model_name, "objective": settings.objective, "minutes": minutes, "trials": trials}

    with workspace.registry.tracked(f"tune {model_name}", params, workspace.data_tags(inputs)) as run:
        judge = Judge(workspace, model_name, inputs, run)
        earlier = {
            key: value for key, value in read_tuned(path, workspace.name, model_name).items() if key not in fixed
        }
        search.try_given({}, judge.model({}).settings.model_dump(mode="json"), judge.measure)
        with suppress(KgrecError):  # What was tuned on other data may diverge on this.
            search.try_given(earlier, judge.model(earlier).settings.model_dump(mode="json"), judge.measure)

        deadline = started + 60 * minutes
        with progress_bar(f"Tuning {model_name}", 60 * minutes) as show:
            for _ in count() if trials is None else range(trials):
                if time.monotonic() >= deadline or not search.try_next(judge.measure, deadline):
                    break
                show(time.monotonic() - started)

        best, states = search.best(), (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
        completed, pruned, failed = (len(search.trials(state)) for state in states)
        chosen, untuned = best.user_attrs["settings"], search.trials()[0].values[0]
        result = TuningResult(
            model_name, settings.objective, chosen, best.values[0], untuned, completed, pruned, failed, path
        )
        write_tuned(path, workspace.name, model_name, chosen)
        run.log_metrics({f"valid_{settings.objective}": result.score, f"untuned_{settings.objective}": untuned})
        workspace.registry.client.set_tag(run.run_id, "kgrec.tuned", tomlkit.dumps(chosen))
    return result


def _open_space(name: str, fixed: Mapping[str, Any]) -> Space:
    declared = model_class(name).search_space
    if not declared:
        raise KgrecError(f"{name} has no settings to tune. Tune another model.")
    if not (free := {key: values for key, values in declared.items() if key not in fixed}):
        raise KgrecError(
            f"params.{name} fixes every setting that tuning would search: {', '.join(declared)}. Remove some."
        )
    return Space(free)


class Judge:
    """Fits settings and scores them on validation, each time in a nested MLflow run."""

    def __init__(self, workspace: Workspace, name: str, inputs: Inputs, parent: TrackedRun) -> None:
        self.workspace, self.name, self.parent = workspace, name, parent
        self.fitter = Fitter(workspace, workspace.dataset(inputs), workspace.settings.seed)

    def model(self, settings: Mapping[str, Any]) -> Model[Any]:
        try:
            return new_model(self.name, {**settings, **self.workspace.settings.params.get(self.name, {})})
        except ValidationError as error:  # A drawn value may clash with a fixed one.
            raise KgrecError(str(error)) from None

    def measure(self, settings: dict[str, Any], watch: EpochListener) -> float:
        model, registry, objective = self.model(settings), self.workspace.registry, self.workspace.settings.objective
        name = f"{self.name} {'trial' if settings else 'untuned'}"
        with registry.tracked(name, run_params(self.workspace, model), {}, self.parent) as run:

            def on_epoch(epoch: int, figures: dict[str, float]) -> None:
                run.log_epoch(epoch, figures)
                watch(epoch, figures)

            try:
                model = self.fitter.fit(model, on_epoch)
            except TrialStopped as stop:
                registry.client.set_tag(run.run_id, "kgrec.stopped", str(stop))
                stopped = stop  # Raised outside the run, which has not failed.
            else:
                score = validation_score(model, self.fitter.data, objective)
                if math.isnan(score):
                    raise KgrecError(f"There are too few validation rows to measure {objective} on. Add ratings.")
                run.log_metrics({f"valid_{objective}": score})
                return score
        raise stopped
