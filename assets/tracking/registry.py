"""One dataset's experiment and registered model."""

import math
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from os.path import relpath
from pathlib import Path
from typing import Any

from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import ModelVersion
from sqlalchemy import URL, make_url

from kgrec.assets.processes import PROCESS_TAG, has_ended, process_name
from kgrec.assets.project import Project
from kgrec.models.bundle import DESCRIPTION, UNREADABLE, Bundle, bundle_files, is_whole_bundle
from kgrec.models.registry.client import open_client, sqlite_file
from kgrec.models.registry.folders import ArtifactFolder
from kgrec.models.registry.relocation import PLACE_TAG
from kgrec.models.registry.remote import remote_client
from kgrec.models.registry.saving import save_pyfunc
from kgrec.models.registry.versions import BUNDLE_FOLDER, existing_store, read_bundle
from kgrec.models.system.files import share_files

BUNDLE = BUNDLE_FOLDER
MODEL = "model"
"""The folder of a version among its run's artifacts."""
MODEL_ENTRIES = {"MLmodel", "entry.py", "carried", BUNDLE}
CHAMPION, CHALLENGER, PREVIOUS = "champion", "challenger", "previous"
TWIN_TAG = "kgrec.twin"
"""On a refitted version: the number of its evaluated twin."""
PIN_TAG = "kgrec.pinned"
DATA_TAG = "kgrec.data.splits"
SERVED_TAG = "kgrec.served"
"""On a version that has been champion."""
EXPIRES_TAG = "kgrec.expires"
"""On a version that `retention` may delete. Those of release 0.1.0 lack it."""
PATIENCE_SECONDS = 600


class Registry:
    def __init__(self, project: Project, dataset: str, read_only: bool = False) -> None:
        self.project = project
        self.read_only = read_only
        self.name = dataset
        self.uri = _store_uri(project)

    @cached_property
    def client(self) -> MlflowClient:
        """Opening a writer's also closes the runs that a killed process left open."""
        if self.read_only:
            return existing_store(self.uri)
        self.project.home.mkdir(parents=True, exist_ok=True)
        client = open_client(self.uri)
        if experiment := client.get_experiment_by_name(self.name):
            for run in client.search_runs([experiment.experiment_id], "attributes.status = 'RUNNING'"):
                if has_ended(run.data.tags.get(PROCESS_TAG)):
                    client.set_terminated(run.info.run_id, "KILLED")
        # A server that has just answered is worth waiting for: a restart must not cost a fit.
        return client if sqlite_file(self.uri) else remote_client(client, PATIENCE_SECONDS)

    @property
    def exists(self) -> bool:
        """False for a SQLite store that is yet to be created."""
        return (database := sqlite_file(self.uri)) is None or database.exists()

    @property
    def artifacts(self) -> Path:
        """The folder of the runs' files, unless a tracking server keeps them."""
        return self.project.home / "artifacts" / self.name

    @cached_property
    def experiment_id(self) -> str:
        if experiment := self.client.get_experiment_by_name(self.name):
            if experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        location, tags = None, {"mlflow.experimentKind": "custom_model_development"}
        if not self.uri.startswith("http"):  # A tracking server decides for itself where artifacts go.
            location, database = self.artifacts.as_uri(), sqlite_file(self.uri)
            if database and any(map(database.is_relative_to, (self.project.home, self.project.base.resolve()))):
                tags[PLACE_TAG] = Path(relpath(self.artifacts, database.parent)).as_posix()  # They move together.
        return self.client.create_experiment(self.name, location, tags)

    @contextmanager
    def tracked(
        self, name: str, params: Mapping[str, Any], tags: Mapping[str, str], parent: "TrackedRun | None" = None
    ) -> Iterator["TrackedRun"]:
        """An MLflow run that lasts as long as the block, nested in `parent` if there is one."""
        nesting = {"mlflow.parentRunId": parent.run_id} if parent else {}
        all_tags = {**tags, **nesting, PROCESS_TAG: process_name()}
        info = self.client.create_run(self.experiment_id, run_name=name, tags=all_tags).info
        try:
            self.client.log_batch(info.run_id, params=[Param(key, str(value)) for key, value in params.items()])
            yield TrackedRun(self, info.run_id, info.artifact_uri)
        except BaseException:
            with suppress(Exception):  # The first error is the one to report. The next run closes this one.
                remote_client(self.client).set_terminated(info.run_id, "FAILED")
            raise
        self.client.set_terminated(info.run_id)

    def aliases(self) -> dict[str, str]:
        """The version number behind each alias."""
        model = self._registered_model()
        return {alias: str(version) for alias, version in model.aliases.items()} if model else {}

    def version(self, number: str) -> ModelVersion | None:
        with _unless_missing():
            return self.client.get_model_version(self.name, number)
        return None

    def aliased(self, alias: str) -> ModelVersion | None:
        number = self.aliases().get(alias)
        return None if number is None else self.version(number)

    def has(self, registration: Mapping[str, Any]) -> bool:
        """Whether what `TrackedRun.register` returned is still in the registry, with its files."""
        version = self.version(registration["version"])
        if version is None or version.run_id != registration["mlflow run"]:
            return False
        return self.has_run(registration["mlflow run"]) and self.is_whole(version)

    def has_run(self, run_id: str) -> bool:
        with _unless_missing():
            return bool(self.client.get_run(run_id).info.lifecycle_stage == "active")
        return False

    def folder(self, version: ModelVersion) -> ArtifactFolder | None:
        """None for one that is known only by way of a run that is gone."""
        with _unless_missing():
            return ArtifactFolder.of(self.client, version)
        return None

    def is_whole(self, version: ModelVersion) -> bool:
        """Whether its files are there and pass their checksums. From a server, only the champion's are fetched."""
        folder = self.folder(version)
        if folder is None or not set(folder.names()) >= MODEL_ENTRIES:
            return False
        if DESCRIPTION not in (names := set((folder / BUNDLE).names())):
            return False
        if folder.path or self.aliases().get(CHAMPION) == str(version.version):
            with (folder / BUNDLE).opened() as bundle:
                return is_whole_bundle(bundle)
        with (folder / BUNDLE).opened(DESCRIPTION) as description, suppress(*UNREADABLE):
            return names >= bundle_files(description.parent)
        return False

    def bundle(self, version: ModelVersion) -> Bundle:
        return read_bundle(self.client, version)

    def set_alias(self, alias: str, number: str) -> None:
        self.client.set_registered_model_alias(self.name, alias, number)

    def crown(self, number: str) -> None:
        """Make a version champion. The one that it replaces is kept, as `previous`, for a rollback."""
        aliases = self.aliases()
        if aliases.get(CHAMPION, number) != number and (old := self.aliased(CHAMPION)) and self.is_whole(old):
            self.set_alias(PREVIOUS, aliases[CHAMPION])
        self.client.set_model_version_tag(self.name, number, SERVED_TAG, "true")
        self.set_alias(CHAMPION, number)
        if CHALLENGER in aliases and int(aliases[CHALLENGER]) <= int(number):
            self.client.delete_registered_model_alias(self.name, CHALLENGER)

    def is_pinned(self) -> bool:
        model = self._registered_model()
        return model is not None and model.tags.get(PIN_TAG) == "true"

    def set_pinned(self, pinned: bool) -> None:
        self.client.set_registered_model_tag(self.name, PIN_TAG, str(pinned).lower())

    def add_version(self, run: "TrackedRun", tags: Mapping[str, str]) -> str:
        if self._registered_model() is None:
            self.client.create_registered_model(self.name, description=f"kgrec's recommenders for {self.name}.")
        source, all_tags = f"{run.artifacts}/{MODEL}", {**tags, EXPIRES_TAG: "true"}
        summary = f"{tags.get('kgrec.model')}, fitted on {tags.get('kgrec.fitted_on')}."
        version = self.client.create_model_version(self.name, source, run.run_id, all_tags, description=summary)
        return str(version.version)

    def share_files(self, model: Path, tags: Mapping[str, str]) -> None:
        """Store once what a new version has in common with those that have an alias.

        Versions of other rows share only code, so that one damaged file cannot take the champion and its rollback.
        """
        others = []
        for version in filter(None, map(self.version, sorted(set(self.aliases().values())))):
            if (folder := self.folder(version)) and folder.path:
                others.append(folder.path / ("" if version.tags.get(DATA_TAG) == tags.get(DATA_TAG) else "carried"))
        share_files(model, others)

    def _registered_model(self) -> Any:
        with _unless_missing():
            return self.client.get_registered_model(self.name)
        return None


