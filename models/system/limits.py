"""The cores and memory that this process may use. In a container, they are fewer than the host's."""

from contextlib import suppress
from pathlib import Path

import joblib
import psutil

MEMORY_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
"""Those of cgroups v2 and v1."""


def usable_cores() -> int:
    return int(joblib.cpu_count())


def usable_memory() -> int:
    """In bytes."""
    limits = [psutil.virtual_memory().total]
    for file in MEMORY_LIMIT_FILES:
        with suppress(OSError, ValueError):  # With no limit, the file is absent or reads "max".
            limits.append(int(file.read_text()))
    return min(limits)
