"""The loops behind `compiled`: weighted means and personalised sums, forwards and backwards.

Indices are unsigned, which spares a check for wrapping, and rows are indexed in place, which spares making a view.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

# Reordering sums lets loops use vector registers. NaN and infinity keep their meaning.
compiled = compiler(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", nogil=True)

CACHED_BYTES = 4_000_000
"""The rows of a larger table are read ahead of their use."""
ROWS_AHEAD = 128


@compiled
def bag_shares(
    offsets: Array, masses: Array, pairs: Array, attention: Array, relations: Array, affinity: Array, least: float
) -> Array:
    """Each entry's share of its bag's weight. An empty `attention` or [bags, n_relations] `affinity` is left out."""
    shares = np.empty_like(masses)
    for bag in range(len(offsets) - 1):
        entries, total = range(np.uint64(offsets[bag]), np.uint64(offsets[bag + 1])), 0.0
        for entry in entries:
            weight = masses[entry]
            if len(attention):
                pair = np.uint64(pairs[entry])
                weight *= attention[pair]
                if len(affinity):
                    weight *= affinity[bag, np.uint64(relations[pair])]
            shares[entry] = weight
            total += weight
        scale = masses.dtype.type(1 / total if total >= least else 1)
        for entry in entries:
            shares[entry] *= scale
    return shares


@compiler(nogil=True)  # Without fastmath, which would turn the reads into slower vector gathers.
def _read_ahead(table: Array, rows: Array, done: int, wanted: int, scratch: Array) -> int:
    """Bring `table[rows[done:wanted]]` and some more into the cache, and return where that ends.

    In so short a loop the cache misses overlap. Writing to `scratch` keeps the compiler from dropping it.
    """
    end, quarter, total = wanted + ROWS_AHEAD, np.uint64(table.shape[1] // 4), table.dtype.type(0)
    half = quarter + quarter
    for number in rows[done:end]:
        row = np.uint64(number)
        total += (table[row, 0] + table[row, quarter]) + (table[row, half] + table[row, half + quarter])
    scratch[0] = total
    return end


@compiled
def add_to_rows(table: Array, rows: Array, offsets: Array, shares: Array, vectors: Array) -> None:
    """For each entry of each bag, add its share of the bag's vector to its row of `table`."""
    cached, scratch = len(rows) * (table.nbytes < CACHED_BYTES), np.empty(1)
    for bag in range(len(offsets) - 1):
        if offsets[bag + 1] > cached:
            cached = _read_ahead(table, rows, cached, offsets[bag + 1], scratch)
        for entry in range(np.uint64(offsets[bag]), np.uint64(offsets[bag + 1])):
            row, share = np.uint64(rows[entry]), shares[entry]
            for k in range(table.shape[1]):
                table[row, k] += share * vectors[bag, k]


@compiled
def weight_slopes(table: Array, rows: Array, offsets: Array, shares: Array, means: Array, of_means: Array) -> Array:
    """Backpropagate from the means to the logarithm of each entry's weight."""
    slopes, zero = np.empty_like(shares), table.dtype.type(0)
    cached, scratch = len(rows) * (table.nbytes < CACHED_BYTES), np.empty(1)
    for bag in range(len(offsets) - 1):
        if offsets[bag + 1] > cached:
            cached = _read_ahead(table, rows, cached, offsets[bag + 1], scratch)
        start, last = zero, offsets[bag + 1] - 1
        for k in range(table.shape[1]):
            start -= means[bag, k] * of_means[bag, k]
        # Four entries at a time share each load of the slope; the last is repeated to fill up.
        for first in range(offsets[bag], last + 1, 4):
            e0, e1 = np.uint64(first), np.uint64(min(first + 1, last))
            e2, e3 = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
            r0, r1, r2, r3 = np.uint64(rows[e0]), np.uint64(rows[e1]), np.uint64(rows[e2]), np.uint64(rows[e3])
            s0 = s1 = s2 = s3 = start
            for k in range(table.shape[1]):
                slope = of_means[bag, k]
                s0, s1 = s0 + table[r0, k] * slope, s1 + table[r1, k] * slope
                s2, s3 = s2 + table[r2, k] * slope, s3 + table[r3, k] * slope
            slopes[e0], slopes[e1] = shares[e0] * s0, shares[e1] * s1
            slopes[e2], slopes[e3] = shares[e2] * s2, shares[e3] * s3
    return slopes


@compiled
def add_slopes(
    offsets: Array, slopes: Array, pairs: Array, of_logits: Array, relations: Array, of_affinity: Array
) -> None:
    """Add each entry's slope to its pair's logit and, unless `of_affinity` is empty, to its bag's for its relation."""
    for bag in range(len(offsets) - 1):
        for entry in range(np.uint64(offsets[bag]), np.uint64(offsets[bag + 1])):
            pair = np.uint64(pairs[entry])
            of_logits[pair] += slopes[entry]
            if len(of_affinity):
                of_affinity[bag, np.uint64(relations[pair])] += slopes[entry]


@compiled
def personalised_sums(terms: Array, affinity: Array, owners: Array, relations: Array, sums: Array) -> None:
    """Add each slot's `terms` [slots, users], times its relation's `affinity` [n_relations, users], to its owner."""
    for slot in range(len(terms)):
        total, term, weight = sums[owners[slot]], terms[slot], affinity[relations[slot]]
        for user in range(len(term)):
            total[user] += term[user] * weight[user]


@compiled
def personalised_gradients(
    terms: Array, affinity: Array, owners: Array, relations: Array, of_sums: Array, of_affinity: Array
) -> None:
    """Undo `personalised_sums`: add to `of_affinity`, and overwrite `terms` with their gradient."""
    for slot in range(len(terms)):
        slope, term = of_sums[owners[slot]], terms[slot]
        weight, of_weight = affinity[relations[slot]], of_affinity[relations[slot]]
        for user in range(len(term)):
            of_weight[user] += slope[user] * term[user]
            term[user] = slope[user] * weight[user]
