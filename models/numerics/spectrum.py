"""The leading singular vectors of a sparse matrix."""

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.numerics.products import row_blocks
from kgrec.models.numerics.threads import in_threads

SPARE_DIMENSIONS = 10
ITERATIONS = 4
ENTRIES_PER_PRODUCT = 100_000


def leading_directions(matrix: csr_array, rank: int, random: np.random.Generator) -> tuple[Array, Array]:
    """The top eigenvectors [n_columns, at most rank] of M'M, and their eigenvalues over the largest.

    Randomised subspace iteration (Halko, Martinsson and Tropp, SIAM Review 2011). An empty column gets zeros.
    scikit-learn's also factorises [n_rows, rank] matrices: with eight users an item, it took twice the time and memory.
    """
    by_row, by_column = (row_blocks(each, ENTRIES_PER_PRODUCT) for each in (matrix, matrix.T.tocsr()))

    def apply(basis: Array) -> Array:
        return _product(by_column, _product(by_row, basis))

    image = apply(random.standard_normal((matrix.shape[1], rank + SPARE_DIMENSIONS), np.float32))
    for _ in range(ITERATIONS):
        basis = np.ascontiguousarray(qr(image, mode="economic", check_finite=False)[0])
        image = apply(basis)
    values, rotation = np.linalg.eigh(basis.T @ image)
    vectors = basis @ np.ascontiguousarray(rotation[:, ::-1][:, :rank])
    vectors[np.bincount(matrix.indices, minlength=len(vectors)) == 0] = 0
    return vectors, np.maximum(values[::-1][:rank] / values[-1], 0)


def _product(blocks: list[csr_array], dense: Array) -> Array:
    product = np.empty((sum(block.shape[0] for block in blocks), dense.shape[1]), dense.dtype)
    parts = np.split(product, np.cumsum([block.shape[0] for block in blocks[:-1]], dtype=int))
    in_threads(lambda n: np.copyto(parts[n], blocks[n] @ dense), range(len(blocks)))
    return product
