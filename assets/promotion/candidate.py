"""The version of a recipe that could serve: refitted on all rows, and with today's standing rules."""

import shutil
from dataclasses import replace
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.promotion.crowning import twin_number
from kgrec.assets.stages.loading import DATASET_INPUTS
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.tables import read_table
from kgrec.assets.tracking.registry import BUNDLE, CHALLENGER, CHAMPION, TWIN_TAG
from kgrec.assets.training.train import resumable_run, run_params, stored_supplies
from kgrec.models.bundle import Bundle
from kgrec.models.fitting import NO_SUPPLIES, refit_model
from kgrec.models.system.memory import release_memory

RULES_TAG, FITTED_ON_TAG, ALL_ROWS = "kgrec.rules", "kgrec.fitted_on", "all rows"


def candidate_version(workspace: Workspace, asset: str, inputs: Inputs, out: Path) -> str:
    """Register it, unless the registry has it. `asset` holds its evaluated twin. New rules alone fit nothing."""
    registry, dataset = workspace.registry, workspace.dataset(inputs)
    twin = workspace.store.require(asset)
    twin_version = twin.summary.counts["version"]
    rules, fitted = workspace.settings.rules.model_dump_json(exclude_defaults=True), _fitted(workspace, twin_version)
    if ready := next((version for version in fitted if version.tags.get(RULES_TAG) == rules), None):
        return str(ready.version)

    bundle = registry.bundle(fitted[0]) if fitted else Bundle.load(inputs[asset] / BUNDLE)
    model, tags = bundle.model, bundle.info | {TWIN_TAG: twin_version, RULES_TAG: rules}
    tags |= workspace.data_tags(inputs) if twin.kept_for else {}
    name = f"{model.name} {'with new rules' if fitted else 'refit'}"
    with registry.tracked(name, run_params(workspace, model), tags) as run:
        if not fitted:
            calibrator, catalogue = bundle.calibrator, bundle.catalogue if twin.kept_for else None
            del bundle  # It has a copy of every history.
            model.reduce_to_twin()
            dataset.prepare_to_refit()
            release_memory()
            data = dataset.everything()
            with resumable_run(workspace, model, tags) as fit:
                logged = replace(fit, on_epoch=run.log_epoch)
                supplies = replace(stored_supplies(workspace, inputs), fitted=NO_SUPPLIES.fitted)  # None has all rows.
                model = refit_model(model, data, logged, supplies, catalogue)
            bundle = Bundle.evaluated(model, calibrator, dataset, data)
        replace(bundle, info=tags).save(out / BUNDLE)
        # No rows are left to test a refit on, so MLflow's Compare shows it with its twin's figures.
        figures = read_table(inputs[asset], "metrics").to_pylist()
        run.log_metrics({f"{row['part']}_{row['metric']}": row["value"] for row in figures if row["value"] is not None})
        fitted_on = fitted[0].tags[FITTED_ON_TAG] if fitted else ALL_ROWS
        alias = asset if asset in workspace.settings.models else CHALLENGER
        number = run.register(out, alias, tags | {FITTED_ON_TAG: fitted_on})["version"]
    shutil.rmtree(out / BUNDLE)  # It is served from the registry, and no later asset reads it.
    return number


def _fitted(workspace: Workspace, twin_version: str) -> list[ModelVersion]:
    """The whole versions that hold this fit on today's data already, the champion first."""
    registry, aliases = workspace.registry, workspace.registry.aliases()
    data = {f"kgrec.data.{name}": workspace.store.require(name).digest for name in DATASET_INPUTS}
    numbers = dict.fromkeys([aliases.get(CHAMPION, twin_version), *aliases.values(), twin_version])
    return [
        version
        for version in map(registry.version, numbers)
        if version is not None
        and twin_number(version) == twin_version
        and data.items() <= version.tags.items()
        and (version.tags.get(FITTED_ON_TAG) == ALL_ROWS) == workspace.settings.refit
        and registry.is_whole(version)
    ]
