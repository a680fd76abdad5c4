"""Neighbour lists against dense similarity matrices."""

import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from kgrec.models.arrays import sparse_matrix
from kgrec.models.numerics.neighbours import ITEMS_PER_PASS, MAX_USER_RATINGS, rating_neighbours, vector_neighbours

seeds = st.integers(0, 1000)
sizes = st.one_of(st.integers(1, 15), st.just(ITEMS_PER_PASS + 7))


def assert_lists_are_the_best(neighbours, dense, k, tolerance=1e-5):
    """`dense` is 0 where an item may not be a neighbour."""
    best = -np.sort(-dense, 1)[:, : max(1, min(k, len(dense) - 1))]
    np.testing.assert_allclose(neighbours.similarities, best, atol=tolerance)
    np.testing.assert_array_equal(neighbours.items >= 0, best > 0)
    matrix = neighbours.matrix().toarray()
    np.testing.assert_allclose(matrix, dense * (matrix > 0), atol=tolerance)


@given(seeds, sizes, st.integers(1, 20), st.sampled_from([0, 2.5]), st.sampled_from([0, 0.3141]))
def test_rating_neighbours_are_the_largest_shrunk_cosines(seed, n_items, k, shrinkage, least):
    random = np.random.default_rng(seed)
    ratings = random.uniform(-1, 5, (9, n_items)) * (random.random((9, n_items)) < 0.4)
    unit = ratings / np.maximum(np.linalg.norm(ratings, axis=0), 1e-12)
    both = (ratings != 0).T.astype(float) @ (ratings != 0)
    dense = unit.T @ unit * both / np.maximum(both + shrinkage, 1)
    np.fill_diagonal(dense, 0)
    found = rating_neighbours(csr_array(ratings.astype(np.float32)), k, shrinkage, least)
    assert_lists_are_the_best(found, dense * (dense > least), k)


@given(seeds, sizes, st.integers(1, 20))
def test_vector_neighbours_are_the_nearest_that_have_facts_and_are_not_editions(seed, n_items, k):
    random = np.random.default_rng(seed)
    has_facts, editions = random.random(n_items) < 0.8, random.integers(n_items, size=n_items)
    vectors = random.normal(size=(n_items, 5)) * has_facts[:, None]
    dense = np.outer(has_facts, has_facts) * (editions[:, None] != editions) / (1 + cdist(vectors, vectors))
    assert_lists_are_the_best(vector_neighbours(vectors, k, editions), dense, k, tolerance=1e-4)


def test_the_lower_number_wins_a_tie():
    expected = [[1, 2, 3], [0, 2, 3], [0, 1, 3], *[[0, 1, 2]] * 6]
    assert rating_neighbours(csr_array(np.ones((2, 9), np.float32)), 3).items.tolist() == expected
    assert vector_neighbours(np.ones((9, 2)), 3, np.arange(9)).items.tolist() == expected


def test_the_thread_count_changes_no_list():
    vectors, found = np.random.default_rng(0).normal(size=(1001, 200)), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            found.append(vector_neighbours(vectors, 100, np.arange(1001)))
    np.testing.assert_array_equal(found[0].items, found[1].items)
    np.testing.assert_array_equal(found[0].similarities, found[1].similarities)


def test_ratings_of_zero_and_huge_ones_give_finite_similarities():
    ratings = sparse_matrix(np.zeros(3), np.arange(3), (1, 3), np.array([0, 1e30, 1e-30], np.float32))
    np.testing.assert_allclose(rating_neighbours(ratings, 1).similarities, [[0], [1], [1]])


def test_a_hub_item_and_a_user_who_rates_everything_take_little_memory():
    n = 2 * MAX_USER_RATINGS
    users, items = np.r_[np.zeros(n), np.arange(1, n), np.arange(1, n)], np.r_[np.arange(n), np.zeros(n - 1), 1:n]
    ratings = sparse_matrix(users, items, (n, n))
    rating_neighbours(ratings[:2, :2], 5)  # Compiling is not what is measured.
    tracemalloc.start()
    neighbours = rating_neighbours(ratings, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # The dense matrix is 1.6 GB.
    assert neighbours.items[1].tolist() == [0, -1, -1, -1, -1]  # Thinned out of the long list.
    assert neighbours.items[2].tolist() == [4, 6, 8, 10, 12]


def test_a_large_catalogue_finds_nearly_all_the_nearest_vectors_in_nearby_clusters(monkeypatch):
    random = np.random.default_rng(0)
    vectors = (random.standard_normal((30, 8)).repeat(100, 0) + 0.3 * random.standard_normal((3000, 8))).astype("f4")
    vectors[::50], editions = 0, np.arange(3000) // 2 * 2
    exact = vector_neighbours(vectors, 10, editions)
    for name, value in {"index.LARGE_CATALOGUE": 10, "neighbours.CLUSTER_SIZE": 50, "neighbours.COMPARED": 500}.items():
        monkeypatch.setattr(f"kgrec.models.numerics.{name}", value)
    found = vector_neighbours(vectors, 10, editions)
    assert np.isclose(found.similarities, exact.similarities, atol=1e-4).mean() > 0.98
    assert not (editions[found.items] == editions[:, None])[vectors.any(1)].any()
