"""The lock that lets one run at a time write in a home folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from kgrec.models.system.progress import remark


@contextmanager
def home_lock(home: Path) -> Iterator[None]:
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home / "run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        remark("Waiting for another kgrec run in this home folder to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
