"""Materialising a dataset's assets from the command line, in the instance that the UI shows."""

import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from kgrec.assets.ingestion.sources import is_copied
from kgrec.assets.orchestration.factory import dataset_assets
from kgrec.assets.orchestration.resource import process_tag
from kgrec.assets.plan.graph import plan_stages, routine_stages, stages_until
from kgrec.assets.project import Project
from kgrec.assets.promotion.due import COMPARE_NOW
from kgrec.assets.promotion.standing import COMPARISON, HEALTH
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.errors import KgrecError
from kgrec.pipelines.failures import HEARD_TAG, call_on_failure, failure_messages, refused_datasets
from kgrec.pipelines.instance import open_instance
from kgrec.pipelines.jobs import definitions, retraining_job
from kgrec.pipelines.triggers import retraining_schedule

INTERRUPTIONS = ("DagsterExecutionInterruptedError", "KeyboardInterrupt")


@dataclass(frozen=True)
class RunResult:
    materialised: list[str]
    failures: list[str]

    def raise_for_failure(self) -> None:
        if self.failures:
            raise KgrecError("\n".join(self.failures))


def run_dataset(project: Project, dataset: str, until: Sequence[str] = (), overrides: Sequence[str] = ()) -> RunResult:
    """Bring the assets up to date. `project` already has the `overrides` applied."""
    workspace = Workspace(project, dataset)
    plan = plan_stages(workspace)
    stages = stages_until(plan, until) if until else routine_stages(plan)
    if COMPARISON not in stages and any(plan[name].may_wait for name in stages):
        overrides = [*overrides, COMPARE_NOW]  # A model that is asked for by name is evaluated on today's data.
    job = retraining_job(dataset, stages)
    if workspace.settings.schedule:
        # A mistake in it should show now, and not at three in the morning.
        retraining_schedule(project, dataset, job.name)
    for source in workspace.sources():
        if not is_copied(source):
            workspace.files(source)

    if HEALTH in stages and not workspace.registry.exists:
        with suppress(KgrecError, OSError):  # The step that needs the store reports it.
            _ = workspace.registry.client  # Creating one takes a second, during which Spark is still starting.

    defined = definitions(project, dataset_assets(dataset, plan), overrides, jobs=[job])
    level = "DEBUG" if os.environ.get("KGREC_VERBOSE") else "CRITICAL"
    run_id = str(uuid.uuid4())
    with open_instance(project) as instance:
        result = defined.resolve_job_def(job.name).execute_in_process(
            instance=instance,
            raise_on_error=False,
            run_config={"loggers": {"console": {"config": {"log_level": level}}}},
            run_id=run_id,
            tags=process_tag(run_id) | {HEARD_TAG: run_id},  # This process calls the hook, and not the sensor.
        )
        failures = [] if result.success else failure_messages(instance, result.run_id)
        is_refused = not result.success and bool(refused_datasets(instance, run_id))
    if not (result.success or failures) or any(sign in failure for failure in failures for sign in INTERRUPTIONS):
        raise KeyboardInterrupt  # Dagster caught the Ctrl-C or the UI's Terminate, to record it.
    if is_refused and (trouble := call_on_failure(project, dataset, run_id, failures)):
        failures.append(trouble)
    events = (*result.get_asset_materialization_events(), *result.get_asset_observation_events())
    keys = [event.asset_key for event in events]
    return RunResult([key.path[-1] for key in keys if key], failures)
