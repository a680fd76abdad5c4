from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from kgrec.models.contract import Run
from kgrec.models.data import Users
from kgrec.models.testing.planted import planted_dataset
from kgrec.models.zoo import new_model

DATA = planted_dataset().training
USERS = DATA.users(np.arange(30))


def fitted(data=DATA, **settings):
    model = new_model("item-knn", settings)
    model.fit(data, Run())
    return model


@pytest.mark.parametrize("shrinkage", [0, 10])
def test_scores_sum_the_similarities_to_the_history(shrinkage):
    likes = DATA.positives.toarray()
    both = likes.T @ likes
    cosines = both / np.sqrt(np.outer(both.diagonal(), both.diagonal()).clip(1))
    similarities = cosines * both / (both + shrinkage).clip(1) * (1 - np.eye(len(both)))
    expected = likes[:30] @ similarities / np.sqrt(likes[:30].sum(1, keepdims=True))
    scores = fitted(neighbours=500, shrinkage=shrinkage, popularity=0).score_items(USERS)
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_low_ratings_count_only_when_ratings_are_compared():
    ratings = DATA.ratings.toarray()
    ratings[:, :2] = 1
    data = replace(DATA, ratings=csr_array(ratings))
    np.testing.assert_array_equal(fitted(data).score_items(USERS), fitted().score_items(USERS))
    weights = fitted(data, compare="ratings", shrinkage=0).scorer.weights
    assert weights[0, 1] == pytest.approx(1)


def test_an_empty_history_gets_the_popular_items():
    scores = fitted().score_items(Users.from_matrix(np.array([-1]), csr_array((1, DATA.n_items), dtype=np.float32)))[0]
    np.testing.assert_array_equal(np.argsort(scores, kind="stable"), np.argsort(DATA.item_counts, kind="stable"))


@pytest.mark.parametrize("count", [0, 1, 200])
def test_pairs_score_as_in_the_full_ranking(count):
    model, (positions, items) = fitted(), np.random.default_rng(0).integers(0, [30, 120], (count, 2)).T
    np.testing.assert_array_equal(
        model.score_pairs(USERS, positions, items), model.score_items(USERS)[positions, items]
    )
