"""A fitted model with all that serving needs, saved as JSON and plain arrays."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow.parquet as pq

from kgrec.models.arrays import Array, State, entry_rows, sparse_from_state
from kgrec.models.contract import Model
from kgrec.models.data import Interactions, LogTraits, TrainingData
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.dataset import Dataset
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.calibration import Calibrator
from kgrec.models.graph import Graph
from kgrec.models.lists.cold_start import Ranker, readable_items
from kgrec.models.system.files import remembered
from kgrec.models.zoo import model_path, new_model

FORMAT_VERSION = 2
ATTRIBUTES = "attributes.parquet"
DESCRIPTION, NAMES, DATA, FIT = "bundle.json", "names.json", "data.npz", "fit.npz"
"""`NAMES` and `DATA` are alike for all models of the same rows, so that their versions can share them on disk."""
FORMAT_1_LOW_RATING = 3
UNREADABLE = (FileNotFoundError, EOFError, KeyError, ValueError, BadZipFile)
"""What reading a damaged bundle raises."""


@dataclass(frozen=True, eq=False)
class Bundle:
    model: Model[Any]
    calibrator: Calibrator
    catalogue: Catalogue
    users: Vocabulary
    """An erased user leaves None and an empty history, so that the others keep their rows in the model."""
    n_trained_users: int
    """The model has rows for this many of the first users. It meets the others as newcomers."""
    history: Interactions
    """All that each user has done, held-out rows and dislikes included."""
    traits: LogTraits
    trend: Array
    """[n_items]: the scores for someone of whom nothing is known, from all rows."""
    readable: Array
    """[n_items] flags: the items that tell the model something in a history."""
    end: int
    """The moment just after the newest like, strays aside."""
    info: dict[str, Any] = field(default_factory=dict)
    """Where it came from: dataset, code version and data fingerprints."""

    @classmethod
    def evaluated(
        cls,
        model: Model[Any],
        calibrator: Calibrator,
        dataset: Dataset,
        fitted_on: TrainingData | None = None,
        **info: Any,
    ) -> "Bundle":
        """Of a model that was fitted on `dataset.training`, unless `fitted_on` says otherwise."""
        data, readable = fitted_on or dataset.training, Ranker.of(model, fitted_on or dataset.training).readable
        trend, end = dataset.latest
        known = dataset.catalogue, dataset.users, data.n_users, dataset.history(), dataset.traits
        return cls(model, calibrator, *known, trend, readable, end, info)

    @property
    def user_ids(self) -> list[str]:
        """Those of all users who have not been erased."""
        return [user for user in self.users.ids if user is not None]

    @property
    def ranker(self) -> Ranker:
        return Ranker(self.model, self.trend, self.readable)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        catalogue, graph = self.catalogue, self.catalogue.graph
        description = {
            "format_version": FORMAT_VERSION,
            "model": save_model(self.model, folder),
            "n_trained_users": self.n_trained_users,
            "n_items": graph.n_items,
            "traits": asdict(self.traits),
            "end": self.end,
            "has_attributes": catalogue.attributes is not None,
            "info": self.info,
        }
        names = {
            "users": self.users.ids,
            "node_ids": catalogue.node_ids,
            "node_names": catalogue.node_names,
            "relations": catalogue.relations,
        }
        arrays = {
            "triples": graph.triples,
            "facts": graph.facts,
            "editions": graph.editions,
            "trend": self.trend,
            **self.history.state("history"),
        }
        fitted = {
            "calibrator.scores": self.calibrator.scores,
            "calibrator.log_odds": self.calibrator.log_odds,
            "readable": self.readable,
        }
        np.savez(folder / DATA, allow_pickle=False, **arrays)
        np.savez(folder / FIT, allow_pickle=False, **fitted)
        if catalogue.attributes is not None:
            with (folder / ATTRIBUTES).open("wb") as file:
                pq.write_table(catalogue.attributes, file)
        (folder / NAMES).write_text(json.dumps(names))
        (folder / DESCRIPTION).write_text(json.dumps(description, indent=1))

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        description = read_description(folder)
        names = json.loads((folder / NAMES).read_text())
        arrays = read_arrays(folder / DATA)
        node_ids, relations, n_items = names["node_ids"], names["relations"], description["n_items"]
        graph = Graph(n_items, len(node_ids), len(relations), arrays["triples"], arrays["facts"], arrays["editions"])
        model = load_model(description["model"], folder, graph)
        is_format_1 = description["format_version"] == 1
        arrays |= _from_format_1(arrays, model, graph) if is_format_1 else read_arrays(folder / FIT)
        attributes = pq.ParquetFile(folder / ATTRIBUTES).read() if description.get("has_attributes") else None
        items = Vocabulary(node_ids[:n_items])
        return cls(
            model=model,
            calibrator=Calibrator(arrays["calibrator.scores"], arrays["calibrator.log_odds"]),
            catalogue=Catalogue(items, graph, node_ids, names["node_names"], relations, attributes),
            users=Vocabulary(names["users"]),
            n_trained_users=description["n_trained_users"],
            history=Interactions.from_state("history", arrays),
            traits=LogTraits(**description.get("traits", {})),
            trend=arrays["trend"],
            readable=arrays["readable"],
            end=description.get("end", 0),
            info=description["info"],
        )


def read_description(folder: Path) -> dict[str, Any]:
    description: dict[str, Any] = json.loads((folder / DESCRIPTION).read_text())
    if description["format_version"] > FORMAT_VERSION:
        raise KgrecError(
            f"{folder} holds a model in format {description['format_version']}, and this kgrec reads up to "
            f"format {FORMAT_VERSION}. Upgrade kgrec."
        )
    return description


def model_files(description: dict[str, Any], stem: str = "model") -> dict[str, str]:
    """The file of a model and of each sub-model, and that model's name."""
    files = {f"{stem}.npz": description["name"]}
    for key, submodel in description["parts"].items():
        files |= model_files(submodel, f"{stem}.{key}")
    return files


