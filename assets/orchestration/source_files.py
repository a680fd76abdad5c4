"""The user's files as external assets, so that Dagster shows what reads them as "Unsynced" once they change."""

from collections.abc import Iterator

import dagster as dg

from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import is_copied, source_state
from kgrec.assets.project import Project, load_project
from kgrec.assets.storage.digests import value_digest
from kgrec.models.errors import KgrecError

SETTING_OF_STAGE = {"ratings": "ratings", "items": "items", "link-table": "links", "facts": "graph"}
DATA_VERSION_TAG = "dagster/data_version"
LOOK_SECONDS = 15


def files_keys(dataset: str, stage: str) -> list[dg.AssetKey]:
    """One key for a stage that reads a source, and none for any other."""
    return [dg.AssetKey([dataset, f"{SETTING_OF_STAGE[stage]}-files"])] if stage in SETTING_OF_STAGE else []


def source_definitions(project: Project) -> dg.Definitions:
    @dg.sensor(minimum_interval_seconds=LOOK_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
    def note_changed_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Notes when a source file changes. It starts no run."""
        try:
            return dg.SensorResult(asset_events=[*file_changes(load_project(project.config), context.instance)])
        except KgrecError as error:
            return dg.SensorResult(skip_reason=str(error))

    specs = [
        dg.AssetSpec(key, description="Your own files, as kgrec.toml names them.", group_name=name.replace("-", "_"))
        for name, key, _ in _sources(project)
    ]
    return dg.Definitions(assets=specs, sensors=[note_changed_files])


def file_changes(project: Project, instance: dg.DagsterInstance) -> Iterator[dg.AssetMaterialization]:
    """One for each source whose files changed since the last. A database or a store is never asked."""
    for _, key, source in _sources(project):
        if is_copied(source):
            continue
        try:
            state = value_digest(source_state(source, project.base))
        except (KgrecError, OSError):
            state = "unreadable"
        event = instance.get_latest_materialization_event(key)
        last = event.asset_materialization if event else None
        if last is None or (last.tags or {}).get(DATA_VERSION_TAG) != state:
            # Not an observation: Dagster ignores those of an external asset when it looks for what is unsynced.
            yield dg.AssetMaterialization(key, "The files are new or have changed.", tags={DATA_VERSION_TAG: state})


def _sources(project: Project) -> Iterator[tuple[str, dg.AssetKey, Source]]:
    for dataset, settings in project.settings.datasets.items():
        for stage, setting in SETTING_OF_STAGE.items():
            if source := getattr(settings, setting):
                yield dataset, files_keys(dataset, stage)[0], source
