"""The loops behind `compiled`: attention, weighted means and personalised sums, forwards and backwards.

Indices are unsigned, which spares a check for wrapping, and rows are indexed in place, which spares making a view.
"""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

# Reordering sums lets loops use vector registers. NaN and infinity keep their meaning.
compiled = compiler(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", nogil=True)

PRODUCTS_PER_BLOCK = 262_144
"""A block of pairs this small stays in the cache, and BLAS keeps it on one thread."""
CACHED_BYTES = 4_000_000
"""The rows of a larger table are read ahead of their use."""
ROWS_AHEAD = 128


@compiled
def _block_rows(width: int) -> int:
    return max(32, PRODUCTS_PER_BLOCK // width**2)


@compiled
def _first_layer(by_head: Array, heads: Array, by_relation: Array, relations: Array, hidden: Array) -> None:
    zero = hidden.dtype.type(0)
    for pair in range(len(heads)):
        head, relation = np.uint64(heads[pair]), np.uint64(relations[pair])
        for k in range(hidden.shape[1]):
            hidden[pair, k] = max(by_head[head, k] + by_relation[relation, k], zero)


@compiled
def _add_rows(table: Array, rows: Array, vectors: Array) -> None:
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        for k in range(table.shape[1]):
            table[row, k] += vectors[place, k]


@compiled
def attention_logits(
    by_head: Array, by_relation: Array, weight: Array, bias: Array, last: Array, heads: Array, relations: Array
) -> tuple[Array, Array]:
    """[pairs] of `last . relu(weight relu(by_head[h] + by_relation[r]) + bias)`, and which outer units are on."""
    n, width, size = len(heads), len(bias), _block_rows(len(bias))
    logits, active = np.empty(n, bias.dtype), np.empty((n, width), np.bool_)
    hidden, outer, biases = (
        np.empty((size, width), bias.dtype),
        np.empty((size, width), bias.dtype),
        np.empty(size * width, bias.dtype),
    )
    for place in range(len(biases)):
        biases[place] = bias[place % width]
    transposed, zero = weight.T.copy(), bias.dtype.type(0)
    for start in range(0, n, size):
        stop = min(start + size, n)
        _first_layer(by_head, heads[start:stop], by_relation, relations[start:stop], hidden[: stop - start])
        units = np.dot(hidden[: stop - start], transposed, outer[: stop - start]).reshape(-1)
        flags = active[start:stop].reshape(-1)
        for place in range(len(units)):
            value = units[place] + biases[place]
            units[place], flags[place] = max(value, zero), value > zero
        np.dot(outer[: stop - start], last[0], logits[start:stop])
    return logits, active


@compiled
def attention_gradients(
    by_head: Array, by_relation: Array, onward: Array, heads: Array, relations: Array, active: Array, of_logits: Array
) -> tuple[Array, Array, Array, Array]:
    """The gradients of both tables, then those of the outer layer's weight and bias as if `last` were all ones.

    `onward` is that weight with each row multiplied by its number in `last`.
    """
    width, size, zero = len(onward), _block_rows(len(onward)), onward.dtype.type(0)
    of_heads, of_relations = np.zeros_like(by_head), np.zeros_like(by_relation)
    of_weight, of_bias = np.zeros_like(onward), np.zeros(width, onward.dtype)
    work, ones = np.empty((3, size, width), onward.dtype), np.ones(size, onward.dtype)
    for start in range(0, len(heads), size):
        count = min(size, len(heads) - start)
        hidden, of_outer, of_hidden = work[0][:count], work[1][:count], work[2][:count]
        block = slice(start, start + count)
        _first_layer(by_head, heads[block], by_relation, relations[block], hidden)
        for row in range(count):
            pair = np.uint64(start + row)
            slope = of_logits[pair]
            for k in range(width):
                of_outer[row, k] = slope * active[pair, k]
        slopes, inner = np.dot(of_outer, onward, of_hidden).reshape(-1), hidden.reshape(-1)
        for place in range(len(slopes)):
            slopes[place] = slopes[place] if inner[place] > zero else zero
        _add_rows(of_heads, heads[block], of_hidden)
        _add_rows(of_relations, relations[block], of_hidden)
        of_weight += np.dot(of_outer.T, hidden)
        of_bias += np.dot(ones[:count], of_outer)
    return of_heads, of_relations, of_weight, of_bias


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
