import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgrec.models.numerics import topk
from kgrec.models.numerics.topk import NO_ITEM, best_items, select_items
from kgrec.models.numerics.weights import strongest


@st.composite
def score_rows(draw):
    """From all ties to none, with any share hidden, and often long enough to be searched in groups."""
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    levels, shape = draw(st.sampled_from([1, 3, 30, 10_000])), (3, draw(st.sampled_from([1, 2, 7, 40, 333, 1000])))
    scores = random.integers(-levels, levels, shape).astype(np.float32)
    return np.where(random.random(shape) < draw(st.sampled_from([0, 0.5, 0.99, 1])), -np.inf, scores)


@given(score_rows(), st.integers(1, 12))
def test_best_items_equal_a_stable_sort(scores, k):
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    expected = np.where(np.isneginf(np.take_along_axis(scores, order, 1)), NO_ITEM, order)
    assert best_items(scores, k).tolist() == expected.tolist()


@settings(deadline=None)
@given(score_rows(), st.integers(1, 50))
def test_selected_items_are_the_best_in_rising_order(scores, k):
    expected = [sorted(row, key=lambda item: (item == NO_ITEM, item)) for row in best_items(scores, k).tolist()]
    assert select_items(scores, k).tolist() == expected


@given(score_rows(), st.integers(1, 12))
def test_the_strongest_weights_are_those_over_the_first_one_left_out(scores, k):
    weights = np.nan_to_num(scores, neginf=0)
    first_out = -np.sort(-np.abs(np.pad(weights, ((0, 0), (0, k + 1)))))[:, [k]]
    assert (strongest(weights, k).toarray() == np.where(np.abs(weights) > first_out, weights, 0)).all()


@settings(deadline=None)
@given(score_rows(), st.integers(1, 50))
def test_the_compiled_loop_for_many_scores_gives_the_same_lists(scores, k):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(topk, "FEW_SCORES", 0)
        compiled = topk.best_with_scores(scores, k)
    np.testing.assert_array_equal(compiled, topk.best_with_scores(scores, k))
