"""Array type names, and the few array helpers that every part shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array = NDArray[Any]
State = dict[str, Array]
"""Learned arrays by name: numeric, so that they are saved without pickle."""
STRIP_ROWS = 256


def sparse_matrix(rows: Array, columns: Array, shape: tuple[int, int], values: Array | None = None) -> csr_array:
    """A matrix with sorted indices: float32 ones unless `values` are given. Repeats add up."""
    values = np.ones(len(rows), np.float32) if values is None else values
    matrix = csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)
    matrix.sum_duplicates()
    return matrix


def entry_rows(matrix: csr_array) -> Array:
    """The row of each stored entry, in the order of `matrix.indices`."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def csr_parts(matrix: csr_array) -> tuple[Array, Array, Array]:
    """indptr, indices and data in one set of types, so that a loop over them is compiled once."""
    pairs = (matrix.indptr, np.int32), (matrix.indices, np.int32), (matrix.data, np.float32)
    indptr, indices, data = (np.ascontiguousarray(array, kind) for array, kind in pairs)
    return indptr, indices, data


def spans(length: int, size: int) -> Iterator[slice]:
    """Slices of `size`, or of 1 if that is less, that cover `length`."""
    return (slice(start, start + max(1, size)) for start in range(0, length, max(1, size)))


def as_pairs(items: Array) -> tuple[Array, Array]:
    """The row and the item of each of [rows, places] candidates."""
    return np.arange(len(items)).repeat(items.shape[1]), items.ravel()


def row_lengths(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))


def unit_rows(vectors: Array) -> Array:
    """As float32, and in place if they are that already. Zeros stay."""
    vectors = np.asarray(vectors, np.float32)
    vectors /= np.maximum(row_lengths(vectors), 1e-9)[:, None]
    return vectors


def transposed(matrix: Array) -> Array:
    """In C order. Copying a tall matrix whole would fetch each cache line many times, so it goes in strips."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), STRIP_ROWS):
        result[:, start : start + STRIP_ROWS] = matrix[start : start + STRIP_ROWS].T
    return result


def sparse_to_state(name: str, matrix: csr_array) -> State:
    return {
        f"{name}.data": matrix.data,
        f"{name}.indices": matrix.indices,
        f"{name}.indptr": matrix.indptr,
        f"{name}.shape": np.array(matrix.shape),
    }


def sparse_from_state(name: str, state: State) -> csr_array:
    parts = (state[f"{name}.data"], state[f"{name}.indices"], state[f"{name}.indptr"])
    return csr_array(parts, shape=tuple(state[f"{name}.shape"]))
