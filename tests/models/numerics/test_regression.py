import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, eye_array

from kgrec.models.errors import KgrecError
from kgrec.models.numerics.least_squares import UNSEEN_WEIGHT, fold_in
from kgrec.models.numerics.neighbourhoods import neighbourhoods
from kgrec.models.numerics.regression import Dual, HeadAndTail, Local, Primal, item_regression
from kgrec.models.numerics.search import climb
from kgrec.models.numerics.spectrum import leading_directions
from kgrec.models.numerics.weights import MEGABYTE, ItemWeights, strongest
from kgrec.models.testing.planted import planted_dataset

seeds = st.integers(0, 10_000)


def random_rows(seed, n_rows, n_items, density=0.25):
    random = np.random.default_rng(seed)
    rows = (random.random((n_rows, n_items)) < density) * random.uniform(0.5, 1, (n_rows, n_items))
    rows[0, 0] = 1
    return rows.astype(np.float32)


def one_ridge_per_item(rows, penalty):
    n_items = rows.shape[1]
    weights = np.zeros((n_items, n_items))
    for item in range(n_items):
        others = np.arange(n_items) != item
        gram = rows[:, others].T @ rows[:, others] + np.diag(penalty[others])
        weights[others, item] = np.linalg.solve(gram, rows[:, others].T @ rows[:, item])
    return weights


def full_matrix(weights):
    return weights.scores(eye_array(weights.matrix.shape[1], dtype=np.float32, format="csr"))


@pytest.mark.parametrize("form", [Primal, Dual])
@given(seeds, st.integers(1, 15), st.integers(1, 15))
def test_exact_forms_equal_one_ridge_regression_per_item(form, seed, n_rows, n_items):
    rows = random_rows(seed, n_rows, n_items)
    penalty = np.random.default_rng(seed).uniform(0.5, 5, n_items).astype(np.float32)
    weights = form(csr_array(rows), np.flatnonzero(rows.any(0))).solve(penalty, megabytes=1)
    np.testing.assert_allclose(full_matrix(weights), one_ridge_per_item(rows, penalty), atol=1e-4)


@given(seeds, st.integers(1, 15), st.integers(1, 15))
def test_a_neighbourhood_that_holds_every_item_is_exact(seed, n_rows, n_items):
    rows = random_rows(seed, n_rows, n_items)
    rows[0] = 1  # It puts all items next to each other.
    penalty = np.random.default_rng(seed).uniform(0.5, 5, n_items).astype(np.float32)
    weights = Local(csr_array(rows), np.arange(n_items), size=20).solve(penalty, megabytes=1)
    np.testing.assert_allclose(full_matrix(weights), one_ridge_per_item(rows, penalty), atol=1e-4)


def test_forms_agree_across_several_blocks_of_rows():
    rows, penalty = csr_array(random_rows(0, 300, 600, 0.03)), np.full(600, 5, np.float32)
    primal, dual = (full_matrix(form(rows, np.arange(600)).solve(penalty, 10)) for form in (Primal, Dual))
    np.testing.assert_allclose(primal, dual, atol=1e-5)


def test_the_form_follows_the_shape_and_the_budget():
    wide, tall = csr_array(random_rows(0, 20, 90)), csr_array(random_rows(0, 90, 20))
    assert isinstance(item_regression(wide, 1), Dual)
    assert isinstance(item_regression(tall, 1), Primal)
    assert isinstance(item_regression(tall, 0.0025), HeadAndTail)
    assert isinstance(item_regression(tall, 0.0005), Local)


@pytest.mark.parametrize("form", [HeadAndTail, Local])
def test_the_sparse_forms_score_nearly_as_the_exact_one(form):
    positives, penalty = planted_dataset().training.positives, np.full(120, 50, np.float32)
    by_count = np.argsort(-positives.sum(0))[: np.count_nonzero(positives.sum(0))]
    sparse = Local(positives, np.sort(by_count), 50) if form is Local else form(positives, *np.split(by_count, [50]))
    approximate, exact = sparse.solve(penalty, 1), item_regression(positives, 1).solve(penalty, 1)
    assert not full_matrix(approximate).diagonal().any()
    assert np.corrcoef(approximate.scores(positives).ravel(), exact.scores(positives).ravel())[0, 1] > 0.97


