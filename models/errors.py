"""The one exception that is shown to users without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class KgrecError(Exception):
    """A mistake that the user can correct. The message names the cause and the remedy."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Word a message about a mistyped name, with the nearest valid one."""
    names = sorted(known)
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names) or 'none'}."
    return f"unknown {kind} '{name}'. {hint}"


def redacted(text: str) -> str:
    """The text without the user name and password of any URI in it."""
    return re.sub(r"(?<=://)(?:[^/\s:]*:(?!\d+/)\S*|[^/\s]*)@|(?<=[?&]password=)[^&\s]+", "", text)


def user_message(error: BaseException) -> str | None:
    """The message for an error that the user can correct, or None for a fault in kgrec."""
    if isinstance(error, KgrecError):
        return str(error)
    # Arrow, Spark, SQLite and shutil each wrap a full disk in a type of their own.
    if any(
        sign in str(error)
        for sign in ("No space left on device", "disk is full", "disk I/O error", "Disk quota exceeded")
    ):
        return "The disk is full or failing. Free some space and run again. Earlier results are intact."
    if any(sign in str(error) for sign in ("database disk image is malformed", "file is not a database")):
        return (
            "A SQLite file in the home folder is damaged: mlflow.db, or one under dagster/ or tuning/. Restore it. "
            "Those two folders hold only the history of runs and searches, and may be deleted."
        )
    if any(sign in str(error) for sign in ("Read-only file system", "attempt to write a readonly database")):
        return "This command writes, but its folder is read-only. Run it where the folder can be written."
    if "java.lang.OutOfMemoryError" in str(error):
        return "Spark ran out of memory. Give it more, as in --set spark.memory=8g."
    if isinstance(error, PermissionError | IsADirectoryError | NotADirectoryError | FileExistsError):
        return f"{error.filename}: {error.strerror}."
    return None
