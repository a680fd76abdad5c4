"""Putting the features on one scale."""

from dataclasses import dataclass, replace

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.fusion.timed.features import FEATURES, N_DENSE

LEAST_DEVIATION = 0.05


@dataclass(frozen=True, eq=False)
class Scaler:
    """Standardises features, and holds those of the user within the range that the network has seen."""

    means: Array
    deviations: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, inputs: Array) -> "Scaler":
        """`inputs` is [lists, places, len(FEATURES)]."""
        rows = inputs[:: len(inputs) // 2000 + 1].reshape(-1, len(FEATURES)).astype(np.float64)
        is_dense = np.arange(len(FEATURES)) < N_DENSE
        lows, highs = np.where(is_dense, -np.inf, rows.min(0)), np.where(is_dense, np.inf, rows.max(0))
        return cls(*np.array([rows.mean(0), np.maximum(rows.std(0), LEAST_DEVIATION), lows, highs], np.float32))

    def widened(self, other: "Scaler") -> "Scaler":
        """On the same scale, over the ranges of both."""
        return replace(self, lows=np.minimum(self.lows, other.lows), highs=np.maximum(self.highs, other.highs))

    def apply(self, inputs: Array) -> Array:
        standard = np.clip(inputs, self.lows, self.highs)
        standard -= self.means
        standard /= self.deviations
        return standard
