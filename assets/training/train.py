"""One model's asset: fit, evaluate, save and register."""

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.code import code_digest
from kgrec.assets.storage.digests import value_digest
from kgrec.assets.summary import Summary
from kgrec.assets.tracking.registry import BUNDLE
from kgrec.assets.training.cost import Cost, measured
from kgrec.assets.training.embedding import stored_embeddings
from kgrec.assets.training.gate import write_gate
from kgrec.assets.training.leaderboard import write_metrics
from kgrec.assets.training.results import (
    protocol_counts,
    protocol_warnings,
    sample_notes,
    write_epochs,
    write_test_results,
)
from kgrec.models.bundle import Bundle, load_model, save_model
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData
from kgrec.models.data.dataset import Part
from kgrec.models.evaluation.protocol import calibrate, evaluate
from kgrec.models.fitting import Supplies, fit_for_test, fit_model
from kgrec.models.zoo import model_class

VALIDATED = "validated"
"""In a sub-model's output under a time split: the fit on training rows, since the bundle has met later ones."""


def train_model(workspace: Workspace, name: str, inputs: Inputs, out: Path, aliased: bool = True) -> Summary:
    dataset, objective = workspace.dataset(inputs), workspace.settings.objective
    dataset.prepare_to_evaluate()
    unfitted = workspace.project.model(workspace.name, name)
    tags, supplies = provenance(workspace, unfitted, inputs), stored_supplies(workspace, inputs)
    with (
        workspace.registry.tracked(name, run_params(workspace, unfitted), tags) as tracked,
        ThreadPoolExecutor(1) as aside,
    ):
        fitting, evaluating = Cost(), Cost()
        with resumable_run(workspace, unfitted, tags) as run:
            with measured(fitting):
                settings, logged = unfitted.settings.model_dump(), replace(run, on_epoch=tracked.log_epoch)
                model = fit_model(name, settings, dataset.training, logged, supplies)
            with measured(evaluating):
                calibrator = calibrate(model, dataset)
                results = {
                    part.name.lower(): evaluate(model, calibrator, dataset, part) for part in (Part.VALID, Part.GATE)
                }
            if is_refitted := dataset.traits.is_refitted_for_test:
                if name in submodel_names(workspace):
                    (out / VALIDATED).mkdir()
                    (out / VALIDATED / "model.json").write_text(json.dumps(save_model(model, out / VALIDATED)))
                model.reduce_to_twin()
                with measured(fitting):
                    model = fit_for_test(model, dataset, run, supplies)
        with measured(evaluating):
            results["test"] = evaluate(model, calibrator, dataset, Part.TEST, dataset.before_test)
        metrics = {part: result.metrics() for part, result in results.items()}
        costs = {
            "fit_seconds": round(fitting.seconds, 2),
            "evaluation_seconds": round(evaluating.seconds, 2),
            "peak_mb": round(max(fitting.peak_mb, evaluating.peak_mb)),
        }
        figures = {f"{part}_{key}": value for part in metrics for key, value in metrics[part].items()}
        tracked.log_metrics(figures | costs)

        write_metrics(out, name, metrics)
        write_gate(out, results, objective, len(dataset.users))
        write_epochs(out, name, tracked.epochs)
        writing = aside.submit(write_test_results, out, name, dataset, results["test"])
        Bundle.evaluated(model, calibrator, dataset, dataset.before_test, **tags).save(out / BUNDLE)
        protocol = protocol_counts(dataset)
        writing.result()
        fitted_on = "training and validation rows" if is_refitted else "training rows"
        registration = tracked.register(out, name if aliased else None, tags | {"kgrec.fitted_on": fitted_on})

    counts = {**registration, f"valid {objective}": metrics["valid"][objective], **costs, **protocol}
    rows = dataset.training.positives.nnz, len(results["test"].pairs)
    return Summary(*rows, counts=counts, warnings=protocol_warnings(protocol), notes=sample_notes(protocol))


def submodel_names(workspace: Workspace) -> set[str]:
    return {name for model in workspace.settings.models for name in model_class(model).submodel_names}


def stored_supplies(workspace: Workspace, inputs: Inputs) -> Supplies:
    """The dataset's settings, and the embeddings and models among `inputs` that were made from today's data."""
    dataset = workspace.dataset(inputs)
    inputs = {name: folder for name, folder in inputs.items() if not workspace.store.require(name).kept_for}

    def fitted(name: str, data: TrainingData) -> Model[Any] | None:
        if name in inputs and data is dataset.before_test:
            return Bundle.load(inputs[name] / BUNDLE).model
        if name in inputs and data is dataset.training and (folder := inputs[name] / VALIDATED).exists():
            return load_model(json.loads((folder / "model.json").read_text()), folder, data.graph)
        return None

    return Supplies(workspace.model_settings, partial(stored_embeddings, inputs=inputs), fitted)


@contextmanager
def resumable_run(workspace: Workspace, model: Model[Any], tags: Mapping[str, str]) -> Iterator[Run]:
    """A run with checkpoints that only the very same fit will resume. They go when the block ends well."""
    settings, folder = workspace.settings, workspace.scratch("checkpoints")
    identity = value_digest([tags, run_params(workspace, model)])
    checkpoint = folder / f"{model.name}.{identity}"
    yield Run(settings.seed, settings.device, settings.objective, checkpoint=checkpoint, keeps_checkpoint=True)
    for finished in folder.glob(f"{model.name}.*"):
        finished.unlink()


def run_params(workspace: Workspace, model: Model[Any]) -> dict[str, Any]:
    settings = workspace.settings
    return model.settings.model_dump(mode="json") | {"seed": settings.seed, "objective": settings.objective}


def provenance(workspace: Workspace, model: Model[Any], inputs: Inputs) -> dict[str, str]:
    """What a version records about the code, settings and data that made it."""
    return {
        "kgrec.model": model.name,
        "kgrec.code": code_digest(type(model).__module__),
        "kgrec.settings": model.settings.model_dump_json(),
        "kgrec.rules": workspace.settings.rules.model_dump_json(exclude_defaults=True),
        **workspace.data_tags(inputs),
    }
