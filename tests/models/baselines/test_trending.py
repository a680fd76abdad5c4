from dataclasses import replace

import numpy as np

from kgrec.models.contract import Run
from kgrec.models.data import Allowed, Interactions, Users
from kgrec.models.data.interactions import DAY
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import planted_dataset, planted_log


def test_without_times_trending_is_popularity():
    data = planted_dataset().training
    trending, popularity = (fit_model(name, None, data, Run()) for name in ("trending", "popularity"))
    np.testing.assert_allclose(*(model.score_items(data.users(np.arange(2))) for model in (trending, popularity)), 1e-6)


def test_buy_again_lists_the_users_own_items_by_weight_and_age_and_then_the_trend():
    data = planted_log().training
    model = fit_model("buy-again", {"half_life": 10}, data, Run())
    items, ages, weights = np.array([[4, 40, 5], [4, 30, 5], [7, 3, 5], [9, 2, 1], [7, 1, 5]]).T
    events = Interactions.of(np.zeros(5), 1, items, data.end - ages * DAY, weights=weights)
    users = Users(np.array([-1]), events, np.array([data.end]), 120)
    order = np.argsort(-model.score_items(users)[0], kind="stable").tolist()
    trend = np.argsort(-model.submodels["trending"].score_items(users)[0], kind="stable")
    assert order == [7, 4, 9, *(item for item in trend if item not in items)]


def test_lists_at_moments_inside_the_timeline_are_those_of_the_dense_scores(monkeypatch):
    monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 10)
    data = planted_log().training
    users = data.users(np.arange(60))
    users = replace(users, moments=np.linspace(data.timeline.times[0], data.end, 60).astype(np.int64))
    for name in ("trending", "buy-again"):
        model = fit_model(name, {"half_life": 2}, data, Run())
        for allowed in (Allowed(users.history), Allowed(users.history * 0 > 0, np.arange(120) % 9 == 0)):
            exact = allowed.best(model.score_items(users), 8)
            np.testing.assert_allclose(model.retrieve(users, 8, allowed).scores, exact.scores, rtol=1e-4, atol=1e-9)
