"""The Dagster instance that the command line, the UI and the schedules share."""

import glob
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock

from kgrec.assets.project import Project
from kgrec.models.system.files import write_atomically
from kgrec.models.system.scratch import scratch_folder

EMBEDDED_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Capturing output would take the terminal, and with it the progress bars, away from `kgrec run`.
    "compute_logs": {"module": "dagster.core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
    "concurrency": {"runs": {"max_concurrent_runs": 1}},
    "run_queue": {"dequeue_interval_seconds": 1},
}


def dagster_home(project: Project) -> Path:
    own = project.settings.dagster_home
    return project.resolve(own) if own else project.home / "dagster"


@contextmanager
def open_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    folder = dagster_home(project)
    folder.mkdir(parents=True, exist_ok=True)
    with _by_plain_path(folder) as plain:
        with FileLock(folder / "create.lock"):  # Two processes that create the databases at once collide.
            if not (folder / "dagster.yaml").exists():
                write_atomically(folder / "dagster.yaml", json.dumps(EMBEDDED_SETTINGS, indent=2))
            instance = dg.DagsterInstance.from_config(str(plain))
        with instance:
            yield instance


@contextmanager
def _by_plain_path(folder: Path) -> Iterator[Path]:
    """Dagster reads its settings' path as a glob. Under `[1]` it would find none, and so turn its telemetry on."""
    if glob.escape(str(folder)) == str(folder):
        yield folder
        return
    with scratch_folder() as scratch:
        link = scratch / "dagster"
        link.symlink_to(folder)
        yield link