def bundle_files(folder: Path) -> set[str]:
    """The names of all that a bundle needs, by its description alone."""
    description = read_description(folder)
    names = {DESCRIPTION, NAMES, DATA, *model_files(description["model"])}
    names |= {FIT} if description["format_version"] > 1 else set()
    return names | ({ATTRIBUTES} if description.get("has_attributes") else set())


def is_whole_bundle(folder: Path) -> bool:
    """Whether every file is there and passes its checksums. It builds no model, so it needs none of a user's code."""
    try:
        return all(_is_sound(folder / name) for name in bundle_files(folder))
    except UNREADABLE:
        return False


@remembered
def _is_sound(file: Path) -> bool:
    if file.suffix == ".npz":
        with ZipFile(file) as archive:
            return archive.testzip() is None
    if file.name == ATTRIBUTES:
        pq.ParquetFile(file).read()
    else:
        json.loads(file.read_text())
    return True


def save_model(model: Model[Any], folder: Path, stem: str = "model") -> dict[str, Any]:
    """Write the arrays of a model and its sub-models, and return the JSON values that `load_model` needs as well."""
    np.savez(folder / f"{stem}.npz", allow_pickle=False, **model.state())
    return {
        "name": model.name,
        "path": model_path(type(model)),
        "settings": model.settings.model_dump(mode="json"),
        "choices": model.choices,
        "parts": {key: save_model(each, folder, f"{stem}.{key}") for key, each in model.submodels.items()},
    }


def load_model(description: dict[str, Any], folder: Path, graph: Graph, stem: str = "model") -> Model[Any]:
    model = new_model(description.get("path", description["name"]), description["settings"])
    model.choices = description["choices"]
    for key, submodel in description["parts"].items():
        model.submodels[key] = load_model(submodel, folder, graph, f"{stem}.{key}")
    model.restore(read_arrays(folder / f"{stem}.npz"), graph)
    return model


def _from_format_1(arrays: State, model: Model[Any], graph: Graph) -> State:
    """Format 1 held each history as a row of a matrix, with no times, and no trend."""
    matrix = sparse_from_state("history", arrays)
    weights = np.where(matrix.data == FORMAT_1_LOW_RATING, -1, 1)
    history = Interactions.of(entry_rows(matrix), matrix.shape[0], matrix.indices, weights=weights)
    counts = np.bincount(matrix.indices[weights > 0], minlength=graph.n_items)
    trend, readable = np.log1p(counts).astype(np.float32), readable_items(model, counts, graph)
    return {**history.state("history"), "trend": trend, "readable": readable}


def read_arrays(path: Path) -> State:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)
