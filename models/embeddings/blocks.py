"""Packing rows in blocks of one relation, so that TransR's matrix is copied once a block and not once a row."""

import numpy as np

from kgrec.models.arrays import Array

BLOCK = 32


def block_slots(kinds: Array) -> tuple[Array, Array]:
    """Each row's place among the blocks' places, in order within its kind, and each block's kind."""
    sizes = np.bincount(kinds)
    order = np.argsort(kinds.astype(np.min_scalar_type(len(sizes))), kind="stable")  # 16 bits sort in linear time
    n_blocks = -(-sizes // BLOCK)
    padding = n_blocks * BLOCK - sizes
    slots = np.empty(len(kinds), np.int64)
    slots[order] = np.arange(len(kinds)) + np.repeat(np.cumsum(padding) - padding, sizes)
    return slots, np.repeat(np.arange(len(sizes)), n_blocks)
