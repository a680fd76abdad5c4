"""Homes with registered versions, made without Spark or training, and a search of every byte in one."""

import zipfile
from dataclasses import replace
from functools import cache

import pyarrow.parquet as pq

from kgrec.assets.project import load_project
from kgrec.assets.tracking.registry import BUNDLE, DATA_TAG, Registry
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.registry import open_client
from kgrec.models.system.scratch import scratch_folder
from tests.support.served import served_bundle

PERSON = "zq.7741@example.org"


def empty_registry(folder, *overrides):
    (folder / "kgrec.toml").write_text('[datasets.films]\nratings = { path = "ratings.csv" }\n')
    if not (home := folder / ".kgrec").exists():
        home.mkdir()
        (home / "mlflow.db").write_bytes(empty_store())
    return Registry(load_project(folder / "kgrec.toml", overrides), "films")


@cache
def empty_store():
    """Its bytes, since MLflow takes seconds to create one."""
    with scratch_folder() as folder:
        open_client(f"sqlite:///{folder}/mlflow.db")
        return (folder / "mlflow.db").read_bytes()


def register(registry, model="popularity", data="day 1", **tags):
    """A version whose second user is `PERSON`. Returns its number."""
    bundle, tags = served_bundle(model), {"kgrec.model": model, DATA_TAG: data, **tags}
    users = Vocabulary([bundle.users.ids[0], PERSON, *bundle.users.ids[2:]])
    with scratch_folder() as folder, registry.tracked(model, {}, tags) as run:
        replace(bundle, users=users).save(folder / BUNDLE)
        return run.register(folder, model, tags)["version"]


def holding(folder, text):
    """The files with `text` in their name, their bytes or their decoded content."""
    return [path for path in folder.rglob("*") if text in path.name or (path.is_file() and _holds(path, text))]


def _holds(path, text):
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        content += str(pq.ParquetFile(path).read().to_pydict()).encode()
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            content += b"".join(map(archive.read, archive.namelist()))
    return any(text.encode(encoding) in content for encoding in ("utf-8", "utf-32-le"))
