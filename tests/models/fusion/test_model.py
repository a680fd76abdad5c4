import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

from kgrec.models.contract import Run
from kgrec.models.data import Allowed, Interactions, TrainingData, Users
from kgrec.models.data.dataset import Part
from kgrec.models.data.holdout import build_holdout
from kgrec.models.data.interactions import NO_PAIRS
from kgrec.models.data.queries import Editions
from kgrec.models.evaluation.cold_items import cold_item_recall, hold_out_items
from kgrec.models.evaluation.protocol import calibrate, evaluate
from kgrec.models.fitting import fit_model, refit_model
from kgrec.models.graph import Graph
from kgrec.models.testing.planted import planted_dataset
from kgrec.models.zoo import new_model

DATASET = planted_dataset()
DATA = DATASET.training
EVERYONE = DATA.users(np.arange(DATA.n_users))


def fit(data, choices=None, **settings):
    """Any model can take PRKG-DI's place, and item-kNN is the quickest."""
    run = Run(submodels={"prkg-di": fit_model("item-knn", {}, data, Run())}, choices=choices)
    return fit_model("fusion", {"embedding": "none", "rank": 32, "epochs": 8} | settings, data, run)


@cache
def trained(**settings):
    return fit(DATA, **settings)


def held_out(model):
    return evaluate(model, calibrate(model, DATASET), DATASET, Part.TEST).metrics()


def test_beats_ease_on_lists_and_on_clicks():
    fusion, ease = held_out(trained()), held_out(fit_model("ease", {}, DATA, Run()))
    for metric in ("ndcg_at_20", "auc", "user_auc"):
        assert fusion[metric] > ease[metric]


def test_stored_negatives_change_nothing():
    model = fit(replace(DATA, negatives=NO_PAIRS))
    assert model.choices == trained().choices
    np.testing.assert_array_equal(model.score_items(EVERYONE), trained().score_items(EVERYONE))


def test_a_refit_keeps_the_scale_that_the_frozen_calibrator_expects():
    everything = DATASET.everything()
    refitted = fit(everything, choices=json.loads(json.dumps(trained().choices)))
    unrated = DATASET.rows.where(DATASET.rows.labels == 0)
    before = trained().score_pairs(EVERYONE, unrated.users, unrated.items)
    after = refitted.score_pairs(everything.users(EVERYONE.rows), unrated.users, unrated.items)
    assert after.std() == pytest.approx(before.std(), rel=0.25)
    assert after.mean() == pytest.approx(before.mean(), abs=0.25 * float(before.std()))


def test_a_short_shortlist_keeps_the_top_of_the_list():
    assert held_out(trained(shortlist=30))["ndcg_at_10"] > 0.95 * held_out(trained())["ndcg_at_10"]


@pytest.mark.parametrize("weights_mb", [64, 0.02])
def test_a_shortlist_of_a_third_of_the_items_holds_the_exact_top_ten(weights_mb):
    model, unseen = trained(shortlist=40, weights_mb=weights_mb), Allowed(EVERYONE.history)
    found, exact = model.retrieve(EVERYONE, 10, unseen), unseen.best(model.score_items(EVERYONE), 10)
    assert np.isclose(found.scores, exact.scores, atol=1e-4).mean() > 0.98


def test_pairs_may_come_in_any_order():
    random = np.random.default_rng(0)
    positions, items = random.integers(len(EVERYONE), size=50), random.integers(DATA.n_items, size=50)
    forwards = trained().score_pairs(EVERYONE, positions, items)
    backwards = trained().score_pairs(EVERYONE, positions[::-1], items[::-1])
    np.testing.assert_allclose(backwards[::-1], forwards, atol=1e-5)
    assert np.isfinite(trained().score_pairs(EVERYONE, positions[:1], items[:1])).all()


def test_items_with_facts_and_no_ratings_are_recommended():
    split = hold_out_items(planted_dataset(n_items=240))
    assert cold_item_recall(fit(split.dataset.training), split, k=4).lift > 3


def test_facts_carry_more_of_the_score_for_items_that_share_them():
    history = csr_array(np.isin(np.arange(120), [0, 6, 12, 18])[None].astype(np.float32))
    shares = trained().graph_scores(Users.from_matrix(np.array([-1]), history))[0]
    assert shares[24:114:6].mean() > max(shares[25:115:6].mean(), 0)


def test_relation_weights_are_shares_of_the_relations_that_items_have():
    weights = dict(zip(DATASET.catalogue.relations, trained().relation_weights(DATA.users(np.array([0]))), strict=True))
    assert sum(weights.values()) == pytest.approx(1)
    assert min(weights["genre"], weights["director"]) > 0.1


def test_without_a_graph_nothing_is_put_down_to_facts():
    model = fit(DATA.with_graph(DATA.graph.emptied()))
    assert not model.graph_scores(EVERYONE).any()
    assert model.relation_weights(DATA.users(np.array([0]))) is None


@pytest.mark.parametrize("liked", [[[1]], [[1, 0], [0, 1]], [[1, 1, 1], [1, 1, 1]], [[1, 1, 0], [0, 1, 0]]])
def test_fits_tiny_data_with_no_validation_rows(liked):
    positives = csr_array(np.array(liked, np.float32))
    n_items = positives.shape[1]
    graph = Graph(n_items, n_items, 0, np.zeros((0, 3), np.int64), np.zeros(0, np.int64), np.arange(n_items))
    nobody = Interactions.from_matrix(positives[:0])
    valid = build_holdout(np.empty(0, int), nobody, nobody, np.empty(0, int), Editions(graph.editions), False)
    data = replace(TrainingData.from_matrix(graph, positives), valid=valid)
    model, users = fit(data), data.users(np.arange(data.n_users))
    assert np.isfinite(model.score_items(users)).all()
    assert np.isfinite(model.score_pairs(users, np.array([0]), np.array([0]))).all()


def test_shares_its_embedding_with_transe_cf():
    assert new_model("fusion").wanted_embedding() == new_model("transe-cf").wanted_embedding()


def test_a_submodel_stays_only_if_it_adds_to_lists_or_clicks():
    def kept(submodel):
        return list(
            fit_model("fusion", {"embedding": "none", "rank": 16}, DATA, Run(submodels={"prkg-di": submodel})).submodels
        )

    assert kept(fit_model("item-knn", {}, DATASET.everything(), Run())) == ["prkg-di"]  # It has seen the answers.
    assert kept(fit_model("popularity", {}, DATA, Run())) == []


def test_a_refit_keeps_its_twins_network_and_reads_the_new_rows():
    refitted = refit_model(trained(), DATASET.everything(), Run())
    assert refitted.blend.network is trained().blend.network
    assert (
        refitted.blend.signals.item_signal("popularity").sum() > trained().blend.signals.item_signal("popularity").sum()
    )


def test_a_catalogue_that_counts_as_large_is_fitted_about_as_well(monkeypatch):
    usual = held_out(trained())["ndcg_at_20"]
    monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 80)
    assert held_out(fit(DATA))["ndcg_at_20"] > 0.9 * usual