class TrackedRun:
    def __init__(self, registry: Registry, run_id: str, artifacts: str) -> None:
        self.registry = registry
        self.run_id = run_id
        self.artifacts = artifacts
        self.epochs: list[tuple[int, dict[str, float]]] = []

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        logged = [Metric(key, float(value), now, step) for key, value in metrics.items() if math.isfinite(value)]
        self.registry.client.log_batch(self.run_id, logged)

    def log_epoch(self, epoch: int, figures: dict[str, float]) -> None:
        self.epochs.append((epoch, figures))
        self.log_metrics(figures, epoch)

    def register(self, folder: Path, alias: str | None, tags: Mapping[str, str]) -> dict[str, str]:
        """Register the bundle in `folder`. The version exists only once all its files are in place."""
        packaged = folder / MODEL
        save_pyfunc(folder / BUNDLE, packaged, linked=True)
        if stored := (ArtifactFolder(self.artifacts, self.registry.uri) / MODEL).path:
            stored.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(packaged, stored)  # MLflow would copy it.
            self.registry.share_files(stored, tags)
            share_files(folder / BUNDLE, [stored / BUNDLE])
        else:
            self.registry.client.log_artifacts(self.run_id, str(packaged), MODEL)
            shutil.rmtree(packaged)
        number = self.registry.add_version(self, tags)
        if alias:
            self.registry.set_alias(alias, number)
        # In the output, so that a version registered anew counts as a change downstream.
        (folder / "version.txt").write_text(f"{number} {self.run_id}\n")
        return {"version": number, "mlflow run": self.run_id}


def _store_uri(project: Project) -> str:
    """A SQLite file's path is relative to kgrec.toml, like any other, whichever folder a process starts in."""
    named = project.settings.tracking_uri
    if named and not named.startswith("sqlite:"):
        return named
    database = project.resolve(make_url(named).database or "") if named else project.home / "mlflow.db"
    return URL.create("sqlite", database=str(database)).render_as_string()


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
