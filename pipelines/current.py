"""Answering with the rules, the item file and the posted events as they stand now, and not as training saw them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.compute as pc

from kgrec.assets.erasure.forgotten import Forgotten
from kgrec.assets.events.log import EventLog, EventLogError
from kgrec.assets.ingestion.items import ItemTables, load_items
from kgrec.assets.project import Project, load_project
from kgrec.assets.settings import DatasetSettings
from kgrec.models.bundle import Bundle
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.errors import KgrecError, user_message
from kgrec.models.recommender import Recommender
from kgrec.models.serving.current_catalogue import current_catalogue
from kgrec.models.serving.events import Event, EventTypes
from kgrec.models.system.progress import remark
from kgrec.models.system.scratch import scratch_folder
from kgrec.pipelines.config import find_config

LEAST_LISTED = 0.6
"""An item file with under this share of the rows that training read is taken to be cut short."""


class PostedEvents:
    """The event log, as a recommender reads it. A log that cannot be read does not stop the answers."""

    def __init__(self, project: Project, dataset: str) -> None:
        self.log, self.forgotten = EventLog(project, dataset), Forgotten(project, dataset)

    def of(self, user: str) -> Sequence[Event]:
        try:
            return self.log.of(user)
        except EventLogError:
            return ()

    def users(self) -> Sequence[str]:
        try:
            return self.log.users()
        except EventLogError:
            return ()

    def is_forgotten(self, user: str) -> bool:
        return user in self.forgotten

    def check(self) -> None:
        """Raise what stands in the way of reading."""
        try:
            self.log.of("")
            self.is_forgotten("")
        finally:
            self.log.close()


@dataclass(frozen=True, eq=False)
class ItemFile:
    tables: ItemTables
    read_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def read(cls, settings: DatasetSettings, base: Path) -> "ItemFile | None":
        if settings.items is None:
            return None
        with scratch_folder() as cache:  # The home may be read-only, or a run may be reading its copies.
            return cls(load_items(settings.items, base, cache))

    def applied_to(self, trained: Catalogue, keep_unlinked: bool) -> Catalogue:
        columns, before = self.tables.columns, trained.attributes
        listed = 0 if before is None else pc.sum(pc.or_(before["available"], before["title"].is_valid())).as_py()
        if len(columns) < LEAST_LISTED * listed:
            raise KgrecError(
                f"The item file has {len(columns):,} items where training read {listed:,}, so it looks cut short. "
                "If that is meant, mark the others as unavailable and keep their rows, or retrain."
            )
        if not keep_unlinked:  # Only a run can tell whether a new item has an entity.
            columns = columns.filter([item in trained.items for item in columns["item"].to_pylist()])
        catalogue = current_catalogue(trained, columns, self.tables.attributes)
        if catalogue.attributes is None or not pc.any(catalogue.attributes["available"][: len(trained.items)]).as_py():
            raise KgrecError("In the item file, none of the model's items is available. Check its ids and its stock.")
        return catalogue


@dataclass(frozen=True, eq=False)
class Circumstances:
    settings: DatasetSettings
    items: ItemFile | None
    posted: PostedEvents

    def recommender(self, bundle: Bundle, previous: Recommender | None = None) -> Recommender:
        """It raises if the item file is implausible, or lacks a column that the standing rules name."""
        settings = self.settings
        catalogue = self.items.applied_to(bundle.catalogue, settings.keep_unlinked) if self.items else None
        types = EventTypes(bundle.traits, settings.ratings.events, settings.ratings.threshold)
        recommender = Recommender(bundle, settings.rules, catalogue, self.posted, types, previous)
        recommender.recommend(k=1)
        return recommender


def load_current(dataset: str, model: str = "champion", config: str | Path | None = None) -> Recommender:
    """An alias or a version number, as `kgrec recommend` answers from it. `config` is the path of kgrec.toml."""
    from kgrec.assets.tracking.registry import Registry
    from kgrec.models.registry.versions import load_bundle

    project = load_project(find_config(None if config is None else Path(config)), only=dataset)
    saved = Circumstances(project.dataset(dataset), None, PostedEvents(project, dataset))
    bundle = load_bundle(model_uri(dataset, model), Registry(project, dataset).uri)
    saved.posted.check()
    try:
        return replace(saved, items=ItemFile.read(saved.settings, project.base)).recommender(bundle)
    except (KgrecError, OSError) as error:
        recommender = saved.recommender(bundle)
        remark(f"{user_message(error) or error} Stock and prices here are those that training read.")
        return recommender


def model_uri(dataset: str, model: str) -> str:
    return f"models:/{dataset}/{model}" if model.isdecimal() else f"models:/{dataset}@{model}"
