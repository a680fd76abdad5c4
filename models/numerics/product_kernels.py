"""The loops behind `products`. A matrix is its (indptr, indices, data).

A row's sums go into a hash table that is as long as the row needs, so no cost follows the number of columns. Indices
are unsigned, which spares a check for wrapping.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

compiled = compiler(error_model="numpy", nogil=True)
inlined = compiler(error_model="numpy", inline="always")

Matrix = tuple[Array, Array, Array]
EMPTY = -1


@inlined
def _entries(matrix: Matrix, row: int) -> range:
    return range(np.uint64(matrix[0][np.uint64(row)]), np.uint64(matrix[0][np.uint64(row + 1)]))


@inlined
def _table_bits(n_keys: int) -> int:
    """For a table that is at most half full."""
    return int(np.log2(n_keys + 1)) + 2


@inlined
def _slot(keys: Array, bits: int, key: np.int32) -> np.uint64:
    """Where `key` is among the first 2^bits `keys`, or else where it belongs. Fibonacci hashing."""
    slot = np.uint64(np.uint32(np.uint32(key) * np.uint32(2654435769))) >> np.uint64(32 - bits)
    while keys[slot] != key and keys[slot] != EMPTY:
        slot = (slot + np.uint64(1)) & np.uint64((1 << bits) - 1)
    return slot


@compiled
def add_product(left: Matrix, right: Matrix, result: Array) -> None:
    for row in range(len(result)):
        sums = result[row]
        for a in _entries(left, row):
            weight = left[2][a]
            for b in _entries(right, left[1][a]):
                sums[np.uint32(right[1][b])] += weight * right[2][b]


@compiled
def product_at(left: Matrix, right: Matrix, columns: Array, result: Array) -> None:
    bits = _table_bits(columns.shape[1]) + 2  # Most terms miss, and a miss ends sooner in an emptier table.
    keys, sums = np.empty(1 << bits, np.int32), np.zeros(1 << bits, np.float32)
    slots = np.empty(columns.shape[1], np.uint64)
    for row in range(len(result)):
        keys[:] = EMPTY
        for place, column in enumerate(columns[row]):
            slots[place] = slot = _slot(keys, bits, column)
            keys[slot], sums[slot] = column, 0
        for a in _entries(left, row):
            weight = left[2][a]
            for b in _entries(right, left[1][a]):
                sums[_slot(keys, bits, right[1][b])] += weight * right[2][b]  # No one reads an empty slot's sum.
        for place in range(len(slots)):
            result[row, place] = sums[slots[place]]


@compiled
def inner_products(left: Matrix, right: Matrix, rows: Array, result: Array) -> None:
    most = 1 << _table_bits(np.diff(left[0]).max()) + 1
    keys, values = np.empty(most, np.int32), np.empty(most, np.float32)
    for row in range(len(result)):
        bits = _table_bits(left[0][row + 1] - left[0][row]) + 1
        keys[: 1 << bits], values[: 1 << bits] = EMPTY, 0
        for a in _entries(left, row):
            slot = _slot(keys, bits, left[1][a])
            keys[slot] = left[1][a]
            values[slot] += left[2][a]
        for place, other in enumerate(rows[row]):
            total = np.float32(0)
            for b in _entries(right, other):
                total += values[_slot(keys, bits, right[1][b])] * right[2][b]
            result[row, place] = total


@compiled
def largest_sums(
    left: Matrix, right: Matrix, n_columns: int, sizes: Array, flags: Array, columns: Array, values: Array
) -> None:
    """Fill each row of `columns` and `values`, which start as padding. `sizes` bound the rows' distinct columns."""
    most, k = sizes.max(), columns.shape[1]
    keys, sums = np.full(1 << _table_bits(most), EMPTY, np.int32), np.zeros(1 << _table_bits(most), np.float32)
    slots, found, totals = np.empty(most + 1, np.uint64), np.empty(most + 1, np.int32), np.empty(most + 1, np.float32)
    for row in range(len(columns)):
        bits, n_met, n_found = _table_bits(sizes[row]), np.uint64(0), 0
        has_room_for_all = n_columns <= 1 << bits
        for a in _entries(left, row):
            weight = left[2][a]
            for b in _entries(right, left[1][a]):
                column = right[1][b]
                slots[n_met] = slot = np.uint64(column) if has_room_for_all else _slot(keys, bits, column)
                n_met += np.uint64(keys[slot] == EMPTY)
                keys[slot] = column
                sums[slot] += weight * right[2][b]
        for slot in slots[:n_met]:
            found[n_found], totals[n_found] = keys[slot], sums[slot]
            n_found += sums[slot] > 0 and (len(flags) == 0 or flags[keys[slot]])
            keys[slot], sums[slot] = EMPTY, 0
        least = np.partition(totals[:n_found], n_found - k)[n_found - k] if n_found > k else np.float32(0)
        filled, open_to_ties = 0, k - np.count_nonzero(totals[:n_found] > least)
        for place in range(n_found):
            is_tie = totals[place] == least and open_to_ties > 0
            if totals[place] > least or is_tie:
                columns[row, filled], values[row, filled] = found[place], totals[place]
                filled, open_to_ties = filled + 1, open_to_ties - is_tie
