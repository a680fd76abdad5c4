from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from kgrec.models.contract import Run
from kgrec.models.data import Allowed, Interactions, Users
from kgrec.models.data.dataset import Part
from kgrec.models.data.trends import Timeline
from kgrec.models.evaluation.protocol import calibrate, evaluate
from kgrec.models.fitting import Supplies, fit_model, refit_model
from kgrec.models.fusion.timed.features import FEATURES, N_DENSE, Features, LinearScore
from kgrec.models.fusion.timed.rehearsal import rehearsals
from kgrec.models.testing.planted import planted_log

QUICK = {"fusion": {"embedding": "none", "transformer": False, "rank": 16}, "sasrec": {"dim": 16, "epochs": 2}}
log = cache(planted_log)


def fit(name, data, **settings):
    return fit_model(name, QUICK.get(name, {}) | settings, data, Run(), Supplies(QUICK.get))


@cache
def trained(name="fusion", **log_settings):
    return fit(name, log(**log_settings).training)


def ndcg(name, **log_settings):
    model, dataset = trained(name, **log_settings), log(**log_settings)
    return evaluate(model, calibrate(model, dataset), dataset, Part.TEST).metrics()["ndcg_at_10"]


@pytest.mark.parametrize("split", ["time", "leave-last-out"])
@pytest.mark.parametrize("repeats", [True, False])
def test_beats_each_baseline_on_a_log_with_order_seasons_and_repeats(split, repeats):
    figures = {name: ndcg(name, split=split, repeats=repeats) for name in ("fusion", "ease", "trending", "buy-again")}
    assert figures.pop("fusion") > 1.05 * max(figures.values()), figures


@pytest.mark.parametrize("name", ["trending", "buy-again", "sasrec", "fusion"])
def test_changing_later_events_changes_no_earlier_score(name):
    dataset = log()
    moment = np.median(dataset.holdout(Part.TEST).users.moments)
    is_later = (dataset.details.times > moment) & (dataset.rows.labels != 0)
    items = np.where(is_later, (dataset.rows.items + 7) % 120, dataset.rows.items)
    changed = replace(dataset, rows=replace(dataset.rows, items=items)).with_parts(dataset.parts)

    def early_scores(model, dataset):
        test = dataset.holdout(Part.TEST).known_to(dataset.n_warm_users)
        return model.score_items(test.users[np.flatnonzero(test.users.moments <= moment)])

    before = early_scores(trained(name), dataset)
    assert len(before) > 50
    np.testing.assert_array_equal(before, early_scores(fit(name, changed.training), changed))


def test_a_trend_within_the_training_rows_is_of_earlier_likes_alone():
    dataset, signals = log(split="leave-last-out"), trained(split="leave-last-out").blend.signals
    users = dataset.holdout(Part.TEST).users
    users, timeline = users[np.argsort(users.moments)[:1]], signals.timeline
    assert (timeline.times >= users.moments[0]).any()
    other = Timeline(np.where(timeline.times >= users.moments[0], 0, timeline.items), timeline.times, 120)
    items = np.arange(120)[None]
    np.testing.assert_array_equal(
        Features(signals, users).at(items), Features(replace(signals, timeline=other), users).at(items)
    )


def test_a_rehearsals_signals_are_fitted_before_its_queries():
    found = list(rehearsals(log().training, 20_000, np.random.default_rng(0)))
    assert len(found) == 4
    for rehearsal in found:
        end = max(rehearsal.events.times.max(), rehearsal.anonymous.times.max())
        assert all(end < holdout.users.moments.min() for holdout in rehearsal.holdouts)


def test_the_linear_score_of_the_catalogue_is_that_of_each_items_features():
    features = Features(trained().blend.signals, log().holdout(Part.TEST).users[:30])
    weights = np.random.default_rng(0).standard_normal(len(FEATURES), np.float32) * (np.arange(len(FEATURES)) < N_DENSE)
    expected = features.at(np.tile(np.arange(120), (30, 1))) @ weights
    np.testing.assert_allclose(LinearScore(features.signals, weights).whole(features), expected, atol=1e-3)


def test_the_order_of_a_history_matters():
    end = log().training.end
    events = Interactions.of(
        np.array([0, 0, 1, 1]), 2, np.array([12, 31, 31, 12]), end - np.array([9, 1, 9, 1]) * 10**7
    )
    scores = trained().score_items(Users(np.full(2, -1), events, np.full(2, end), 120))
    assert scores[0, 37] - scores[0, 18] > scores[1, 37] - scores[1, 18]


