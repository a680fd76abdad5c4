"""The Dagster resource that gives a run its settings, its lock, Spark and MLflow."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from pydantic import Field

from kgrec.assets.locking import home_lock
from kgrec.assets.orchestration.source_files import file_changes
from kgrec.assets.orchestration.termination import interrupted_once_terminated
from kgrec.assets.plan.graph import Plan, plan_stages
from kgrec.assets.processes import PROCESS_TAG, has_ended, process_name
from kgrec.assets.project import load_project
from kgrec.assets.spark import stop_spark
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.errors import user_message
from kgrec.models.system.text import printable

CODE_LOCATION = "kgrec"
OPEN_STATUSES = [dg.DagsterRunStatus[name] for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
START_SECONDS = 600


class RunPlans:
    """Each dataset's stages, under the settings as they stand when the run first reaches it."""

    def __init__(self, config: Path, overrides: list[str]) -> None:
        self.config, self.overrides = config, overrides
        self._planned: dict[str, tuple[Workspace, Plan]] = {}

    def of(self, dataset: str) -> tuple[Workspace, Plan]:
        if dataset not in self._planned:
            workspace = Workspace(load_project(self.config, self.overrides, dataset), dataset)
            self._planned[dataset] = workspace, plan_stages(workspace)
        return self._planned[dataset]


class ProjectResource(dg.ConfigurableResource):
    config: str = Field(description="The kgrec.toml to read.")
    overrides: list[str] = Field([], description="Settings for this run only, such as params.prkg-di.dim=32.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[RunPlans]:
        """One run at a time works in a home folder. The lock is the operating system's, so a crash frees it."""
        assert context.instance is not None and context.run is not None
        context.instance.add_run_tags(context.run.run_id, process_tag(context.run.run_id))
        config = Path(self.config)
        home_overrides = [override for override in self.overrides if override.partition("=")[0].strip() == "home"]
        project = load_project(config, home_overrides)
        with interrupted_once_terminated(context.instance, context.run.run_id), home_lock(project.home):
            fail_abandoned_runs(context.instance)
            # A step is credited with the files as they were last noted before it began.
            for change in file_changes(project, context.instance):
                context.instance.report_runless_asset_event(change)
            try:
                yield RunPlans(config, self.overrides)
            finally:
                show_stacks()
                stop_spark()


@contextmanager
def plain_failures() -> Iterator[None]:
    """What the user can correct becomes a failure with one message. Anything else is a fault, with its traceback."""
    show_stacks()
    try:
        yield
    except Exception as error:
        if (message := user_message(error)) is None:
            raise
        sys.tracebacklimit = 0  # Dagster has no other way to leave out the stack. The next step brings it back.
        raise dg.Failure(printable(message), allow_retries=False) from None


def show_stacks() -> None:
    vars(sys).pop("tracebacklimit", None)


def process_tag(run_id: str) -> dict[str, str]:
    """The key names the run, because a re-execution inherits its parent's tags."""
    return {f"{PROCESS_TAG}.{run_id[:8]}": process_name()}


def fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """Fail the runs whose process has ended, and those of ours that died before they could name it."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=OPEN_STATUSES)):
        run = record.dagster_run
        (key,) = process_tag(run.run_id)
        ours = run.tags.get("dagster/code_location") == CODE_LOCATION
        stillborn = ours and key not in run.tags and time.time() - record.update_timestamp.timestamp() > START_SECONDS
        if stillborn or has_ended(run.tags.get(key)):
            instance.report_run_failed(run, "The run's process was killed.")
