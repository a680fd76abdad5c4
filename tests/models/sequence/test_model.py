import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from kgrec.models.contract import Run
from kgrec.models.data import Allowed, TrainingData, Users
from kgrec.models.data.interactions import DAY, Interactions
from kgrec.models.data.traits import LogTraits
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.cold_items import cold_item_recall, hold_out_items
from kgrec.models.fitting import fit_model
from kgrec.models.sequence.items import periods_of, trend_table
from kgrec.models.testing import ModelContract
from kgrec.models.testing.contract import log, ratings
from kgrec.models.testing.planted import planted_catalogue
from kgrec.models.zoo import new_model

SMALL = {"dim": 16, "learning_rate": 0.02, "epochs": 12}


class TestSasRec(ModelContract):
    model = "sasrec"

    def test_order_means_nothing_under_a_random_split(self):
        items = np.random.default_rng(0).permutation(120)[:50]
        scores = self.trained().score_items(asking([items, items[::-1]]))
        assert_allclose(scores[0], scores[1], atol=1e-5)

    def test_a_large_catalogue_keeps_the_probabilities_and_the_scores_of_repeats(self, monkeypatch):
        model, end = self.trained_in_time(), log().training.end
        users = asking([[3, 9, 3], [4], [5, 5]], moments=np.array([end, end - 20 * DAY, end]))
        pairs, anything = (np.array([0, 0, 1, 2]), np.array([3, 8, 8, 5])), Allowed(users.history * 0 > 0)
        probabilities, best = model.score_pairs(users, *pairs), anything.best(model.score_items(users), 9)
        monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 10)
        assert_allclose(model.score_pairs(users, *pairs), probabilities, atol=1e-3)
        assert_allclose(model.retrieve(users, 9, anything).scores, best.scores, atol=1e-4)

    def test_an_empty_history_gets_the_trend(self):
        scores = self.trained_in_time().score_items(asking([[]], moments=log().training.end))
        assert np.corrcoef(scores[0], log().training.trend)[0, 1] > 0.9


def asking(histories, moments=0):
    users = np.repeat(np.arange(len(histories)), [len(history) for history in histories])
    events = Interactions.of(users, len(histories), np.concatenate(histories))
    return Users(np.full(len(histories), -1), events, np.broadcast_to(moments, len(histories)), 120)


def training_data(items, times=0, repeats=False):
    """From [users, events] arrays."""
    users = np.repeat(np.arange(len(items)), items.shape[1])
    events = Interactions.of(users, len(items), items.ravel(), np.broadcast_to(times, items.shape).ravel())
    traits = LogTraits("leave-last-out", timed=True, repeats=repeats)
    return TrainingData(planted_catalogue(), events, events.matrix(120), traits=traits)


def test_the_next_item_follows_the_latest_and_the_gap_to_the_moment_of_asking():
    random = np.random.default_rng(0)
    after, is_late = random.permuted(np.tile(np.arange(120), (2, 1)), axis=1), random.integers(2, size=(600, 8))
    items = [random.integers(120, size=600)]
    for column in is_late.T[1:]:
        items.append(after[column, items[-1]])
    data = training_data(np.stack(items, 1), np.cumsum(np.where(is_late, 30 * DAY, 60_000), 1), repeats=True)
    model = fit_model("sasrec", SMALL | {"dim": 32, "dropout": 0.1, "epochs": 25}, data, Run())
    histories = [[(item + 50) % 120, item] for item in range(120)]
    for expected, gap in zip(after, (60_000, 30 * DAY), strict=True):
        assert (model.score_items(asking(histories, gap)).argmax(1) == expected).mean() > 0.7


def test_habits_older_than_the_window_are_recommended_again():
    random = np.random.default_rng(0)
    habits = random.integers(120, size=(200, 1))
    items = np.where(random.random((200, 20)) < 0.4, habits, random.integers(120, size=(200, 20)))
    model = fit_model("sasrec", SMALL | {"window": 2, "epochs": 4}, training_data(items, repeats=True), Run())
    assert model.score_items(asking([[7, 7, 7, 7, 1, 2, 3]])).argmax() == 7


def test_a_new_item_is_placed_by_its_facts():
    split = hold_out_items(ratings())
    data = split.dataset.training
    model, control = (
        fit_model("sasrec", SMALL, each, Run()) for each in (data, data.with_graph(data.graph.shuffled(0)))
    )
    assert cold_item_recall(model, split, k=3).recall > 1.5 * cold_item_recall(control, split, k=3).recall
    users = data.users(np.arange(5))
    unexplained = (model.score_items(users) - model.graph_scores(users))[:, split.items]
    assert_allclose(unexplained - unexplained[:, :1], 0, atol=1e-4)


def test_the_trend_at_a_moment_counts_no_like_of_that_moment_or_later():
    items, times = np.random.default_rng(0).integers(120, size=(50, 10)), np.arange(10) * DAY
    tables = []
    for each in (items, np.where(times >= 6 * DAY, 0, items)):
        data = training_data(each, times)
        vars(data.timeline)["half_life"] = 4.0
        starts, trends = trend_table(data, order=True)
        tables.append(trends[periods_of(np.array([6 * DAY, 10 * DAY]), starts)])
    assert_array_equal(tables[0][0], tables[1][0])
    assert tables[1][1].argmax() == 0


def test_an_interrupted_fit_resumes_to_the_same_model(tmp_path):
    data, settings, path = log().training, SMALL | {"epochs": 4}, tmp_path / "checkpoint"

    def interrupt(epoch, figures):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_model("sasrec", settings, data, Run(checkpoint=path, on_epoch=interrupt))
    assert path.exists()
    resumed, whole = (fit_model("sasrec", settings, data, run) for run in (Run(checkpoint=path), Run()))
    assert_array_equal(resumed.score_items(data.valid.users), whole.score_items(data.valid.users))
    assert not path.exists()


def test_histories_of_one_event_give_finite_scores():
    data = training_data(np.arange(100)[:, None])
    assert np.isfinite(fit_model("sasrec", SMALL, data, Run()).score_items(asking([[3], []]))).all()


def test_mistakes_name_their_remedy():
    with pytest.raises(ValidationError, match="must divide dim"):
        new_model("sasrec", {"dim": 10, "heads": 4})
    with pytest.raises(KgrecError, match="Lower its learning_rate"):
        fit_model("sasrec", SMALL | {"learning_rate": 1e30}, log().training, Run())
