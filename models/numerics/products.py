"""Products of two sparse matrices, in the forms that scoring and fitting need. Each costs what its terms do.

SciPy's own product makes two passes, and clears arrays as long as the catalogue at each call.
"""

from itertools import pairwise
from types import ModuleType

import numpy as np
from scipy.sparse import csr_array, eye_array

from kgrec.models.arrays import Array, csr_parts
from kgrec.models.numerics.topk import NO_ITEM


def dense_product(left: csr_array, right: csr_array, zeros: Array | None = None) -> Array:
    """`(left @ right).toarray()` in float32, in the memory of `zeros` if given."""
    result = np.zeros((left.shape[0], right.shape[1]), np.float32) if zeros is None else zeros
    _kernels().add_product(csr_parts(left), csr_parts(right), result)
    return result


def product_at(left: csr_array, right: csr_array, columns: Array) -> Array:
    """[rows, places]: each row of `left @ right` at its own `columns` [rows, places]. `NO_ITEM` stands for column 0."""
    result = np.empty(columns.shape, np.float32)
    _kernels().product_at(csr_parts(left), csr_parts(right), _numbers(columns), result)
    return result


def inner_products(left: csr_array, right: csr_array, rows: Array) -> Array:
    """`product_at(left, right.T, rows)`, at the cost of the entries of `right[rows]`."""
    result = np.empty(rows.shape, np.float32)
    if result.size:
        _kernels().inner_products(csr_parts(left), csr_parts(right), _numbers(rows), result)
    return result


def strongest_product(left: csr_array, right: csr_array, k: int, flags: Array | None = None) -> tuple[Array, Array]:
    """[rows, k] columns and values: the largest positive entries in each row of `left @ right`, in no order.

    Padding is `NO_ITEM` and 0. Only columns that have one of `flags` [n_columns] count.
    """
    shape, n_columns = (left.shape[0], k), right.shape[1]
    columns, values = np.full(shape, NO_ITEM, np.int32), np.zeros(shape, np.float32)
    if columns.size:
        sizes, flags = np.minimum(count_terms(left, right), n_columns), np.empty(0, bool) if flags is None else flags
        _kernels().largest_sums(csr_parts(left), csr_parts(right), n_columns, sizes, flags, columns, values)
    return columns, values


def strongest_entries(matrix: csr_array, k: int, flags: Array | None = None) -> tuple[Array, Array]:
    """`strongest_product` of a matrix's own rows."""
    return strongest_product(eye_array(matrix.shape[0], dtype=np.float32, format="csr"), matrix, k, flags)


def count_terms(left: csr_array, right: csr_array) -> Array:
    """[rows]: the multiplications behind each row of `left @ right`."""
    lengths = right.indptr[left.indices + 1] - right.indptr[left.indices]
    return np.diff(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])[left.indptr])


def row_blocks(matrix: csr_array, n_entries: int) -> list[csr_array]:
    """The rows in order, in blocks of about `n_entries`."""
    edges = np.searchsorted(matrix.indptr, np.arange(n_entries, matrix.nnz, n_entries))
    return [matrix[start:stop] for start, stop in pairwise([0, *edges, matrix.shape[0]])]


def _numbers(places: Array) -> Array:
    return np.maximum(places, 0, dtype=np.int32, order="C", casting="unsafe")


def _kernels() -> ModuleType:
    from kgrec.models.numerics import product_kernels  # Only a model that multiplies pays for importing numba.

    return product_kernels
