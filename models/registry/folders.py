"""A version's files, wherever MLflow keeps them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from kgrec.models.registry.client import sqlite_file
from kgrec.models.registry.relocation import moved
from kgrec.models.registry.remote import answered
from kgrec.models.system.scratch import scratch_folder


@dataclass(frozen=True)
class ArtifactFolder:
    uri: str
    tracking_uri: str

    @classmethod
    def of(cls, client: MlflowClient, version: ModelVersion) -> "ArtifactFolder":
        """A copy that MLflow's "Promote model" made has the folder of its original."""
        uri = client.get_model_version_download_uri(version.name, version.version)
        if uri.startswith("runs:/"):
            run_id, _, path = uri.removeprefix("runs:/").partition("/")
            uri = f"{client.get_run(run_id).info.artifact_uri}/{path}"
        database = sqlite_file(client.tracking_uri)
        return cls(moved(uri, database) if database else uri, client.tracking_uri)

    def __truediv__(self, name: str) -> "ArtifactFolder":
        return replace(self, uri=f"{self.uri}/{name}")

    @property
    def path(self) -> Path | None:
        """None unless it is on this machine."""
        if self.uri.startswith("file:"):
            return Path(url2pathname(urlsplit(self.uri).path))
        return Path(self.uri) if Path(self.uri).is_absolute() else None

    def names(self) -> list[str]:
        """Of what lies directly in it. None where it is missing."""
        if self.path:
            return [path.name for path in self.path.glob("*")]
        return [entry.path for entry in answered(self._repository.list_artifacts, self.tracking_uri)]

    @contextmanager
    def opened(self, name: str = "") -> Iterator[Path]:
        """The folder or a file in it: in place if it is local, or else a download that lasts as long as the block."""
        if self.path:
            yield self.path / name
            return
        with scratch_folder() as scratch:
            yield Path(answered(partial(self._repository.download_artifacts, name, str(scratch)), self.tracking_uri))

    def keep(self, file: Path) -> None:
        """Make a change to a file from `opened` last."""
        if not self.path:
            answered(partial(self._repository.log_artifact, str(file)), self.tracking_uri)

    def delete(self) -> None:
        if self.path and self.path.exists():
            shutil.rmtree(self.path)
        elif self.names():
            answered(self._repository.delete_artifacts, self.tracking_uri)

    @property
    def _repository(self) -> ArtifactRepository:
        """MLflow's client reaches files only through a run, and deletes none. `mlflow gc` does it this way."""
        return get_artifact_repository(self.uri, self.tracking_uri)
