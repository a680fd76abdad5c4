"""Listing and deleting a dataset's registered versions."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa
from mlflow.entities import Run, ViewType
from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.settings.retention import RetentionSettings
from kgrec.assets.tracking.registry import DATA_TAG, EXPIRES_TAG, MODEL, SERVED_TAG, TWIN_TAG, Registry

COLUMNS = ("version", "model", "fitted_on", "aliases", "twin", "decision", "reason", "created")


def all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    """Every result of one of MLflow's searches."""
    token = None
    while True:
        yield from (page := search(page_token=token))
        if not (token := page.token):
            return


def all_versions(registry: Registry) -> list[ModelVersion]:
    """Oldest first."""
    versions = all_pages(partial(registry.client.search_model_versions, f"name = '{registry.name}'"))
    return sorted(versions, key=lambda version: int(version.version))


def all_runs(registry: Registry, condition: str) -> Iterator[Run]:
    """Deleted ones too, whose files stay until `mlflow gc`."""
    return all_pages(partial(registry.client.search_runs, [registry.experiment_id], condition, ViewType.ALL))


def foreign_versions(registry: Registry) -> list[ModelVersion]:
    """Those of other registered models that may use this dataset's files, as do the copies of "Promote model"."""
    runs = {version.run_id for version in all_versions(registry) if version.run_id}
    return [
        version
        for version in all_pages(registry.client.search_model_versions)
        if version.name != registry.name
        and (version.run_id in runs or version.source.startswith("models:/") or runs & set(version.source.split("/")))
    ]


def versions_table(registry: Registry) -> pa.Table:
    registry = Registry(registry.project, registry.name, read_only=True)
    aliases = registry.aliases()
    rows = [
        {
            **{column: version.tags.get(f"kgrec.{column}", "") for column in COLUMNS},
            "version": str(version.version),
            "aliases": " ".join(alias for alias, number in aliases.items() if number == str(version.version)),
            "created": f"{datetime.fromtimestamp(version.creation_timestamp / 1000, UTC):%Y-%m-%d %H:%M}",
        }
        for version in all_versions(registry)
    ]
    return pa.Table.from_pylist(rows, pa.schema((column, pa.string()) for column in COLUMNS))


def prune_versions(registry: Registry, keep: int, in_use: Iterable[str]) -> list[str]:
    """Delete all but the newest `keep`, those with an alias, those in use, and their twins. Runs' figures stay."""
    versions = all_versions(registry)
    newest = [str(version.version) for version in versions[::-1][:keep]]
    return _delete_but(registry, versions, _with_twins(versions, {*registry.aliases().values(), *in_use, *newest}))


def expire_versions(registry: Registry, settings: RetentionSettings, in_use: Iterable[str]) -> list[str]:
    """Delete what the settings no longer keep."""
    versions = all_versions(registry)[::-1]
    champions = [version for version in versions if SERVED_TAG in version.tags]
    champions = champions if settings.champions == "all" else champions[: settings.champions]
    data = list(dict.fromkeys(version.tags.get(DATA_TAG) for version in versions))
    data = data if settings.retrainings == "all" else data[: settings.retrainings]
    others = [each for each in versions if each.tags.get(EXPIRES_TAG) != "true" or each.tags.get(DATA_TAG) in data]
    kept = _with_twins(versions, {*registry.aliases().values(), *in_use})
    return _delete_but(registry, versions, kept | {str(version.version) for version in (*champions, *others)})


def _with_twins(versions: list[ModelVersion], numbers: set[str]) -> set[str]:
    return numbers | {
        each.tags[TWIN_TAG] for each in versions if str(each.version) in numbers and TWIN_TAG in each.tags
    }


def _delete_but(registry: Registry, versions: list[ModelVersion], kept: set[str]) -> list[str]:
    """A version also stays while one that stays, of any registered model, uses its files."""
    unwanted = [version for version in versions if str(version.version) not in kept]
    if not unwanted:
        return []
    staying = [*(version for version in versions if str(version.version) in kept), *foreign_versions(registry)]
    used = {folder.path or folder.uri for folder in map(registry.folder, staying) if folder}
    removed = []
    for version in unwanted:
        folder = registry.folder(version)
        if folder and (folder.path or folder.uri) in used:
            continue
        # Files first: if this is cut short, the version is still there to say where the rest are.
        if folder and str(version.source).endswith(f"/{version.run_id}/artifacts/{MODEL}"):
            folder.delete()
        registry.client.delete_model_version(registry.name, version.version)
        removed.append(str(version.version))
    return removed
