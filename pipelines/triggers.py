"""What starts a run with nobody there, and who hears when it fails."""

import json
import os
import subprocess
import time
from contextlib import suppress

import dagster as dg

from kgrec.assets.orchestration.resource import fail_abandoned_runs
from kgrec.assets.project import Project, load_project
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import value_digest
from kgrec.models.errors import KgrecError
from kgrec.models.system.files import file_state
from kgrec.pipelines.failures import failure_messages

DATASET_TAG = "kgrec.dataset"
TRIGGER_TAG = "kgrec.trigger"
HOOK_SECONDS = 45
"""Under the minute that Dagster allows a sensor."""
LOOK_SECONDS = 15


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
            paths = [file.path for source in workspace.sources() for file in workspace.files(source)]
            state = value_digest([[str(path), file_state(path)] for path in paths])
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
    @dg.run_failure_sensor(
        name="call_on_failure",
        minimum_interval_seconds=LOOK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Runs the on_failure command when a scheduled or watched run fails or is blocked.",
    )
    def call_hook(context: dg.RunFailureSensorContext) -> None:
        project, run = loaded, context.dagster_run
        with suppress(KgrecError):  # A mistake in the file may be the very failure to report.
            project = load_project(loaded.config)
        if project.settings.on_failure and TRIGGER_TAG in run.tags:
            details = {
                "KGREC_DATASET": run.tags.get(DATASET_TAG, ""),
                "KGREC_RUN_ID": run.run_id,
                "KGREC_MESSAGE": "\n".join(failure_messages(context.instance, run.run_id)),
            }
            command = project.settings.on_failure
            subprocess.run(command, cwd=project.base, env=os.environ | details, timeout=HOOK_SECONDS, check=True)

    return call_hook


@dg.sensor(minimum_interval_seconds=LOOK_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
def close_killed_runs(context: dg.SensorEvaluationContext) -> None:
    """Marks a run failed once its process is gone, so that it holds up no queue and on_failure hears of it."""
    fail_abandoned_runs(context.instance)
