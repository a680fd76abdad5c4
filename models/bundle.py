"""A fitted model with all that serving needs, saved as JSON and plain arrays."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import State, sparse_from_state, sparse_to_state
from kgrec.models.contract import Model
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.dataset import Dataset
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.calibration import Calibrator
from kgrec.models.graph import Graph
from kgrec.models.zoo import new_model

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Bundle:
    model: Model[Any]
    calibrator: Calibrator
    catalogue: Catalogue
    users: Vocabulary
    n_trained_users: int
    """The model has rows for this many of the first users. It meets the others as newcomers."""
    history: csr_array
    """[users, items] `Seen` values."""
    info: dict[str, Any] = field(default_factory=dict)
    """Where it came from: dataset, code version and data fingerprints."""

    @classmethod
    def evaluated(cls, model: Model[Any], calibrator: Calibrator, dataset: Dataset, **info: Any) -> "Bundle":
        """Of a model that was fitted on `dataset.training`."""
        return cls(model, calibrator, dataset.catalogue, dataset.users, dataset.n_warm_users, dataset.history(), info)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        catalogue, graph = self.catalogue, self.catalogue.graph
        description = {
            "format_version": FORMAT_VERSION,
            "model": _save_model(self.model, folder),
            "n_trained_users": self.n_trained_users,
            "n_items": graph.n_items,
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
            "calibrator.scores": self.calibrator.scores,
            "calibrator.log_odds": self.calibrator.log_odds,
            **sparse_to_state("history", self.history),
        }
        np.savez(folder / "data.npz", allow_pickle=False, **arrays)
        (folder / "names.json").write_text(json.dumps(names))
        (folder / "bundle.json").write_text(json.dumps(description, indent=1))

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        description = json.loads((folder / "bundle.json").read_text())
        if description["format_version"] > FORMAT_VERSION:
            raise KgrecError(
                f"{folder} holds a model in format {description['format_version']}, and this kgrec reads up to "
                f"format {FORMAT_VERSION}. Upgrade kgrec."
            )
        names = json.loads((folder / "names.json").read_text())
        arrays = _read_arrays(folder / "data.npz")
        node_ids, relations, n_items = names["node_ids"], names["relations"], description["n_items"]
        graph = Graph(n_items, len(node_ids), len(relations), arrays["triples"], arrays["facts"], arrays["editions"])
        return cls(
            model=_load_model(description["model"], folder, graph),
            calibrator=Calibrator(arrays["calibrator.scores"], arrays["calibrator.log_odds"]),
            catalogue=Catalogue(Vocabulary(node_ids[:n_items]), graph, node_ids, names["node_names"], relations),
            users=Vocabulary(names["users"]),
            n_trained_users=description["n_trained_users"],
            history=sparse_from_state("history", arrays),
            info=description["info"],
        )


def _save_model(model: Model[Any], folder: Path, stem: str = "model") -> dict[str, Any]:
    np.savez(folder / f"{stem}.npz", allow_pickle=False, **model.state())
    return {
        "name": model.name,
        "settings": model.settings.model_dump(mode="json"),
        "choices": model.choices,
        "parts": {key: _save_model(part, folder, f"{stem}.{key}") for key, part in model.parts.items()},
    }


def _load_model(description: dict[str, Any], folder: Path, graph: Graph, stem: str = "model") -> Model[Any]:
    model = new_model(description["name"], description["settings"])
    model.choices = description["choices"]
    for key, part in description["parts"].items():
        model.parts[key] = _load_model(part, folder, graph, f"{stem}.{key}")
    model.restore(_read_arrays(folder / f"{stem}.npz"), graph)
    return model


def _read_arrays(path: Path) -> State:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)
