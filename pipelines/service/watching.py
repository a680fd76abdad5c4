"""Noticing that kgrec.toml or the item file has changed."""

from dataclasses import replace
from typing import Any

from kgrec.assets.ingestion.sources import source_state
from kgrec.assets.project import Project, load_project
from kgrec.models.errors import KgrecError
from kgrec.models.system.files import file_state
from kgrec.pipelines.current import Circumstances, ItemFile, PostedEvents

MOST_WAITS = 5
"""An item file is read once two looks find it the same, or after this many find it still changing."""


class Watcher:
    """`latest` holds what was last read without an error."""

    def __init__(self, project: Project, dataset: str) -> None:
        self.project, self.dataset = project, dataset
        self.latest = Circumstances(project.dataset(dataset), None, PostedEvents(project, dataset))
        self._config_state = file_state(project.config)
        self._seen: Any = None
        self._read: Any = None
        self._waits = MOST_WAITS
        self._fault: KgrecError | None = None

    def read_settings(self) -> None:
        if (state := file_state(self.project.config)) != self._config_state:
            settings = load_project(self.project.config, only=self.dataset).dataset(self.dataset)
            self.latest, self._config_state = replace(self.latest, settings=settings), state

    def read_items(self) -> None:
        """A broken file is read once, and its fault is raised until it changes."""
        try:
            state = self._items_state()
        except KgrecError:
            if self._seen is None:  # A home may be served far from its raw files.
                return
            raise
        is_steady, self._seen = state == self._seen, state
        if state != self._read:
            self._waits += 1
            if is_steady or self._waits > MOST_WAITS:
                self._take(state)
        if self._fault:
            raise KgrecError(str(self._fault))

    def _take(self, state: Any) -> None:
        try:
            items = ItemFile.read(self.latest.settings, self.project.base)
        except KgrecError as error:
            self._read, self._waits, self._fault = state, 0, KgrecError(f"The item file was not taken: {error}")
            return
        if self._items_state() == state:
            self._read, self._waits, self._fault = state, 0, None
            self.latest = replace(self.latest, items=items)

    def _items_state(self) -> Any:
        source = self.latest.settings.items
        return [source, source and source_state(source, self.project.base)]
