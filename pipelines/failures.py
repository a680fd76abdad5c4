"""Why a Dagster run failed, in the user's terms, and who hears of it."""

import os
import subprocess
from collections.abc import Sequence

import dagster as dg

from kgrec.assets.project import Project

Event = dg.DagsterEventType
HEARD_TAG = "kgrec.heard"
"""On a run that needs no call of on_failure, or no other. It holds the run's id, since a re-execution inherits it."""
HOOK_SECONDS = 45
"""Under the minute that Dagster allows a sensor."""
MESSAGE_LENGTH = 20_000
"""A process cannot start with a very long variable in its environment."""


def call_on_failure(project: Project, dataset: str, run_id: str, messages: Sequence[str]) -> str | None:
    """Run the user's command, if there is one. Return what went wrong with it."""
    if not (command := project.settings.on_failure):
        return None
    message = "\n".join(messages).replace("\0", "")[:MESSAGE_LENGTH]
    details = {"KGREC_DATASET": dataset, "KGREC_RUN_ID": run_id, "KGREC_MESSAGE": message}
    try:
        subprocess.run(command, cwd=project.base, env=os.environ | details, timeout=HOOK_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        return f"The on_failure command failed too: {error}"
    return None


def refused_datasets(instance: dg.DagsterInstance, run_id: str) -> list[str]:
    """Those with a blocking check that failed in this run."""
    records = instance.get_records_for_run(run_id, of_type=Event.ASSET_CHECK_EVALUATION).records
    checks = [record.event_log_entry.get_dagster_event().asset_check_evaluation_data for record in records]
    failed = [check for check in checks if not check.passed and check.severity == dg.AssetCheckSeverity.ERROR]
    return list(dict.fromkeys(check.asset_key.path[0] for check in failed))


def failure_messages(instance: dg.DagsterInstance, run_id: str) -> list[str]:
    """One message for each mistake or blocking check, and a traceback for each fault in kgrec."""
    messages: list[str] = []
    for record in instance.get_records_for_run(run_id, of_type={Event.STEP_FAILURE, Event.RUN_FAILURE}).records:
        event = record.event_log_entry.get_dagster_event()
        if event.event_type == Event.STEP_FAILURE:
            failure = event.step_failure_data
            if failure.user_failure_data is not None:
                messages.append(str(failure.user_failure_data.description))
            elif failure.error is not None:
                messages.append((failure.error.cause or failure.error).to_string())
        elif not messages:
            error = event.event_specific_data and event.job_failure_data.error  # A killed run has no data.
            messages.append(error.to_string() if error else str(event.message))
    return list(dict.fromkeys(messages))
