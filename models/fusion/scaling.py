"""Rescaling the rows and columns of matrices, in single precision."""

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array

TINY = 1e-9


def scaled(matrix: csr_array, rows: Array | None = None, columns: Array | None = None) -> csr_array:
    values = matrix.data.astype(np.float32)
    if rows is not None:
        values *= np.repeat(rows.astype(np.float32), np.diff(matrix.indptr))
    if columns is not None:
        values *= columns.astype(np.float32)[matrix.indices]
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def pattern(matrix: csr_array) -> csr_array:
    """A one for each stored entry."""
    return csr_array((np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def row_sizes(matrix: csr_array) -> Array:
    """Entries in each row, as float32 and at least 1, for dividing by."""
    return np.maximum(np.diff(matrix.indptr), 1).astype(np.float32)


def averaging(matrix: csr_array) -> csr_array:
    """Each row divided by its number of entries."""
    return scaled(matrix, rows=1 / row_sizes(matrix))


def growing_penalty(mean: float, counts: Array) -> Array:
    """[n_items] penalties that grow with each item's count, as dropout would have it (Steck, NeurIPS 2020)."""
    growth = (counts + 1) ** 0.4
    return (mean * growth / np.average(growth, weights=counts)).astype(np.float32)