@given(seeds, st.integers(1, 8), st.integers(0, 8))
def test_each_used_item_is_in_one_group_and_islands_share_theirs(seed, size, reach):
    rows = csr_array(random_rows(seed, 30, 40, 0.04))
    groups, arounds = zip(*neighbourhoods(rows, rows.T.tocsr(), size, reach), strict=True)
    np.testing.assert_array_equal(np.sort(np.concatenate(groups)), np.unique(rows.indices))
    assert {len(group) for group in groups[:-1]} <= {size}
    assert all(
        len(around) <= reach and not set(around) & set(group) for group, around in zip(groups, arounds, strict=True)
    )


@pytest.mark.parametrize("memory_mb", [0.005, 0.08, 1])
def test_weights_keep_to_their_room_and_survive_saving(memory_mb):
    positives = planted_dataset().training.positives
    weights = item_regression(positives, memory_mb).solve(np.full(120, 50, np.float32), megabytes=0.02)
    assert 0 < weights.matrix.data.nbytes + weights.matrix.indices.nbytes <= 0.02 * MEGABYTE
    loaded = ItemWeights.from_state("w", weights.state("w"))
    np.testing.assert_array_equal(loaded.scores(positives), weights.scores(positives))


def test_a_penalty_that_single_precision_loses_is_refused():
    twins = csr_array(np.ones((4, 2), np.float32))
    with pytest.raises(KgrecError, match="regularisation is too small"):
        item_regression(twins, 1).solve(np.full(2, 1e-12, np.float32), 1)


@given(seeds, st.integers(1, 12))
def test_strongest_keeps_the_largest_magnitudes(seed, k):
    block = np.random.default_rng(seed).standard_normal((5, 10)).astype(np.float32)
    places = np.argsort(np.argsort(-np.abs(block), axis=1), axis=1)
    np.testing.assert_array_equal(strongest(block, k).toarray(), np.where(places < k, block, 0))


@given(st.integers(-10, 10))
def test_climbing_finds_a_single_peak(power):
    assert climb(lambda value: -abs(np.log2(value / 3) - power), start=3) == 3 * 2.0**power


def test_climbing_stays_put_when_the_score_is_undefined():
    assert climb(lambda value: float("nan"), start=3) == 3


@given(seeds)
def test_folding_in_solves_each_users_normal_equations(seed):
    history = (random_rows(seed, 6, 10) > 0).astype(np.float32)
    factors = np.random.default_rng(seed).standard_normal((10, 3), np.float32) / 2
    for row, found in zip(history, fold_in(csr_array(history), factors), strict=True):
        liked = factors[row > 0]
        np.testing.assert_allclose(found + liked.T @ liked @ found, (1 + UNSEEN_WEIGHT) * liked.sum(0), atol=1e-3)


def test_leading_directions_match_a_dense_decomposition():
    positives = planted_dataset().training.positives
    vectors, strengths = leading_directions(positives, 5, np.random.default_rng(0))
    _, values, directions = np.linalg.svd(positives.toarray())
    np.testing.assert_allclose(strengths, values[:5] ** 2 / values[0] ** 2, atol=0.01)
    assert np.linalg.norm(directions[:5] @ vectors, axis=0).min() > 0.98


def test_a_large_catalogue_is_exact_among_its_head_and_links_the_rest_by_shrunk_co_occurrence(monkeypatch):
    monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 8)
    rows, penalty = random_rows(0, 40, 14), np.full(14, 5, np.float32)
    regression, gram = item_regression(csr_array(rows), 1), rows.T @ rows
    among_head = np.ix_(regression.head, regression.head)
    expected = (gram - np.diag(gram.diagonal())) / (gram.diagonal() + penalty)[:, None]
    expected[among_head] = one_ridge_per_item(rows[:, regression.head], penalty[regression.head])
    np.testing.assert_allclose(full_matrix(regression.solve(penalty, 1)), expected, atol=1e-4)
    searched = full_matrix(regression.for_search().solve(penalty, 1))
    np.testing.assert_allclose(searched[among_head], expected[among_head], atol=1e-4)


def test_a_large_catalogue_of_which_little_is_liked_is_solved_exactly_on_that_part(monkeypatch):
    monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 8)
    rows, penalty = random_rows(0, 40, 14) * (np.arange(14) % 2 == 0), np.full(14, 5, np.float32)
    regression = item_regression(csr_array(rows), 1)
    assert regression.of_head.rows.shape[1] == 7
    np.testing.assert_allclose(full_matrix(regression.solve(penalty, 1)), one_ridge_per_item(rows, penalty), atol=1e-4)
