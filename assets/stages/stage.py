"""A stage, and bringing its output up to date."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from kgrec.assets.storage.code import code_digest
from kgrec.assets.storage.digests import output_digest, value_digest
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.summary import Summary
from kgrec.models.errors import KgrecError
from kgrec.models.system.memory import release_memory
from kgrec.models.system.progress import remark

Inputs = Mapping[str, Path]
"""The output folder of each stage in `Stage.needs`."""


@dataclass(frozen=True)
class Stage:
    name: str
    description: str
    compute: Callable[[Inputs, Path], Summary]
    """Writes into the empty folder that it is given."""
    code: tuple[str, ...]
    """The modules that decide the result. What they import counts too."""
    needs: tuple[str, ...] = ()
    settings: Any = None
    """The settings that decide the result, as JSON values."""
    sources: Callable[[], Any] = lambda: None
    """Digests of whatever it reads from outside the store."""
    logs: Callable[[], Any] = lambda: None
    """Digests of what may grow while it is read, as posted events do. The next run takes in the rest."""
    still_holds: Callable[[Output], bool] = lambda output: True
    """Whether what it left outside the store, such as a registered version, is still there."""
    after: tuple[str, ...] = ()
    """Stages that it does not need, but that go first where a run has them."""
    may_wait: Callable[[], bool] | None = None
    """Whether its output may be kept although its inputs have changed. Such a stage never reads a kept output."""
    guards: Mapping[str, Callable[[Output], str | None]] = field(default_factory=dict)
    """Checks by name. One that returns a message blocks everything downstream."""
    preview: str | None = None
    """The table to show in the Dagster UI."""
    metadata: Callable[[Output], dict[str, Any]] = lambda output: {}
    """More to show there: numbers, text, paths, and Arrow tables."""
    kinds: tuple[str, ...] = ("python",)

    @property
    def code_version(self) -> str:
        return code_digest(*self.code)

    @cached_property
    def recipe(self) -> str:
        return value_digest([self.settings, self.code_version])


def materialise(stage: Stage, store: Store) -> tuple[Output, bool]:
    """Return the stage's output, and whether it had to be computed."""
    inputs = {name: _input(store, name, stage) for name in stage.needs}
    digests = {name: output.digest for name, output in inputs.items()}
    sources = stage.sources()
    fingerprint = value_digest([digests, sources, stage.logs(), stage.recipe])
    current = store.current(stage.name)
    if store.was_published(stage.name) and not (current and current.is_whole(read=True)):
        remark(f"The stored {stage.name} is damaged, and is being rebuilt.", "yellow")
    elif current and (current.fingerprint == fingerprint or _waits(stage, current)) and stage.still_holds(current):
        return store.keep(current, digests), False
    for name, output in inputs.items():
        if stage.may_wait and output.kept_for:
            raise KgrecError(f"{stage.name} needs {name}, which was kept from earlier data. Materialise all assets.")
        if not output.is_whole(read=True):
            raise KgrecError(f"{stage.name} needs {name}, which is damaged. Materialise that first.")

    started = time.perf_counter()
    release_memory()
    with store.draft(stage.name) as folder:
        summary = stage.compute({name: output.folder for name, output in inputs.items()}, folder)
        if stage.sources() != sources:
            raise KgrecError(f"A source of {stage.name} changed while it was being read. Run again once it is whole.")
        digest = output_digest(folder)
        output = Output(folder, fingerprint, stage.recipe, digest, digests, summary, time.perf_counter() - started)
        return store.publish(output), True


def require_sound(stage: Stage, store: Store) -> None:
    """Refuse to build on an output of other settings, or on one that fails its checks."""
    output = store.current(stage.name)
    if output is None or output.recipe != stage.recipe:
        raise KgrecError(f"{stage.name} is missing, or was made with other settings. Materialise that first.")
    for guard in stage.guards.values():
        if problem := guard(output):
            raise KgrecError(problem)


def _waits(stage: Stage, current: Output) -> bool:
    """An output with no fingerprint has had users erased from it."""
    return bool(stage.may_wait and current.fingerprint and current.recipe == stage.recipe and stage.may_wait())


def _input(store: Store, name: str, stage: Stage) -> Output:
    output = store.current(name)
    if output is None or not store.is_consistent(name):
        raise KgrecError(f"{stage.name} needs {name}, which is missing or out of date. Materialise that first.")
    return output
