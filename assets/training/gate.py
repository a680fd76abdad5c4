"""A model's objective on the gate and validation rows, user by user, for paired comparisons between recipes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from kgrec.models.evaluation.estimates import Estimate, estimate
from kgrec.models.evaluation.protocol import Evaluation

FILE = "gate.npz"
PARTS = ("gate", "valid")


def write_gate(out: Path, results: Mapping[str, Evaluation], objective: str, n_users: int) -> None:
    """Users go by their numbers, so the file names nobody."""
    found = {part: estimate(objective, results[part], n_users) for part in PARTS}
    arrays = {f"{part}.{key}": value for part in PARTS for key, value in vars(found[part]).items()}
    np.savez_compressed(out / FILE, allow_pickle=False, **arrays)


def read_gate(folder: Path) -> dict[str, Estimate]:
    """By part."""
    with np.load(folder / FILE) as arrays:
        return {
            part: Estimate(float(arrays[f"{part}.value"]), arrays[f"{part}.influence"], int(arrays[f"{part}.n"]))
            for part in PARTS
        }
