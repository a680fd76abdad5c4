"""From DataFrames to a recommender in one call, through the assets that `kgrec run` uses."""

import atexit
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tomlkit

from kgrec.assets.ingestion.cells import cell
from kgrec.assets.project import load_project
from kgrec.assets.storage.store import Store
from kgrec.assets.tables import read_table
from kgrec.assets.tracking.registry import CHAMPION, Registry
from kgrec.assets.training.leaderboard import leaderboard
from kgrec.models.errors import KgrecError, unknown_name
from kgrec.models.recommender import Recommender
from kgrec.models.system.files import replacing, write_atomically
from kgrec.pipelines.config import DEFAULT_CONFIG
from kgrec.pipelines.running import run_dataset

Table: TypeAlias = pd.DataFrame | pa.Table | str | Path
_MARK = "# Written by kgrec.pipelines.notebook.train, which replaces it on each call.\n"


class Trained(NamedTuple):
    recommender: Recommender
    """The champion."""
    metrics: pd.DataFrame
    """Each model's test metrics, as `kgrec run` prints them."""


def train(
    ratings: Table,
    items: Table | None = None,
    graph: Table | None = None,
    links: Table | None = None,
    *,
    name: str = "notebook",
    folder: str | Path | None = None,
    reading: Mapping[str, Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Trained:
    """Compare the models on these tables. Each is a DataFrame of pandas or Polars, an Arrow table or a path.

    `settings` are a dataset's keys in kgrec.toml, and `reading` holds each source's: `{"ratings": {"threshold": 4}}`.
    A `folder` keeps the project, for the other commands and for later calls. By default it goes when Python ends.
    """
    tables = {"ratings": ratings, "items": items, "graph": graph, "links": links}
    given, reading = {key: table for key, table in tables.items() if table is not None}, reading or {}
    for key in reading.keys() - given.keys():
        raise KgrecError(f"`reading` has an {unknown_name('source', key, given)}")
    if folder is None:
        atexit.register(shutil.rmtree, folder := mkdtemp(prefix="kgrec-"), ignore_errors=True)
    config = Path(folder).absolute() / DEFAULT_CONFIG.name
    if config.exists() and not config.read_text(encoding="utf-8").startswith(_MARK):
        raise KgrecError(f"{config} was not written by this call, and will not be overwritten. Name another `folder`.")

    for key, table in given.items():
        settings[key] = {**reading.get(key, {}), "path": _stored(table, config.parent, f"frames/{key}.parquet")}
    stated = {key: value for key, value in settings.items() if value is not None}
    write_atomically(config, _MARK + tomlkit.dumps({"datasets": {name: stated}}))
    project = load_project(config)
    run_dataset(project, name).raise_for_failure()

    dataset, store = project.dataset(name), Store(project.tables(name))
    metrics = pa.concat_tables(read_table(store.require(model).folder, "metrics") for model in dataset.models)
    champion = Recommender.load(f"models:/{name}@{CHAMPION}", Registry(project, name).uri)
    return Trained(champion, leaderboard(metrics, "test", dataset.objective).to_pandas().set_index("model"))


def _stored(table: Table, base: Path, name: str) -> str:
    """The path for the settings."""
    if isinstance(table, str | Path):
        return str(table) if "://" in str(table) else str(Path(table).expanduser().absolute())
    if isinstance(table, pd.DataFrame):
        frame = table.reset_index([level for level in table.index.names if level and level not in table.columns])
        table = pa.table([_column(column) for _, column in frame.items()], list(map(str, frame.columns)))
    with replacing(base / name) as draft:
        pq.write_table(pa.table(table), draft)
    return name


def _column(values: pd.Series) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Such as ids that are numbers in some rows and text in others.
        return pa.array(map(cell, values.astype(object).where(values.notna(), None)), pa.string())
