import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from kgrec.models.data import queries
from kgrec.models.data.queries import Allowed, Prior
from kgrec.models.numerics.topk import NO_ITEM, best_with_scores

N_ITEMS = 60
cases = given(st.integers(0, 10_000), st.sampled_from([None, 0, 0.1, 0.8]), st.sampled_from([1, 5, 100]))


def ties(random, shape, share=1.0):
    return (random.integers(-3, 4, shape) * (random.random(shape) < share)).astype(np.float32)


def some_allowed(random, share):
    barred = csr_array(random.random((4, N_ITEMS)) < np.array([[0], [0.1], [0.6], [1]]))
    return Allowed(barred, None if share is None else random.random(N_ITEMS) < share)


@settings(deadline=None)
@cases
def test_the_best_of_a_sparse_sum_are_those_of_the_dense_one(seed, share, k):
    random = np.random.default_rng(seed)
    allowed, prior = some_allowed(random, share), ties(random, N_ITEMS)
    left, right = csr_array(ties(random, (4, 9), 0.3)), csr_array(ties(random, (9, N_ITEMS), 0.2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queries, "FEW_SCORES", seed % 2 * 1000)
        for parts in ((left, right), (left @ right,), ()):
            dense = prior + (left @ right).toarray() * bool(parts)
            assert_array_equal(allowed.best_of_sum(Prior(prior), k, *parts), allowed.best(dense, k))


@cases
def test_the_best_among_candidates_ignore_repeats_and_padding(seed, share, k):
    random = np.random.default_rng(seed)
    allowed, scores = some_allowed(random, share), ties(random, (4, N_ITEMS))
    items = random.integers(NO_ITEM, N_ITEMS, (4, seed % 50))
    is_candidate = (items[:, :, None] == np.arange(N_ITEMS)).any(1)
    found = allowed.best_among(items, np.take_along_axis(scores, items, 1), k)
    assert_array_equal(found, allowed.best(np.where(is_candidate, scores, -np.inf), k))


@cases
def test_a_search_is_asked_for_enough_to_spare_what_is_barred(seed, share, k):
    random = np.random.default_rng(seed)
    allowed, scores = some_allowed(random, share), ties(random, (4, N_ITEMS))
    filtered = scores if share is None else np.where(allowed.items, scores, -np.inf)
    found = allowed.best_found(lambda rows, width: best_with_scores(filtered[rows], width), k)
    assert_array_equal(found, allowed.best(scores.copy(), k))
