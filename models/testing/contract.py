"""What every recommender must do, as tests for pytest to collect."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from kgrec.models.bundle import Bundle
from kgrec.models.contract import Model, Run
from kgrec.models.data import Allowed, TrainingData, Users
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.protocol import calibrate, evaluate
from kgrec.models.fitting import Supplies, fit_for_test, fit_model, refit_model
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.recommender import Recommender
from kgrec.models.settings import Between
from kgrec.models.testing.planted import bundle_of, planted_dataset, planted_log
from kgrec.models.zoo import Kind, model_class, new_model

RUN = Run(objective="auc")
ratings, log = cache(planted_dataset), cache(planted_log)


class ModelContract:
    """Subclass it in a test file, under a name that starts with `Test`, and set `model`."""

    model: ClassVar[Kind]
    """A name, a dotted path or a class."""
    settings: ClassVar[dict[str, Any]] = {}
    """For the small planted data. Any `dim`, `epochs`, `batch_size` and `learning_rate` are set to suit it."""
    is_personal: ClassVar[bool] = True
    """False for a model that gives every newcomer the same new items."""

    @classmethod
    def fit(cls, data: TrainingData, epochs: int = 2) -> Model[Any]:
        def quick(kind: Kind) -> dict[str, Any]:
            small = {"dim": 16, "epochs": epochs, "batch_size": 256, "learning_rate": 0.02}
            return {key: value for key, value in small.items() if key in model_class(kind).Settings.model_fields}

        return fit_model(cls.model, quick(cls.model) | cls.settings, data, RUN, Supplies(settings=quick))

    @classmethod
    @cache
    def trained(cls) -> Model[Any]:
        return cls.fit(ratings().training, epochs=12)

    @classmethod
    @cache
    def trained_in_time(cls) -> Model[Any]:
        return cls.fit(log().training)

    def fitted_pairs(self) -> list[tuple[Model[Any], Dataset, Users]]:
        """The model of ratings and the model of an event log, each with its data and some queries."""
        both = (self.trained(), ratings()), (self.trained_in_time(), log())
        return [(model, data, data.holdout(Part.TEST).known_to(data.n_warm_users).users) for model, data in both]

    def test_beats_chance_on_planted_structure(self) -> None:
        metrics = _test_metrics(self.trained(), ratings())
        least_auc, least_recall = (0.7, 0.35) if self.is_personal else (0.55, 0.22)
        assert metrics["auc"] > least_auc, metrics
        assert metrics["recall_at_20"] > least_recall, metrics  # Chance is 20 in about 110.

    def test_scores_chance_on_random_labels(self) -> None:
        noise = ratings(structure=False)
        assert_allclose(_test_metrics(self.fit(noise.training), noise)["auc"], 0.5, atol=0.06)

    def test_one_seed_gives_one_result_whatever_the_test_and_gate_rows(self) -> None:
        for dataset, first in ((ratings(), self.fit(ratings().training)), (log(), self.trained_in_time())):
            rows, is_late = dataset.rows, dataset.parts >= Part.GATE
            items = np.where(is_late, (rows.items + 1) % dataset.shape[1], rows.items)
            parts = np.where(is_late & (np.arange(len(rows)) % 3 == 0), Part.TEST, dataset.parts)
            other = replace(dataset, rows=replace(rows, items=items)).with_parts(parts)
            everyone = dataset.training.users(np.arange(dataset.n_warm_users))
            assert_array_equal(first.score_items(everyone), self.fit(other.training).score_items(everyone))

    def test_save_and_load_give_equal_scores(self, tmp_path: Path) -> None:
        pairs = np.arange(100), np.arange(100)
        for model, dataset, users in self.fitted_pairs():
            bundle_of(model, dataset).save(tmp_path / dataset.traits.split)
            loaded = Bundle.load(tmp_path / dataset.traits.split).model
            assert_allclose(loaded.score_items(users), model.score_items(users), atol=1e-5)
            assert_allclose(loaded.score_pairs(users, *pairs), model.score_pairs(users, *pairs), atol=1e-5)

    def test_an_answer_does_not_depend_on_its_batch(self) -> None:
        for model, _, users in self.fitted_pairs():
            alone, item = users[7:8], np.array([3])
            assert_allclose(model.score_items(alone)[0], model.score_items(users)[7], rtol=1e-3, atol=1e-4)
            together = model.score_pairs(users, np.array([7]), item)
            assert_allclose(model.score_pairs(alone, np.array([0]), item), together, atol=1e-3)

    def test_retrieval_gives_the_best_allowed_items_in_the_order_of_their_scores(self) -> None:
        for model, _, users in self.fitted_pairs():
            users, few = users[:20], np.arange(users.n_items) % 7 == 0
            allowed = Allowed(users.history, few)
            items = model.retrieve(users, 5, allowed).items
            scores = allowed.mask(model.score_items(users))
            best = -np.sort(-scores, axis=1)[:, :5]
            assert_allclose(np.take_along_axis(scores, items, 1), best, rtol=1e-3, atol=1e-4)
            assert_allclose(model.score_candidates(users, items), best, rtol=1e-3, atol=1e-4)

    def test_a_large_catalogue_keeps_the_rules_and_the_best_items(self, monkeypatch: Any) -> None:
        for model, _, users in self.fitted_pairs():
            users, numbers = users[:40], np.arange(users.n_items)
            with monkeypatch.context() as patch:
                patch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 10)
                scores, graph_scores = model.score_items(users), model.graph_scores(users)
                for flags in (None, numbers % 3 > 0, numbers % 40 == 0):
                    allowed = Allowed(users.history, flags)
                    found, exact = model.retrieve(users, 10, allowed), allowed.best(scores.copy(), 10)
                    assert_array_equal(allowed.permits(found.items), exact.items != NO_ITEM)
                    theirs = np.where(found.items == NO_ITEM, -np.inf, np.take_along_axis(scores, found.items, 1))
                    assert_allclose(found.scores, theirs, rtol=1e-3, atol=1e-4)
                    assert (theirs >= exact.scores[:, -1:] - 1e-4).mean() >= 0.98
                items = np.tile(numbers[::9], (len(users), 1))
                assert_allclose(model.score_candidates(users, items), scores[:, ::9], rtol=1e-3, atol=1e-4)
                assert_allclose(model.graph_candidates(users, items), graph_scores[:, ::9], rtol=1e-3, atol=1e-4)

    def test_newcomers_are_scored_from_their_history(self) -> None:
        history = np.zeros((3, ratings().shape[1]), np.float32)
        history[0, 0:48:6] = history[1, 1:49:6] = 1
        newcomers = Users.from_matrix(np.full(3, -1), csr_array(history))
        scores = self.trained().score_items(newcomers)
        assert scores.dtype == np.float32
        assert np.isfinite(scores).all()
        assert np.isfinite(self.trained().graph_scores(newcomers)).all()
        if self.is_personal:
            liking_of_genre_zero = scores[:, 48::6].mean(1) - scores[:, 49::6].mean(1)
            assert liking_of_genre_zero[0] > liking_of_genre_zero[1]

    def test_serves_unknown_ids_and_more_than_the_catalogue(self) -> None:
        recommender = Recommender(bundle_of(self.trained(), ratings()))
        answer = recommender.recommend(user="nobody", liked=["i000", "no such item"], k=1000)
        items = [row.item for row in answer.items]
        assert list(answer.unknown) == ["no such item"]
        assert len(set(items)) == len(items) == 118  # Less the liked item and one of two editions.

    def test_is_tested_served_and_explained_on_an_event_log(self) -> None:
        dataset, twin = log(), self.trained_in_time()
        model, calibrator = fit_for_test(twin, dataset, RUN), calibrate(twin, dataset)
        assert evaluate(model, calibrator, dataset, Part.TEST, dataset.before_test).metrics()["recall_at_20"] > 0.1
        recommender = Recommender(Bundle.evaluated(model, calibrator, dataset, dataset.before_test))
        assert all(place.reasons for place in recommender.recommend("u007", k=3, explain=True).items)

    def test_refits_on_all_rows_with_frozen_choices(self) -> None:
        twin, everything = self.trained(), ratings().everything()
        model = refit_model(twin, everything, RUN)
        assert model.choices == json.loads(json.dumps(twin.choices))
        assert np.isfinite(model.score_items(everything.users(np.arange(everything.n_users)))).all()

    def test_trains_without_a_graph(self) -> None:
        data = ratings().training.with_graph(ratings().training.graph.emptied())
        assert np.isfinite(self.fit(data, epochs=1).score_items(data.users(np.arange(data.n_users)))).all()

    def test_settings_are_described_and_the_search_space_is_valid(self) -> None:
        kind = model_class(self.model)
        assert model_class(kind.name) is kind
        assert all(field.description for field in kind.Settings.model_fields.values())
        for key, space in kind.search_space.items():
            for value in (space.low, space.high) if isinstance(space, Between) else space:
                new_model(kind, {key: value})


def _test_metrics(model: Model[Any], dataset: Dataset) -> dict[str, float]:
    return evaluate(model, calibrate(model, dataset), dataset, Part.TEST).metrics()
