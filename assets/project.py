"""A kgrec.toml as read from disk, with the places in its home folder."""

import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kgrec.assets.settings import DatasetSettings, Settings
from kgrec.models.contract import Model
from kgrec.models.errors import KgrecError, unknown_name
from kgrec.models.zoo import is_path, new_model


@dataclass(frozen=True)
class Project:
    config: Path
    settings: Settings
    overrides: Sequence[str] = ()
    """Those that `settings` already has, for messages."""

    @property
    def base(self) -> Path:
        """The folder that paths in the settings are relative to."""
        return self.config.parent

    @property
    def home(self) -> Path:
        return self.resolve(self.settings.home)

    def resolve(self, path: str) -> Path:
        return (self.base / Path(path).expanduser()).resolve()

    def tables(self, dataset: str) -> Path:
        self.dataset(dataset)
        return self.home / "tables" / dataset

    def dataset(self, name: str) -> DatasetSettings:
        if name not in self.settings.datasets:
            raise KgrecError(f"{self.config.name}: {unknown_name('dataset', name, self.settings.datasets)}")
        return self.settings.datasets[name]

    def model(self, dataset: str, name: str) -> Model[Any]:
        """An unfitted model. Its own settings in kgrec.toml win over tuned ones."""
        params = read_tuned(tuned_path(self.config), dataset, name)
        with _naming_keys(self.config, self.overrides, "datasets", dataset, "params", name):
            return new_model(name, {**params, **self.dataset(dataset).params.get(name, {})})


def tuned_path(config: Path) -> Path:
    """Where `kgrec tune` keeps its results: tables named `[datasets.<dataset>.params.<model>]`."""
    return config.with_suffix(".tuned.toml")


def read_tuned(path: Path, dataset: str, model: str) -> dict[str, Any]:
    tuned = read_toml(path) if path.exists() else {}
    return tuned.get("datasets", {}).get(dataset, {}).get("params", {}).get(model, {})


def load_project(config: Path, overrides: Sequence[str] = (), only: str | None = None) -> Project:
    """`overrides` are KEY=VALUE texts. With `only`, a key within a dataset changes that dataset alone."""
    config = config.absolute()
    if not config.is_file():
        raise KgrecError(f"There is no {config}. Write one with `kgrec init`, or name another with --config.")
    values = read_toml(config)
    for override in overrides:
        _apply_override(values, override, only)
    if str(config.parent) not in sys.path and _has_own_models(values):
        sys.path.append(str(config.parent))  # Last, so that a folder of the user's hides no library.
    with _naming_keys(config, overrides):
        return Project(config, Settings.model_validate(values), tuple(overrides))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise KgrecError(f"{path.name} is not valid TOML in UTF-8: {error}") from None


def parse_value(text: str) -> Any:
    """A value as TOML writes it. A plain word needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _has_own_models(values: dict[str, Any]) -> bool:
    datasets = values.get("datasets")
    tables = [table for table in datasets.values() if isinstance(table, dict)] if isinstance(datasets, dict) else []
    return any(is_path(str(table.get("models", ""))) for table in tables)


def _apply_override(values: dict[str, Any], override: str, only: str | None) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise KgrecError(f"The override '{override}' is not KEY=VALUE, as in params.prkg-di.dim=32.")
    *sections, last = path = key.split(".")
    datasets = values.get("datasets", {})
    in_datasets = [table for name, table in datasets.items() if only in (None, name)]
    for table in [values] if path[0] in Settings.model_fields else in_datasets:
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise KgrecError(f"The override '{override}' goes inside '{section}', which is not a table.")
        table[last] = parse_value(text)


@contextmanager
def _naming_keys(config: Path, overrides: Sequence[str], *section: str) -> Iterator[None]:
    """Turn pydantic's report into one message that names each key, and the file or override that set it."""
    try:
        yield
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            path = [*section, *map(str, problem["loc"])]
            message = {
                "missing": "this key is required.",
                "model_type": 'this must be a table, such as { path = "..." }.',
                "value_error": problem["msg"].removeprefix("Value error, "),
            }.get(problem["type"], f"{problem['msg']}, not {problem['input']!r}.")
            causes = [f"The override '{each}'" for each in overrides if _causes(each, path, message)]
            problems.append(": ".join(filter(None, ([config.name, *causes][-1], ".".join(path), message))))
        raise KgrecError("\n".join(problems)) from None


def _causes(override: str, path: list[str], message: str) -> bool:
    """An unknown key is reported on the table that holds it, so there the message must name the override's next key."""
    keys = override.partition("=")[0].strip().split(".")
    if keys[0] not in Settings.model_fields:
        keys = ["datasets", *path[1:2], *keys]
    shared = min(len(keys), len(path))
    return keys[:shared] == path[:shared] and (len(keys) == shared or f" '{keys[shared]}'." in message)
