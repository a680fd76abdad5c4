"""A study's asset."""

from collections.abc import Sequence
from pathlib import Path

from kgrec.assets.reporting.charts import image
from kgrec.assets.reporting.finished_studies import CHART, TABLE
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import value_digest
from kgrec.assets.studies.findings import study_chart, study_table, trial_row
from kgrec.assets.studies.study import Fit, Study, Trial
from kgrec.assets.studies.trials import TrialResult, TrialRunner, fit_identity
from kgrec.assets.summary import Summary
from kgrec.models.errors import KgrecError
from kgrec.models.system.progress import progress_bar


def run_study(workspace: Workspace, name: str, study: Study, inputs: Inputs, out: Path) -> Summary:
    settings = workspace.settings
    trials, seeds = study.trials(workspace), study.seeds(settings)
    fits = distinct_fits(workspace, trials)
    results: dict[str, list[TrialResult]] = {key: [] for key in fits}
    params = {"study": name, "objective": settings.objective, "seeds": seeds}
    dataset = workspace.dataset(inputs)
    if not len(dataset.catalogue.graph.triples) and any(fit.data == "no graph" for _, fit in fits.values()):
        raise KgrecError(f"{workspace.name} has no graph to study. Give it a `graph`, or `items` with attributes.")
    with workspace.registry.tracked(f"study {name}", params, workspace.data_tags(inputs)) as run:
        runner = TrialRunner(workspace, dataset, run)
        queue = [(seed, key) for seed in seeds for key in sorted(fits, key=lambda key: fits[key][1].data, reverse=True)]
        with progress_bar(f"Trials of {name}", len(queue)) as show:
            for done, (seed, key) in enumerate(queue, 1):
                results[key].append(runner.run(*fits[key], seed))
                show(done)

        rows = []
        for trial in trials:
            own, other = _key(workspace, trial.fit), _key(workspace, trial.against or trial.fit)
            rows.append(trial_row(trial, results[own], None if other == own else results[other]) | {"fit": own})
        table = study_table(name, study, trials, rows, settings.objective, len(seeds))
        table.write(out, "table")
        (out / TABLE).write_text(table.to_json(), encoding="utf-8")
        chart = study_chart(study, trials, rows, settings.objective)
        (out / CHART).write_text(chart.to_json(), encoding="utf-8")
        (out / "plot.png").write_bytes(image(chart.panels, "png"))
        workspace.registry.client.log_artifacts(run.run_id, str(out))
    counts = {"fitted": runner.n_fitted, "reused": len(queue) - runner.n_fitted, "mlflow run": run.run_id}
    return Summary(len(queue), len(rows), counts=counts)


def distinct_fits(workspace: Workspace, trials: Sequence[Trial]) -> dict[str, tuple[str, Fit]]:
    """Each fit once, with a name, by a digest of all that decides it."""
    named = [(", ".join(f"{key} {value}" for key, value in trial.labels.items()), trial.fit) for trial in trials]
    named += [("reference", trial.against) for trial in trials if trial.against]
    fits: dict[str, tuple[str, Fit]] = {}
    for name, fit in named:
        fits.setdefault(_key(workspace, fit), (name, fit))
    return fits


def _key(workspace: Workspace, fit: Fit) -> str:
    return value_digest(fit_identity(workspace, fit))
