"""Stopping a run that the UI has terminated, where Dagster has no way to its process, as with `kgrec run`."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

LOOK_SECONDS = 1
TERMINATED = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


@contextmanager
def interrupted_once_terminated(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Otherwise the run would show as cancelled, go on, and promote."""
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(LOOK_SECONDS):
            with suppress(Exception):  # The database may be restarting.
                run = instance.get_run_by_id(run_id)
                # Dagster's own interrupt, where it has one, gets a moment to arrive first.
                if run and run.status in TERMINATED and not ended.wait(LOOK_SECONDS):
                    os.kill(os.getpid(), signal.SIGINT)
                    return

    # Only the main thread gets signals.
    if threading.current_thread() is threading.main_thread() and not instance.is_ephemeral:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
