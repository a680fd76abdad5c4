"""What the stages of one dataset share during a run."""

import json
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from kgrec.assets.ingestion.sources import SourceFile, is_copied, source_files
from kgrec.assets.project import Project
from kgrec.assets.spark import spark_session, stop_spark
from kgrec.assets.stages.loading import DATASET_INPUTS, load_dataset
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.storage.digests import source_digest
from kgrec.assets.storage.store import Store
from kgrec.assets.tracking.registry import Registry
from kgrec.models.data.dataset import Dataset


class Workspace:
    """Spark, MLflow and the data in memory each start when a stage first asks for them."""

    def __init__(self, project: Project, name: str) -> None:
        self.project = project
        self.name = name
        self.settings = project.dataset(name)
        self.store = Store(project.tables(name))
        self._loaded: dict[tuple[Path, ...], Dataset] = {}
        self._files: dict[int, list[SourceFile]] = {}

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.project, self.name)

    def model_settings(self, name: str) -> dict[str, Any]:
        """Those that kgrec.toml and tuning give a model."""
        return self.project.model(self.name, name).settings.model_dump(exclude_unset=True)

    def scratch(self, purpose: str) -> Path:
        """A folder that outlives a failed run, for checkpoints and finished trials."""
        folder = self.project.home / purpose / self.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def sources(self) -> list[Any]:
        return self.settings.sources

    def files(self, source: Any) -> list[SourceFile]:
        if not is_copied(source) or id(source) not in self._files:  # A run keeps to one copy of a query or a store.
            self._files[id(source)] = source_files(source, self.project.base, self.project.home / "downloads")
        return self._files[id(source)]

    def file_digests(self, source: Any) -> list[Any]:
        notes = self.project.home / "digests"
        return [[file.name, file.part, file.member, source_digest(file.path, notes)] for file in self.files(source)]

    def data_tags(self, inputs: Inputs) -> dict[str, str]:
        """MLflow tags with the fingerprint of the ratings and of each input, and the rules of the split."""
        outputs = {name: self.store.current(name) for name in ("ratings", *inputs)}
        rules = [self.settings.split.model_dump(mode="json"), self.settings.ratings.threshold]
        digests = {f"kgrec.data.{name}": output.digest for name, output in outputs.items() if output}
        return {"kgrec.version": version("kgrec"), "kgrec.split": json.dumps(rules), **digests}

    def spark(self) -> SparkSession:
        input_bytes = sum(file.path.stat().st_size for source in self.sources() for file in self.files(source))
        return spark_session(self.project.settings.spark, input_bytes)

    def stored_inputs(self) -> Inputs:
        """The current `DATASET_INPUTS`, for work outside a stage."""
        return {name: self.store.require(name).folder for name in DATASET_INPUTS}

    def stored_dataset(self) -> Dataset:
        return self.dataset(self.stored_inputs())

    def dataset(self, inputs: Inputs) -> Dataset:
        """For a stage that needs `DATASET_INPUTS`."""
        key = tuple(inputs[name] for name in DATASET_INPUTS)
        if key not in self._loaded:
            stop_spark(blocking=False)  # Its stages are all upstream, and training needs the memory.
            most = None if self.settings.test_users == "all" else self.settings.test_users
            self._loaded = {key: load_dataset(inputs, self.settings.keep_unlinked, most)}
        return self._loaded[key]
