"""Putting the static signals on one scale, and the queries behind their linear score."""

from dataclasses import dataclass

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.fusion.signals import ITEM_SIGNALS, LIKENESSES, PAIR_SIGNALS, SPREADS, USER_SIGNALS, SignalValues

SPREAD = slice(0, len(SPREADS))
LIKENESS = slice(len(SPREADS), len(PAIR_SIGNALS))
ITEM = slice(len(PAIR_SIGNALS), -len(USER_SIGNALS))
USER = slice(-len(USER_SIGNALS), None)
LEAST_DEVIATION = 0.02
LEAST_USER_DEVIATION = 0.3
"""Where all users are alike, a newcomer with one liked item must not lie far outside what the network has seen."""


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Measured anew for each fold and fit, so the network and a frozen blend meet one scale as the data grow."""

    units: Array
    """[len(SPREADS)]: a typical value of each. They span decades, so they pass through asinh(x / unit)."""
    means: Array
    deviations: Array

    @classmethod
    def of(cls, inputs: Array) -> "Standardiser":
        """`inputs` is [n, n_signals]."""
        sizes = np.abs(inputs[:, SPREAD].T)
        units = np.array([np.median(size[size > 1e-9]) if (size > 1e-9).any() else 1 for size in sizes], np.float32)
        plain = cls(units, np.zeros(1, np.float32), np.ones(1, np.float32)).apply(inputs).astype(np.float64)
        deviations = np.maximum(plain.std(0), LEAST_DEVIATION, dtype=np.float32)
        deviations[USER] = np.maximum(deviations[USER], LEAST_USER_DEVIATION)
        return cls(units, plain.mean(0).astype(np.float32), deviations)

    def apply(self, inputs: Array) -> Array:
        standard = inputs.copy()
        standard[..., SPREAD] = np.arcsinh(inputs[..., SPREAD] / self.units)
        standard -= self.means
        standard /= self.deviations
        return standard


def linear_queries(values: SignalValues, weights: Array) -> Array:
    """[batch, width]: times `Signals.vectors`, the weighted sum of the likenesses and the item signals."""
    signals = values.signals
    queries = np.zeros((values.history.shape[0], signals.vectors.shape[1]), np.float32)
    queries[:, -len(ITEM_SIGNALS) :] = weights[ITEM]
    for likeness, profile, weight in zip(LIKENESSES.values(), values.profiles, weights[LIKENESS], strict=True):
        queries[:, signals.columns[likeness.target]] += weight * profile
    return queries
