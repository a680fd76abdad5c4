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
    return [dg.AssetKey([dataset, "sources", SETTING_OF_STAGE[stage]])] if stage in SETTING_OF_STAGE else []


def source_definitions(project: Project) -> dg.Definitions:
    @dg.sensor(minimum_interval_seconds=LOOK_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
    def observe_source_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Notes when a source file changes. It starts no run."""
        try:
            return dg.SensorResult(asset_events=[*new_observations(load_project(project.config), context.instance)])
        except KgrecError as error:
            return dg.SensorResult(skip_reason=str(error))

    specs = [
        dg.AssetSpec(key, description="Your own files, as kgrec.toml names them.", group_name=name.replace("-", "_"))
        for name, key, _ in _sources(project)
    ]
    return dg.Definitions(assets=specs, sensors=[observe_source_files])


def new_observations(project: Project, instance: dg.DagsterInstance) -> Iterator[dg.AssetObservation]:
    """One for each source whose files changed since the last. A database or a store is never asked."""
    for _, key, source in _sources(project):
        if is_copied(source):
            continue
        try:
            state = value_digest(source_state(source, project.base))
        except (KgrecError, OSError):
            state = "unreadable"
        last = [record.asset_observation for record in instance.fetch_observations(key, limit=1).records]
        if [each and each.tags.get(DATA_VERSION_TAG) for each in last] != [state]:
            yield dg.AssetObservation(key, tags={DATA_VERSION_TAG: state})


def _sources(project: Project) -> Iterator[tuple[str, dg.AssetKey, Source]]:
    for dataset, settings in project.settings.datasets.items():
        for stage, setting in SETTING_OF_STAGE.items():
            if source := getattr(settings, setting):
                yield dataset, files_keys(dataset, stage)[0], source
