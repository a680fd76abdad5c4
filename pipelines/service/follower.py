"""Keeping in memory the version that an alias points to, with today's rules and catalogue."""

import ctypes
import logging
import mmap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from threading import Event, Lock, Thread

from kgrec.assets.project import Project
from kgrec.assets.tracking.registry import Registry
from kgrec.models.bundle import Bundle
from kgrec.models.errors import KgrecError, redacted, user_message
from kgrec.models.recommender import Recommender
from kgrec.models.registry.versions import REVISION_TAG, existing_store, find_version, read_bundle, require_store
from kgrec.pipelines.current import Circumstances, model_uri
from kgrec.pipelines.service.watching import Watcher

log = logging.getLogger("kgrec.service")


@dataclass(frozen=True, eq=False)
class Version:
    number: str
    files: tuple[str, str | None]
    """Where its files are, and their revision."""
    trained_at: datetime
    bundle: Bundle


@dataclass(frozen=True, eq=False)
class Served:
    version: Version
    circumstances: Circumstances
    recommender: Recommender


class Status(ctypes.Structure):
    """In memory that forked workers share with the process that follows."""

    _fields_ = [("checked_at", ctypes.c_double), ("problem", ctypes.c_char * 1000)]


class Follower:
    """A request reads `served` once. Something new takes its place only after it has answered a trial."""

    def __init__(self, project: Project, dataset: str, alias: str) -> None:
        self.tracking_uri, self.dataset, self.alias = Registry(project, dataset).uri, dataset, alias
        self._watcher = Watcher(project, dataset)
        self._status = Status.from_buffer(mmap.mmap(-1, ctypes.sizeof(Status)))
        self._version = self._find(alias, None)
        self._status.checked_at = time.time()
        problems = _problems_of(self._watcher.read_items)
        self._tried = self._version, self._watcher.latest
        self.served, self._refusals = self._serve(None)
        self._report(problems + self._refusals + _problems_of(self._watcher.latest.posted.check))
        self._other: Served | None = None
        self._other_lock = Lock()

    @property
    def problem(self) -> str | None:
        return self._status.problem.decode(errors="ignore") or None

    @property
    def checked_at(self) -> datetime:
        return datetime.fromtimestamp(self._status.checked_at, UTC)

    def refresh(self) -> None:
        """Whatever is wrong with the registry, the new version or the files, what was served goes on."""
        watcher = self._watcher
        problems = _problems_of(watcher.read_settings, watcher.read_items, self._follow_alias)
        if self._tried != (self._version, watcher.latest):
            self._tried = self._version, watcher.latest
            try:
                self.served, self._refusals = self._serve(self.served)
            except Exception as error:
                self._refusals = [_worded(error)]
        self._report(problems + self._refusals + _problems_of(watcher.latest.posted.check))

    @contextmanager
    def polling(self, seconds: float) -> Iterator[None]:
        stopped = Event()

        def poll() -> None:
            while not stopped.wait(seconds):
                self.refresh()

        # A daemon, so that a call to a dead registry cannot hold up the exit.
        Thread(target=poll, name="follower", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def other(self, model: str) -> Served:
        """Any alias or version number, for a comparison. One is kept in memory beside the served one."""
        with self._other_lock:
            served, other = self.served, self._other
            version = self._find(model, served.version, other.version if other else None)
            if version is served.version:
                return served
            if other is None or (other.version, other.circumstances) != (version, served.circumstances):
                other = Served(version, served.circumstances, served.circumstances.recommender(version.bundle))
            self._other = other
            return other

    def aliases(self) -> dict[str, str]:
        aliases = existing_store(self.tracking_uri).get_registered_model(self.dataset).aliases
        return {alias: str(number) for alias, number in aliases.items()}

    def _follow_alias(self) -> None:
        self._version = self._find(self.alias, self._version)
        self._status.checked_at = time.time()

    def _find(self, model: str, *loaded: Version | None) -> Version:
        try:
            client = existing_store(self.tracking_uri)
            found = find_version(client, model_uri(self.dataset, model))
        except KgrecError:
            require_store(self.tracking_uri)  # If it went during the lookup, that is the cause.
            raise
        number, files = str(found.version), (str(found.source), found.tags.get(REVISION_TAG))
        for version in loaded:
            if version and (version.number, version.files) == (number, files):
                return version
        return Version(
            number, files, datetime.fromtimestamp(found.creation_timestamp / 1000, UTC), read_bundle(client, found)
        )

    def _serve(self, before: Served | None) -> tuple[Served, list[str]]:
        """The newest circumstances that work with the newest version, and why any newer ones do not."""
        version, latest = self._tried
        good, refusals = before.circumstances if before else latest, list[str]()
        for each in (latest, replace(latest, items=good.items), replace(good, items=latest.items), good):
            try:
                return self._warmed(version, each, before), refusals[:1]
            except KgrecError as error:
                refusals.append(_worded(error))
        return self._warmed(version, replace(latest, items=None), before), refusals[:1]

    def _warmed(self, version: Version, circumstances: Circumstances, before: Served | None) -> Served:
        if before and before.version is version and vars(before.circumstances) == vars(circumstances):
            return before
        recommender = circumstances.recommender(version.bundle, before.recommender if before else None)
        recommender.warm_up()
        n_items, name = recommender.attributes.available.sum(), version.bundle.model.name
        log.info("Loaded version %s of %s (%s), with %d items available", version.number, self.dataset, name, n_items)
        return Served(version, circumstances, recommender)

    def _report(self, problems: list[str]) -> None:
        problem = " ".join(problems).encode(errors="replace")[: Status.problem.size]
        if problem and problem != self._status.problem:
            log.warning("Still serving version %s: %s", self.served.version.number, " ".join(problems))
        self._status.problem = problem


def _problems_of(*steps: Callable[[], None]) -> list[str]:
    problems = []
    for step in steps:
        try:
            step()
        except Exception as error:
            problems.append(_worded(error))
    return problems


def _worded(error: Exception) -> str:
    """/health shows it to anyone."""
    return redacted((user_message(error) or str(error)).partition("\n")[0]) or type(error).__name__
