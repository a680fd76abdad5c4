"""The CPU loops behind `operations` and `batches`. Each runs on one thread, so sums keep their order."""

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler

# Reordering sums lets loops use vector registers. NaN and infinity keep their meaning.
compiled = compiler(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", nogil=True)

NEGLIGIBLE = 1e-4
"""A pair whose distance moves the loss by less than this gets no gradient. Most negatives are such."""


@compiled
def pair_distances(queries: Array, candidates: Array, l1: bool, out: Array) -> None:
    """Fill `out` [groups, m, n] from `queries` [groups, m, dim] and `candidates` [groups, n, dim]."""
    groups, m, dim = queries.shape
    for g in range(groups):
        for j in range(candidates.shape[1]):
            # Four queries at a time share each load of the candidate; the last is repeated to fill up.
            for i0 in range(0, m, 4):
                i1, i2, i3 = min(i0 + 1, m - 1), min(i0 + 2, m - 1), min(i0 + 3, m - 1)
                s0 = s1 = s2 = s3 = np.float32(0)
                for k in range(dim):
                    c = candidates[g, j, k]
                    d0, d1 = queries[g, i0, k] - c, queries[g, i1, k] - c
                    d2, d3 = queries[g, i2, k] - c, queries[g, i3, k] - c
                    if l1:
                        s0, s1, s2, s3 = s0 + abs(d0), s1 + abs(d1), s2 + abs(d2), s3 + abs(d3)
                    else:
                        s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
                out[g, i3, j], out[g, i2, j], out[g, i1, j], out[g, i0, j] = s3, s2, s1, s0


@compiled
def add_pair_gradients(
    queries: Array, candidates: Array, l1: bool, slopes: Array, to_queries: Array, to_candidates: Array
) -> None:
    """Add slope * sign(q - c) for L1, or slope * (q - c), to each query, and its opposite to the candidate."""
    groups, m, dim = queries.shape
    for g in range(groups):
        for i in range(m):
            query, to_query = queries[g, i], to_queries[g, i]
            for j in range(candidates.shape[1]):
                slope = slopes[g, i, j]
                if abs(slope) < NEGLIGIBLE:
                    continue
                for k in range(dim):
                    gap = query[k] - candidates[g, j, k]
                    pull = slope if gap > 0 else (-slope if gap < 0 else np.float32(0))
                    push = pull if l1 else slope * gap
                    to_query[k] += push
                    to_candidates[g, j, k] -= push


@compiled
def adagrad_rows(table: Array, squares: Array, rows: Array, gradients: Array, rate: float, unit: bool) -> None:
    """The CPU form of `operations.portable_adagrad_step`."""
    dim = table.shape[1]
    for n in range(len(rows)):
        total = np.float32(0)
        for k in range(dim):
            total += gradients[n, k] * gradients[n, k]
        squares[rows[n]] += total
    for n in range(len(rows)):
        row = rows[n]
        step = np.float32(rate / np.sqrt(squares[row]))
        for k in range(dim):
            table[row, k] -= step * gradients[n, k]
    for n in range(len(rows) if unit else 0):
        row, total = rows[n], np.float32(1e-24)
        for k in range(dim):
            total += table[row, k] * table[row, k]
        scale = np.float32(1) / np.sqrt(total)
        for k in range(dim):
            table[row, k] *= scale


@compiled
def flag_answers(starts: Array, answers: Array, questions: Array, drawn: Array, marks: Array, out: Array) -> None:
    """Set `out` [groups, m, n] where `drawn` [groups, n] has a true answer to `questions` [groups, m].

    Question q has the sorted `answers[starts[q]:starts[q + 1]]`. `marks` [n_nodes] is scratch, and starts as -1.
    """
    groups, m, n = out.shape
    for g in range(groups):
        for i in range(m):
            question = questions[g, i]
            first, end = starts[question], starts[question + 1]
            if end - first <= 16 * n:
                for a in range(first, end):
                    marks[answers[a]] = question
                for j in range(n):
                    out[g, i, j] = marks[drawn[g, j]] == question
                continue
            for j in range(n):  # A hub has too many answers to mark, so they are bisected.
                low, high = np.int64(first), np.int64(end - 1)
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if answers[middle] < drawn[g, j] else (low, middle)
                out[g, i, j] = answers[low] == drawn[g, j]
