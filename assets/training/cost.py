"""Measuring the time and memory that a piece of work takes."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from kgrec.models.system.memory import release_memory

SAMPLE_SECONDS = 0.05


@dataclass
class Cost:
    seconds: float = 0.0
    peak_mb: float = 0.0
    """The whole process's resident memory at its highest, libraries and data included."""


@contextmanager
def measured(cost: Cost | None = None) -> Iterator[Cost]:
    """A given `cost` is added to."""
    release_memory()
    cost, process, finished = cost or Cost(), psutil.Process(), threading.Event()

    def watch() -> None:
        while True:
            cost.peak_mb = max(cost.peak_mb, process.memory_info().rss / 2**20)
            if finished.wait(SAMPLE_SECONDS):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    started = time.perf_counter()
    watcher.start()
    try:
        yield cost
    finally:
        cost.seconds += time.perf_counter() - started
        finished.set()
        watcher.join()