@pytest.mark.parametrize("split", ["time", "random"])
def test_a_narrow_filter_is_applied_before_the_shortlist(split):
    data = log().training
    data = replace(data, traits=replace(data.traits, split=split))
    run, few = Run(submodels={"prkg-di": trained("ease")} if split == "random" else {}), np.arange(120) % 15 == 0
    users = data.users(np.arange(40))
    short, whole = (fit_model("fusion", QUICK["fusion"] | {"shortlist": 120}, data, run) for _ in range(2))
    short.blend.settings = short.settings.model_copy(update={"shortlist": 8})
    lists = [model.retrieve(users, 4, Allowed(users.history, few)).items for model in (short, whole)]
    np.testing.assert_array_equal(*lists)


@pytest.mark.parametrize("split", ["time", "random"])
def test_a_list_past_the_shortlist_starts_with_every_shorter_one(split, monkeypatch):
    data = log().training
    data = replace(data, traits=replace(data.traits, split=split))
    run, users = Run(submodels={"prkg-di": trained("ease")} if split == "random" else {}), data.users(np.arange(40))
    model, allowed = fit_model("fusion", QUICK["fusion"] | {"shortlist": 8}, data, run), Allowed(users.history)
    for name in ("nominees.BY_INDEX", "nominees.BY_SPREAD", "model.BY_INDEX"):
        monkeypatch.setattr(f"kgrec.models.fusion.{name}", 6)
    monkeypatch.setattr("kgrec.models.fusion.nominees.FEW_ALLOWED", 0)
    for large in (1000, 80):
        monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", large)
        whole = model.retrieve(users, 120, allowed)
        assert (whole.scores[:, 1:] <= whole.scores[:, :-1]).all()
        for items, had in zip(whole.items, users.history.toarray(), strict=True):
            assert sorted(items[items >= 0]) == np.flatnonzero(had == 0).tolist()
        for k in (5, 8, 9, 30):
            np.testing.assert_array_equal(model.retrieve(users, k, allowed).items, whole.items[:, :k])


def test_prices_and_words_reach_the_features():
    data = log().training
    descriptions = [f"kind{item % 6} thing" for item in range(120)]
    attributes = pa.table({"description": descriptions, "Unit Price": [None, *range(1, 120)]})
    signals = fit("fusion", replace(data, catalogue=replace(data.catalogue, attributes=attributes))).blend.signals
    users = Users(
        np.array([-1]), Interactions.of(np.zeros(1), 1, np.array([6]), data.end - 1), np.array([data.end]), 120
    )
    inputs = dict(zip(FEATURES, Features(signals, users).at(np.array([[12, 13, 0]]))[0].T, strict=True))
    assert inputs["words last"][0] > inputs["words last"][1] == 0
    assert inputs["item price"].tolist() == pytest.approx([np.log(12 / 60), np.log(13 / 60), 0])


def test_a_transformer_that_adds_nothing_is_dropped():
    useless = fit("popularity", replace(log().training, events=log().training.events.take(slice(1))))
    useless.log_counts.scores[:] = 0
    settings = QUICK["fusion"] | {"transformer": "auto"}
    assert fit_model("fusion", settings, log().training, Run(submodels={"sasrec": useless})).submodels == {}


@pytest.mark.parametrize("split", ["time", "leave-last-out"])
def test_a_catalogue_that_counts_as_large_is_fitted_about_as_well_from_few_nominees(split, monkeypatch):
    usual, dataset = ndcg("fusion", split=split), log(split=split)
    monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 80)
    for name in ("BY_INDEX", "BY_SPREAD"):
        monkeypatch.setattr(f"kgrec.models.fusion.nominees.{name}", 10)
    model = fit("fusion", dataset.training, shortlist=20)
    assert evaluate(model, calibrate(model, dataset), dataset, Part.TEST).metrics()["ndcg_at_10"] > 0.9 * usual


def test_a_refit_moves_on_from_its_twins_network_and_leaves_the_twin_as_it_was():
    twin, users = trained(), log().holdout(Part.TEST).users[:20]
    before, refitted = twin.score_items(users), refit_model(twin, log().before_test, Run())
    np.testing.assert_array_equal(twin.score_items(users), before)
    old, new = twin.blend.network.first.ravel(), refitted.blend.network.first.ravel()
    assert 0.7 < np.corrcoef(old, new)[0, 1] < 1
