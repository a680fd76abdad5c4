"""The settings in kgrec.toml. Each stage keeps its own class, and these put them together."""

import re
import shlex
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator, model_validator

from kgrec.assets.ingestion.settings import GraphSource, ItemsSource, LinksSource, RatingsSource
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.assets.settings.retention import RetentionSettings
from kgrec.assets.spark_settings import SparkSettings
from kgrec.assets.splitting.settings import Repeats, SplitSettings
from kgrec.models.errors import KgrecError, unknown_name
from kgrec.models.evaluation.metrics import CUTOFFS, RANKING_METRICS
from kgrec.models.serving.settings import RuleSettings
from kgrec.models.settings import StrictSettings
from kgrec.models.zoo import model_name

OBJECTIVES = ["auc", *(f"{name}_at_{k}" for name in RANKING_METRICS for k in CUTOFFS)]


class DatasetSettings(StrictSettings):
    ratings: RatingsSource
    """Who rated what."""
    items: ItemsSource | None = None
    """The catalogue: titles, years and attributes."""
    graph: GraphSource | None = None
    """A knowledge graph dump or a table of triples."""
    links: LinksSource | None = None
    """A table of item and entity, which wins over title matching."""
    linking: LinkingSettings = Field(default_factory=LinkingSettings)
    """How items find their entities."""
    keep_unlinked: bool = True
    """Whether items with no entity stay in the catalogue. The papers drop them."""
    split: SplitSettings = Field(default_factory=SplitSettings)
    """How rows are divided into training, validation and test."""
    repeats: Repeats = "auto"
    """Whether a list may hold what its user already had. "auto" allows it where people come back for things."""
    models: list[str] = Field(
        ["popularity", "trending", "buy-again", "ease", "transe-cf", "prkg-di", "fusion"], min_length=1
    )
    """The models to train and compare: by name, or your own by a path such as "mypackage.models:CoLikes"."""
    params: dict[str, dict[str, Any]] = {}
    """Each model's own settings, by its name."""
    objective: str = "ndcg_at_20"
    """Decides stopping, tuning and the champion: "auc", or a ranking metric such as "recall_at_10"."""
    test_users: PositiveInt | Literal["all"] = 200_000
    """Where the test has more users than this, its figures come from a seeded sample of them."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds training. The split has a seed of its own."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where torch trains: "auto" takes CUDA where there is one."""
    refit: bool = True
    """Whether the winner is refitted on all rows before it serves."""
    promotion: PromotionSettings = Field(default_factory=PromotionSettings)
    """When new data may train, and when a challenger replaces the champion."""
    rules: RuleSettings = Field(default_factory=RuleSettings)
    """Standing rules, which every served list keeps to."""
    retention: RetentionSettings = Field(default_factory=RetentionSettings)
    """How many old versions stay."""
    schedule: str | None = None
    """A cron expression for retraining, followed while `kgrec ui` runs."""
    timezone: str = "UTC"
    """The schedule's time zone, such as "Europe/Paris"."""
    watch: bool = False
    """Whether to retrain when a source file changes, while `kgrec ui` runs."""
    settle_seconds: NonNegativeFloat = 60
    """How long the source files must stay unchanged before `watch` retrains."""
    published: Literal["lastfm", "book-crossing", "ml-20m"] | None = None
    """The benchmark whose published figures the report sets beside ours."""
    seeds: PositiveInt = 1
    """Seeds per trial in a study. A whole number given as `repeats` sets it too."""
    studies: list[str] = []
    """Studies to show as assets in the Dagster UI. `kgrec study` runs any study without this."""

    @property
    def sources(self) -> list[Any]:
        return [source for source in (self.ratings, self.items, self.graph, self.links) if source]

    @model_validator(mode="before")
    @classmethod
    def _counted_repeats(cls, values: Any) -> Any:
        if isinstance(values, dict) and type(values.get("repeats")) is int:
            return {**values, "seeds": values["repeats"], "repeats": "auto"}
        return values

    @field_validator("models", "params")
    @classmethod
    def _known_models(cls, given: Any) -> Any:
        """From here on, a model that was given by its path goes by its name."""
        try:
            names = [model_name(each) for each in given]
        except KgrecError as error:
            raise ValueError(str(error)) from None
        if isinstance(given, dict):
            return dict(zip(names, given.values(), strict=True))
        if len(set(names)) < len(set(given)):
            raise ValueError("two of these models have one name. Give each class a `name` of its own.")
        return list(dict.fromkeys(names))

    @field_validator("objective")
    @classmethod
    def _known_objective(cls, objective: str) -> str:
        if objective not in OBJECTIVES:
            raise ValueError(unknown_name("objective", objective, OBJECTIVES))
        return objective

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"unknown time zone '{timezone}'. Use a name such as 'Europe/Paris'.") from None
        return timezone


class Settings(StrictSettings):
    home: str = ".kgrec"
    """The folder for tables, the Dagster instance and the MLflow store."""
    datasets: dict[str, DatasetSettings] = Field(min_length=1)
    """Each dataset, by the name that its assets and its registered model take."""
    spark: SparkSettings = Field(default_factory=SparkSettings)
    """Local mode, or a cluster."""
    tracking_uri: str | None = None
    """An MLflow tracking server, in place of the SQLite store in the home folder."""
    dagster_home: str | None = None
    """A folder with a dagster.yaml of your own, in place of the instance in the home folder."""
    on_failure: list[str] = []
    """A command to run when data is refused, or a scheduled or watched run fails. No shell reads it."""

    @field_validator("tracking_uri")
    @classmethod
    def _known_store(cls, uri: str | None) -> str | None:
        if uri is not None and not re.match(r"https?://.|sqlite:///.|(postgresql|mysql|mssql)(\+\w+)?://.", uri):
            raise ValueError("give a server, as in http://127.0.0.1:5000, or a database, as in sqlite:///mlflow.db.")
        return uri

    @field_validator("on_failure", mode="before")
    @classmethod
    def _split_command(cls, command: Any) -> Any:
        return shlex.split(command) if isinstance(command, str) else command

    @model_validator(mode="after")
    def _usable_dataset_names(self) -> Self:
        for name in self.datasets:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
                raise ValueError(f"the dataset name '{name}' may hold only letters, digits, '-' and '_'.")
        if len({name.replace("-", "_").lower() for name in self.datasets}) < len(self.datasets):
            raise ValueError("dataset names must differ by more than case, '-' and '_'.")
        return self
