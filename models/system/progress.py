"""Remarks and progress on standard error. Both also go to the logger `kgrec`, which a Dagster step listens to."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from kgrec.models.system.text import printable

LOG_EVERY_SECONDS = 10

console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
log = logging.getLogger("kgrec")


def remark(text: str, style: str | None = None) -> None:
    """Print a line that may hold users' text."""
    console.print(printable(text), style=style)
    log.info(printable(text).strip())


@contextmanager
def progress_bar(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. With no `total` the bar only shows life.

    The bar shows only on a terminal. The log gets a line at the start, and then one every few seconds.
    """
    label, logged_at = printable(description), time.monotonic()
    columns = (BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TimeElapsedColumn())
    name = TextColumn("{task.description}", markup=False)
    with Progress(name, *columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(label, total=total)
        log.info("%s: started", label)

        def show(done: float) -> None:
            nonlocal logged_at
            progress.update(task, completed=done)
            if total and time.monotonic() - logged_at >= LOG_EVERY_SECONDS:
                logged_at = time.monotonic()
                log.info("%s: %.0f%% done", label, 100 * done / total)

        yield show
