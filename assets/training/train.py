"""One model's asset: fit, evaluate, save and register."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import code_digest, value_digest
from kgrec.assets.summary import Summary
from kgrec.assets.tracking.registry import BUNDLE, TrackedRun
from kgrec.assets.training.cost import measured
from kgrec.assets.training.embedding import embedding_asset, stored_embeddings
from kgrec.assets.training.leaderboard import write_metrics
from kgrec.assets.training.loading import DATASET_INPUTS
from kgrec.assets.training.results import (
    protocol_counts,
    protocol_warnings,
    write_epochs,
    write_gate,
    write_test_results,
)
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData
from kgrec.models.data.dataset import Part
from kgrec.models.evaluation.protocol import calibrate, evaluate


def model_inputs(model: Model[Any]) -> tuple[str, ...]:
    embedding = model.wanted_embedding()
    return (*DATASET_INPUTS, *([embedding_asset(embedding)] if embedding else []), *model.submodel_names)


def train_model(workspace: Workspace, name: str, inputs: Inputs, out: Path) -> Summary:
    dataset, objective = workspace.dataset(inputs), workspace.settings.objective
    model = workspace.project.model(workspace.name, name)
    tags = provenance(workspace, model, inputs)
    with workspace.registry.tracked(name, run_params(workspace, model), tags) as run:
        parts = {part: Bundle.load(inputs[part] / BUNDLE).model for part in model.submodel_names}
        with measured() as fitting:
            fit(workspace, model, dataset.training, inputs, run, parts)
        with measured() as evaluating:
            calibrator = calibrate(model, dataset)
            held_out = (Part.VALID, Part.GATE, Part.TEST)
            results = {part.name.lower(): evaluate(model, calibrator, dataset, part) for part in held_out}
        metrics = {part: result.metrics() for part, result in results.items()}
        costs = {
            "fit_seconds": round(fitting.seconds, 2),
            "evaluation_seconds": round(evaluating.seconds, 2),
            "peak_mb": round(max(fitting.peak_mb, evaluating.peak_mb)),
        }
        run.log_metrics({f"{part}_{key}": value for part in metrics for key, value in metrics[part].items()} | costs)
        write_metrics(out, name, metrics)
        write_epochs(out, name, run.epochs)
        write_test_results(out, name, dataset, results["test"])
        write_gate(out, dataset, results["gate"].pairs)

        Bundle.evaluated(model, calibrator, dataset, **tags).save(out / BUNDLE)
        registration = run.register(out, name, tags | {"kgrec.fitted_on": "training rows"})
    protocol = protocol_counts(dataset)
    counts = {**registration, f"valid {objective}": metrics["valid"][objective], **costs, **protocol}
    return Summary(
        dataset.training.positives.nnz, len(results["test"].pairs), counts=counts, warnings=protocol_warnings(protocol)
    )


def fit(
    workspace: Workspace,
    model: Model[Any],
    data: TrainingData,
    inputs: Inputs,
    run: TrackedRun,
    parts: Mapping[str, Model[Any]],
    choices: Mapping[str, Any] | None = None,
) -> None:
    """Fit with a checkpoint that only the very same fit will resume."""
    settings, folder = workspace.settings, workspace.scratch("checkpoints")
    identity = value_digest([provenance(workspace, model, inputs), run_params(workspace, model), choices])
    checkpoint = folder / f"{model.name}.{identity}"
    embeddings = stored_embeddings(model.wanted_embedding(), inputs)
    model.fit(
        data,
        Run(settings.seed, settings.device, settings.objective, embeddings, parts, choices, checkpoint, run.log_epoch),
    )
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
        **workspace.data_tags(inputs),
    }
