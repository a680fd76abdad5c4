"""Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky, ICDM 2008).

`implicit` fits the same factors, but took twice as long on small data, and scoring would still need `fold_in`.
"""

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.numerics.products import row_blocks
from kgrec.models.numerics.threads import in_threads

UNSEEN_WEIGHT = 0.3
"""The weight of every entry's squared error. A positive has 1 more."""
PENALTY = 6.0
ROUNDS = 4
GRADIENT_STEPS = 4
ENTRIES_PER_BLOCK = 8192
"""Their factors stay in the cache."""
MOST_POSITIVES = 1_000_000
"""More than this are thinned by sampling users, as the factors have few dimensions to settle."""


def item_factors(positives: csr_array, start: Array, random: np.random.Generator) -> Array:
    """[n_items, dim] from a first guess of that shape, in the basis that `fold_in` expects."""
    sample = positives[np.flatnonzero(random.random(positives.shape[0]) * positives.nnz < MOST_POSITIVES)]
    by_item, items = sample.T.tocsr(), start
    for _ in range(ROUNDS):
        items = _solve(by_item, _solve(sample, items))
    return items @ _whitening(items)


def fold_in(history: csr_array, factors: Array) -> Array:
    """[batch, dim]: the x that solves (I + F'F) x = (1 + UNSEEN_WEIGHT) F'1, for the factors F of each history.

    A few steps of conjugate gradients solve all rows at once.
    """
    sizes, liked = np.diff(history.indptr), factors.take(history.indices, 0)
    residual = direction = history @ factors * np.float32(1 + UNSEEN_WEIGHT)
    solution = np.zeros_like(residual)
    for _ in range(GRADIENT_STEPS):
        products = np.vecdot(liked, direction.repeat(sizes, 0))
        overlaps = csr_array((products, history.indices, history.indptr), shape=history.shape)
        image = direction + overlaps @ factors
        size = _inner(residual, residual)
        step = size / _inner(direction, image)
        solution += step * direction
        residual = residual - step * image
        direction = residual + _inner(residual, residual) / size * direction
    return solution


def _inner(left: Array, right: Array) -> Array:
    return np.vecdot(left, right)[:, None] + np.float32(1e-20)


def _whitening(factors: Array) -> Array:
    """The change of basis that turns the term of the normal equations that all rows share into the identity."""
    shared = UNSEEN_WEIGHT * factors.T @ factors + PENALTY * np.eye(factors.shape[1])
    return np.linalg.inv(np.linalg.cholesky(shared)).T.astype(np.float32)


def _solve(rows: csr_array, factors: Array) -> Array:
    basis = _whitening(factors)
    whitened = factors @ basis
    return np.vstack(in_threads(lambda block: fold_in(block, whitened), row_blocks(rows, ENTRIES_PER_BLOCK))) @ basis.T
