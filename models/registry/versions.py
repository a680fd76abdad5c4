"""From a `models:/` URI to the bundle that it names."""

import re

import mlflow
from mlflow import MlflowClient, MlflowException
from mlflow.entities.model_registry import ModelVersion

from kgrec.models.bundle import UNREADABLE, Bundle
from kgrec.models.errors import KgrecError, unknown_name
from kgrec.models.registry.client import open_reader, sqlite_file
from kgrec.models.registry.folders import ArtifactFolder

BUNDLE_FOLDER = "bundle"
REVISION_TAG = "kgrec.revision"
"""On a version: it changes whenever the version's files are rewritten, as they are to erase a user."""
MODEL_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[^/@]+)|/(?P<version>\d+))")


def load_bundle(uri: str, tracking_uri: str | None = None) -> Bundle:
    """Open `models:/NAME@ALIAS` or `models:/NAME/VERSION` with the installed code, never the carried copy."""
    client = existing_store(tracking_uri)
    return read_bundle(client, find_version(client, uri))


def existing_store(tracking_uri: str | None) -> MlflowClient:
    """A client for readers, who never write, and must not create a store by mistyping its path."""
    tracking_uri = tracking_uri or mlflow.get_tracking_uri()
    require_store(tracking_uri)
    return open_reader(tracking_uri)


def require_store(tracking_uri: str) -> None:
    """An empty file is no store: SQLite leaves one when it connects to a file that has just gone."""
    database = sqlite_file(tracking_uri)
    if database and not (database.exists() and database.stat().st_size):
        raise KgrecError(
            f"There is no MLflow store at {database}. Train with `kgrec run`, or give the tracking URI of "
            "your store, such as sqlite:///.kgrec/mlflow.db."
        )


def find_version(client: MlflowClient, uri: str) -> ModelVersion:
    parts = MODEL_URI.fullmatch(uri)
    if not parts:
        raise KgrecError(f"'{uri}' names no version. Write models:/NAME@ALIAS or models:/NAME/VERSION.")
    name, alias, version = parts.groups()
    try:
        if alias:
            return client.get_model_version_by_alias(name, alias)
        return client.get_model_version(name, version)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise KgrecError(f"The MLflow registry did not answer for {uri}: {error.message}") from error
        raise KgrecError(f"{uri} is not registered: {_what_is_missing(client, name, alias)}") from error


def read_bundle(client: MlflowClient, version: ModelVersion) -> Bundle:
    """Local artifacts are read in place. From a server, only the bundle is downloaded."""
    try:
        with (ArtifactFolder.of(client, version) / BUNDLE_FOLDER).opened() as folder:
            return Bundle.load(folder)
    except (*UNREADABLE, OSError, MlflowException) as error:
        raise KgrecError(
            f"The files of version {version.version} of '{version.name}' cannot be read: {error}. "
            "Restore them, or train again with `kgrec run`."
        ) from error


def _what_is_missing(client: MlflowClient, name: str, alias: str | None) -> str:
    names = [model.name for model in client.search_registered_models()]
    if not names:
        return "the registry is empty. Train with `kgrec run`."
    if name not in names:
        return unknown_name("dataset", name, names)
    aliases = client.get_registered_model(name).aliases
    if alias:
        return unknown_name("alias", alias, aliases)
    return f"it may have been pruned. Use an alias: {', '.join(sorted(aliases))}."
