"""The users whom a dataset has forgotten, known by salted hashes of their ids."""

import json
from collections.abc import Iterable
from dataclasses import asdict

from filelock import FileLock

from kgrec.assets.erasure.hashed import HashedIds
from kgrec.assets.project import Project
from kgrec.models.errors import KgrecError
from kgrec.models.system.files import file_state, write_atomically


class Forgotten:
    """It follows its file, so a service can keep one for as long as it runs."""

    def __init__(self, project: Project, dataset: str) -> None:
        self.path = project.home / "forgotten" / f"{dataset}.json"
        self._receipt = self.path.with_suffix(".erased")
        self._read: tuple[list[int] | None, HashedIds] = None, HashedIds.of([])

    def __contains__(self, user: str) -> bool:
        return user in self.ids

    @property
    def ids(self) -> HashedIds:
        state = file_state(self.path) if self.path.exists() else None
        if state is None and not self._receipt.exists():
            return HashedIds.of([])
        if state is None or state != self._read[0]:
            self._read = state, self._load()
        return self._read[1]

    @property
    def is_pending(self) -> bool:
        """Whether a `kgrec forget` was cut short, so that some of them may still be stored."""
        return bool(self.ids) and not (self._receipt.exists() and self._receipt.read_text() == self.ids.digest())

    def add(self, users: Iterable[str]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            write_atomically(self.path, json.dumps(asdict(self.ids.plus(users)), default=sorted))

    def mark_erased(self, ids: HashedIds) -> None:
        write_atomically(self._receipt, ids.digest())

    def _load(self) -> HashedIds:
        try:
            stored = json.loads(self.path.read_text())
            return HashedIds(stored["salt"], frozenset(stored["hashes"]), frozenset(stored["lengths"]))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            # Nothing can rebuild it, and going on without it would bring those users back.
            raise KgrecError(
                f"{self.path}, the list of forgotten users, is damaged or missing. Restore it, or delete it and "
                f"{self._receipt.name} beside it and run `kgrec forget` for those users again."
            ) from None
