"""Temporary folders that do not outlast a killed process for long."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

PREFIX = "kgrec-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private, empty folder, removed when the block ends. Making one also removes those of killed processes."""
    parent = Path(tempfile.gettempdir()).resolve()
    for other in parent.glob(f"{PREFIX}{'?' * 32}"):
        # The lock of a folder in use times out, and another user's cannot be opened.
        with suppress(OSError), _owning(other):
            pass
    folder = parent / f"{PREFIX}{uuid4().hex}"
    with _owning(folder):
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, which the system frees when a process dies, and then remove both."""
    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout=0, mode=0o600, thread_local=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows removes it on release instead.
                lock.unlink()
