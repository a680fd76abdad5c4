"""File operations that survive a crash."""

import os
import shutil
import socket
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import psutil

DRAFT_PREFIX = ".kgrec-draft-"
LARGE_FILE = 1 << 24
"""Reading one outlasts a tick of the file system's clock, so no later write can leave its times as they were."""
T = TypeVar("T")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write a file or a folder at. It takes the place of `path` in one step, if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{DRAFT_PREFIX}{socket.gethostname()}-"
    for other in path.parent.glob(f"{prefix}[0-9]*_*"):  # Those of killed processes.
        if (owner := other.name.removeprefix(prefix).partition("_")[0]).isdecimal() and not psutil.pid_exists(
            int(owner)
        ):
            _remove(other)
    draft = path.with_name(f"{prefix}{os.getpid()}_{uuid4().hex}{path.suffix}")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        _remove(draft)


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def flush_to_disk(path: Path) -> None:
    """A file, or every file in a folder."""
    for each in filter(Path.is_file, [path, *path.rglob("*")]):
        with each.open("r+b") as file:  # Windows flushes only a handle that may write.
            os.fsync(file.fileno())


def share_files(folder: Path, others: Iterable[Path]) -> None:
    """Replace each file by a hard link to one of the same content in another folder, where there is one.

    So such files must be changed by `replacing`, and never in place.
    """
    by_size = defaultdict[int, list[Path]](list)
    for path in (path for other in others for path in other.rglob("*") if path.is_file()):
        by_size[path.stat().st_size].append(path)
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        with suppress(OSError):  # Some file systems have no links, and the copy is as good.
            twin = next((each for each in by_size[path.stat().st_size] if _are_alike(path, each)), path)
            if not twin.samefile(path):
                link = path.with_name(f".{path.name}.link")
                link.hardlink_to(twin)
                link.replace(path)


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def file_state(path: Path) -> list[int]:
    """Differs after any write to the file, even one that restores its modification time."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def remembered(reading: Callable[[Path], T]) -> Callable[[Path], T]:
    """For a verdict on a file's content: a large file is read again only once it has been touched."""
    known = lru_cache(1024)(lambda path, state: reading(path))

    @wraps(reading)
    def read(path: Path) -> T:
        state = file_state(path)
        return known(path, tuple(state)) if state[0] >= LARGE_FILE else reading(path)

    return read


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _are_alike(path: Path, other: Path) -> bool:
    """Of two files of one size. `filecmp` reads in small blocks, which takes several times as long."""
    if path.samefile(other):
        return True
    with path.open("rb") as one, other.open("rb") as two:
        return all(block == two.read(1 << 20) for block in iter(lambda: one.read(1 << 20), b""))
