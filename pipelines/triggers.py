"""What starts a run with nobody there, and who hears when it fails."""

import json
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import dagster as dg

from kgrec.assets.ingestion.sources import source_state
from kgrec.assets.orchestration.resource import fail_abandoned_runs, process_tag
from kgrec.assets.project import Project, load_project
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import value_digest
from kgrec.models.errors import KgrecError
from kgrec.pipelines.failures import HEARD_TAG, call_on_failure, failure_messages, refused_datasets

DATASET_TAG = "kgrec.dataset"
TRIGGER_TAG = "kgrec.trigger"
LOOK_SECONDS = 15
NEWS = timedelta(days=1)
"""A failure that is older than this when the sensor first meets it is not reported."""


def retraining_schedule(project: Project, dataset: str, job: str) -> dg.ScheduleDefinition:
    settings, tags = project.dataset(dataset), {TRIGGER_TAG: "schedule"}
    waiting = dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus.QUEUED], tags=tags)
    try:
        return dg.ScheduleDefinition(
            name=f"{job}_on_schedule",
            job_name=job,
            cron_schedule=settings.schedule,
            execution_timezone=settings.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
            tags=tags,
            # Runs that outlast the interval must not pile up.
            should_execute=lambda context: not context.instance.get_runs_count(waiting),
        )
    except dg.DagsterInvalidDefinitionError:
        raise KgrecError(
            f"{project.config.name}: datasets.{dataset}.schedule: '{settings.schedule}' is not a cron expression "
            "of five fields, such as '0 3 * * *' for 03:00 every day."
        ) from None


def source_sensor(project: Project, dataset: str, job: str) -> dg.SensorDefinition:
    status = dg.DefaultSensorStatus

    @dg.sensor(
        name=f"{job}_on_change",
        job_name=job,
        minimum_interval_seconds=LOOK_SECONDS,
        default_status=status.RUNNING if project.dataset(dataset).watch else status.STOPPED,
        description="Retrains once the source files have changed and then stayed still.",
    )
    def sources_changed(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        workspace = Workspace(load_project(project.config), dataset)
        try:
            state = value_digest([source_state(source, workspace.project.base) for source in workspace.sources()])
        except (KgrecError, FileNotFoundError) as error:
            return dg.SkipReason(str(error))
        seen = json.loads(context.cursor or "{}")
        if seen.get("state") != state:
            context.update_cursor(json.dumps({"state": state, "since": time.time()}))
        elif time.time() - seen["since"] >= workspace.settings.settle_seconds:
            # Dagster starts at most one run per key.
            return dg.RunRequest(run_key=state, tags={TRIGGER_TAG: "changed sources"})
        return dg.SkipReason("Waiting for the source files to stop changing.")

    return sources_changed


def failure_sensor(loaded: Project) -> dg.SensorDefinition:
    @dg.sensor(
        name="call_on_failure",
        minimum_interval_seconds=LOOK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Runs the on_failure command when data is refused, or a scheduled or watched run fails.",
    )
    def call_hook(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """One call a tick, so that a slow command cannot overrun it. The run is marked first, so none repeats."""
        project, instance = loaded, context.instance
        with suppress(KgrecError):  # A mistake in the file may be the very failure to report.
            project = load_project(loaded.config)
        recent = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], updated_after=datetime.now(UTC) - NEWS)
        for run in instance.get_runs(recent, ascending=True):
            is_ours = DATASET_TAG in run.tags or process_tag(run.run_id).keys() <= run.tags.keys()
            if not is_ours or run.tags.get(HEARD_TAG) == run.run_id:
                continue
            instance.add_run_tags(run.run_id, {HEARD_TAG: run.run_id})
            if (refused := refused_datasets(instance, run.run_id)) or TRIGGER_TAG in run.tags:
                dataset = refused[0] if refused else run.tags.get(DATASET_TAG, "")
                if trouble := call_on_failure(project, dataset, run.run_id, failure_messages(instance, run.run_id)):
                    raise dg.Failure(trouble)
                return dg.SkipReason(f"Dealt with the failure of run {run.run_id}.")
        return dg.SkipReason("No new failure.")

    return call_hook


@dg.sensor(minimum_interval_seconds=LOOK_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
def close_killed_runs(context: dg.SensorEvaluationContext) -> None:
    """Marks a run failed once its process is gone, so that it holds up no queue and on_failure hears of it."""
    fail_abandoned_runs(context.instance)
