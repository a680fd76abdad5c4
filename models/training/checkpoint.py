"""The state of a fit between two epochs, as one file of plain arrays."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.system.files import replacing

Tensors = dict[str, Tensor]


@dataclass
class Progress:
    figures: list[dict[str, float]] = field(default_factory=list)
    """Of each finished epoch."""
    best_epoch: int = 0
    best: Tensors = field(default_factory=dict)
    """The weights after `best_epoch`."""
    weights: Tensors = field(default_factory=dict)
    optimiser: Tensors = field(default_factory=dict)


GROUPS = ("best", "weights", "optimiser")


def fit_fingerprint(description: str, data: TrainingData, run: Run) -> str:
    """Differs between two fits that must not resume from each other."""
    digest = hashlib.sha256(repr((description, run.seed, run.objective, run.choices, data.graph.n_nodes)).encode())
    arrays = [*data.events.state("events").values(), data.graph.triples, data.graph.editions]
    arrays += [] if data.valid is None else [data.valid.targets.indptr, data.valid.targets.indices]
    for pairs in (data.negatives, data.valid.pairs if data.valid else None):
        arrays += [] if pairs is None else [pairs.users, pairs.items, pairs.labels]
    arrays += [] if run.embeddings is None else [run.embeddings.nodes]
    arrays += run.twin.state().values() if run.twin and run.twin.can_be_continued() else []
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def save_checkpoint(path: Path, fingerprint: str, progress: Progress) -> None:
    header = {"fingerprint": fingerprint, "figures": progress.figures, "best_epoch": progress.best_epoch}
    arrays = {
        f"{group}/{name}": tensor.numpy(force=True)
        for group in GROUPS
        for name, tensor in getattr(progress, group).items()
    }
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header), **arrays)


def load_checkpoint(path: Path, fingerprint: str) -> Progress:
    """A fresh start where the checkpoint is missing or damaged, or belongs to another fit."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            if header["fingerprint"] != fingerprint:
                return Progress()
            progress = Progress(header["figures"], header["best_epoch"])
            for key in set(archive) - {"header"}:
                group, name = key.split("/", 1)
                getattr(progress, group)[name] = torch.from_numpy(archive[key])
            return progress
    except (BadZipFile, EOFError, FileNotFoundError, KeyError, ValueError):
        return Progress()
