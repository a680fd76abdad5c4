"""What every recommender must do."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

from kgrec.models.bundle import Bundle
from kgrec.models.contract import Run
from kgrec.models.data import Pairs, Users
from kgrec.models.data.dataset import Part, build_dataset
from kgrec.models.evaluation.protocol import calibrate, evaluate
from kgrec.models.fitting import fit_model
from kgrec.models.recommender import Recommender
from kgrec.models.settings import Between
from kgrec.models.zoo import MODELS, model_class, new_model
from tests.support.planted import bundle_of, planted_dataset

DATASET = planted_dataset()
EVERYONE = DATASET.training.users(np.arange(DATASET.n_warm_users))

pytestmark = pytest.mark.parametrize("name", MODELS)


def quick(name, epochs):
    small = {"dim": 16, "epochs": epochs, "batch_size": 256, "learning_rate": 0.02}
    fields = model_class(name).Settings.model_fields
    return {key: value for key, value in small.items() if key in fields}


def fit(name, data, epochs=2, **run):
    parts = {part: quick(part, epochs) for part in model_class(name).submodel_names}
    return fit_model(name, quick(name, epochs), data, Run(objective="auc", **run), parts)


@cache
def trained(name):
    return fit(name, DATASET.training, epochs=12)


def held_out_metrics(model, dataset):
    return evaluate(model, calibrate(model, dataset), dataset, Part.TEST).metrics()


def test_beats_chance_on_planted_structure(name):
    metrics = held_out_metrics(trained(name), DATASET)
    least_auc, least_recall = (0.55, 0.22) if name == "popularity" else (0.7, 0.35)
    assert metrics["auc"] > least_auc
    assert metrics["recall_at_20"] > least_recall  # Chance is 20 in about 110.


def test_scores_chance_on_random_labels(name):
    noise = planted_dataset(structure=False)
    assert held_out_metrics(fit(name, noise.training), noise)["auc"] == pytest.approx(0.5, abs=0.06)


def test_one_seed_gives_one_result_whatever_the_test_and_gate_rows(name):
    rows, held_out = DATASET.rows, DATASET.parts >= Part.GATE
    flipped = Pairs(rows.users, rows.items, np.where(held_out, 1 - rows.labels, rows.labels))
    keep = ~held_out | (np.arange(len(rows)) % 2 == 0)
    other = build_dataset(
        DATASET.users.ids, DATASET.catalogue, flipped.where(keep), DATASET.ratings[keep], DATASET.parts[keep]
    )
    first, second = fit(name, DATASET.training), fit(name, other.training)
    np.testing.assert_array_equal(first.score_items(EVERYONE), second.score_items(EVERYONE))


def test_save_and_load_give_equal_scores(name, tmp_path):
    model = trained(name)
    bundle_of(model, DATASET).save(tmp_path)
    loaded = Bundle.load(tmp_path).model
    pairs = np.arange(100), np.arange(100)
    np.testing.assert_allclose(loaded.score_items(EVERYONE), model.score_items(EVERYONE), atol=1e-5)
    np.testing.assert_allclose(loaded.score_pairs(EVERYONE, *pairs), model.score_pairs(EVERYONE, *pairs), atol=1e-5)


def test_an_answer_does_not_depend_on_its_batch(name):
    model, alone = trained(name), DATASET.training.users(np.array([7]))
    np.testing.assert_allclose(model.score_items(alone)[0], model.score_items(EVERYONE)[7], rtol=1e-3, atol=1e-4)
    item = np.array([3])
    np.testing.assert_allclose(
        model.score_pairs(alone, np.array([0]), item), model.score_pairs(EVERYONE, np.array([7]), item), atol=1e-3
    )


def test_newcomers_are_scored_from_their_history(name):
    history = np.zeros((3, DATASET.shape[1]), np.float32)
    history[0, 0:48:6] = history[1, 1:49:6] = 1
    newcomers = Users(np.full(3, -1), csr_array(history))
    scores = trained(name).score_items(newcomers)
    assert scores.dtype == np.float32
    assert np.isfinite(scores).all()
    assert np.isfinite(trained(name).graph_scores(newcomers)).all()
    if name != "popularity":
        liking_of_genre_zero = scores[:, 48::6].mean(1) - scores[:, 49::6].mean(1)
        assert liking_of_genre_zero[0] > liking_of_genre_zero[1]


def test_serves_unknown_ids_and_more_than_the_catalogue(name):
    recommender = Recommender(bundle_of(trained(name), DATASET))
    answer = recommender.recommend(user="nobody", liked=["i000", "no such item"], k=1000)
    items = [row.item for row in answer.items]
    assert list(answer.unknown) == ["no such item"]
    assert len(set(items)) == len(items) == 118  # Less the liked item and one of two editions.


def test_refits_on_all_rows_with_frozen_choices(name):
    twin = trained(name)
    everything = DATASET.everything()
    parts = {part: trained(part) for part in twin.submodel_names}
    model = fit(name, everything, epochs=12, choices=json.loads(json.dumps(twin.choices)), parts=parts)
    assert model.choices == twin.choices
    assert np.isfinite(model.score_items(everything.users(np.arange(everything.n_users)))).all()


def test_trains_without_a_graph(name):
    data = replace(DATASET.training, graph=DATASET.training.graph.emptied())
    assert np.isfinite(fit(name, data, epochs=1).score_items(EVERYONE)).all()


def test_settings_are_described_and_the_search_space_is_valid(name):
    kind = model_class(name)
    assert kind.name == name
    assert all(field.description for field in kind.Settings.model_fields.values())
    assert kind.search_space or name == "popularity"
    for key, space in kind.search_space.items():
        for value in (space.low, space.high) if isinstance(space, Between) else space:
            new_model(name, {key: value})
