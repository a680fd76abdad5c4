"""The leading singular vectors of a sparse matrix."""

import math

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.numerics.threads import in_threads

SPARE_DIMENSIONS = 10
ITERATIONS = 4
ROWS_PER_PRODUCT = 16_384
MOST_PRODUCTS = 16
"""Their results are in memory together."""


def leading_directions(matrix: csr_array, rank: int, random: np.random.Generator) -> tuple[Array, Array]:
    """The top eigenvectors [n_columns, at most rank] of M'M, and their eigenvalues over the largest.

    Randomised subspace iteration (Halko, Martinsson and Tropp, SIAM Review 2011). An empty column gets zeros.
    scikit-learn's also factorises [n_rows, rank] matrices: with eight users an item, it took twice the time and memory.
    """
    size = max(ROWS_PER_PRODUCT, math.ceil(matrix.shape[0] / MOST_PRODUCTS))
    blocks = [matrix[start : start + size] for start in range(0, matrix.shape[0], size)]

    def apply(basis: Array) -> Array:
        return sum(in_threads(lambda block: block.T @ (block @ basis), blocks), np.zeros_like(basis))

    image = apply(random.standard_normal((matrix.shape[1], rank + SPARE_DIMENSIONS), np.float32))
    for _ in range(ITERATIONS):
        basis = np.ascontiguousarray(qr(image, mode="economic", check_finite=False)[0])
        image = apply(basis)
    values, rotation = np.linalg.eigh(basis.T @ image)
    vectors = basis @ np.ascontiguousarray(rotation[:, ::-1][:, :rank])
    vectors[np.bincount(matrix.indices, minlength=len(vectors)) == 0] = 0
    return vectors, np.maximum(values[::-1][:rank] / values[-1], 0)
