import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from kgrec.models.data import Allowed
from kgrec.models.evaluation.metrics import auc
from kgrec.models.fusion import heads, nominees
from kgrec.models.fusion.facts import MEDIATOR_DEGREE, GraphFeatures
from kgrec.models.fusion.lists import TARGETS, draw_lists, out_of_fold_lists
from kgrec.models.fusion.screening import Screen
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.signal_fitting import SignalFitter
from kgrec.models.fusion.signals import PAIR_SIGNALS, SIGNALS, SignalValues
from kgrec.models.fusion.spreads import FeatureWalk
from kgrec.models.fusion.standardiser import Standardiser
from kgrec.models.fusion.static import CLICK_PRIOR, RANKING_PRIOR
from kgrec.models.graph import Graph
from kgrec.models.numerics.index import VectorIndex
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.testing.planted import planted_dataset

DATA = planted_dataset().training
SETTINGS = FusionSettings(rank=16)
FITTED = SignalFitter(SETTINGS, 20.0, DATA.graph, None, 0).fit(DATA.positives, DATA.ratings)


def graph_of(n_items, triples):
    triples = np.array(sorted(triples))
    n_nodes, n_relations = triples[:, ::2].max() + 1, triples[:, 1].max() + 1
    return Graph(n_items, n_nodes, n_relations, triples, np.arange(len(triples)), np.arange(n_items))


def walk_from_first_item(graph):
    facts = GraphFeatures.of(graph)
    return FeatureWalk(facts.leaving, facts.arriving, np.ones(graph.n_items)).scores(
        csr_array(np.eye(1, graph.n_items, dtype=np.float32))
    )[0]


def test_films_meet_through_cast_nodes_and_direct_links():
    cast = [(0, 0, 4), (1, 0, 5), (4, 1, 6), (5, 1, 6)]
    reached = walk_from_first_item(graph_of(4, [*cast, (2, 2, 0)]))
    assert (reached > 0).tolist() == [True, True, True, False]
    assert reached.sum() == pytest.approx(1)


def test_a_hub_is_not_looked_through():
    n_items = MEDIATOR_DEGREE + 1
    facts = GraphFeatures.of(graph_of(n_items, [(item, 0, n_items) for item in range(n_items)]))
    assert facts.table.shape == (n_items, 1)


def test_an_items_own_value_is_not_in_its_neighbours_mean():
    facts = GraphFeatures.of(graph_of(3, [(0, 0, 3), (1, 0, 3)]))
    for means in facts.neighbour_means(np.array([1.0, 0.0, 5.0])):
        assert means[1] > 0.5
        np.testing.assert_allclose(means[[0, 2]], 0, atol=1e-6)


PRUNED = SignalFitter(FusionSettings(rank=16, weights_mb=0.02), 20.0, DATA.graph, None, 0).fit(
    DATA.positives, DATA.ratings
)


@given(st.integers(0, 10_000), st.sampled_from([FITTED, PRUNED]))
def test_a_screen_that_may_leave_nothing_out_gives_the_linear_scores(seed, signals):
    random = np.random.default_rng(seed)
    values = SignalValues(signals, csr_array((random.random((3, 120)) < random.random() ** 3).astype(np.float32)))
    inputs = values.inputs(np.tile(np.arange(120), (3, 1)))
    standardiser = Standardiser.of(inputs.reshape(-1, len(SIGNALS)))
    linear = random.standard_normal(len(SIGNALS), np.float32) * standardiser.deviations
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kgrec.models.fusion.screening.VECTOR_ERROR", 0)
        patch.setattr("kgrec.models.fusion.spreads.LEAST_EFFECT", 0)
        errors = Screen(signals, standardiser, linear).scores(values) - standardiser.apply(inputs) @ linear
    assert np.ptp(errors, axis=1).max() < 0.012 * np.abs(linear / standardiser.deviations)[:3].sum() + 1e-3


@given(st.integers(0, 10_000), st.sampled_from([FITTED, PRUNED]), st.sampled_from([0, 1, 200]))
def test_chosen_pairs_get_the_inputs_that_the_whole_catalogue_gives_them(seed, signals, n_pairs):
    random = np.random.default_rng(seed)
    history = csr_array((random.random((3, 120)) < random.random() ** 3).astype(np.float32))
    items, whole = random.integers(120, size=(3, n_pairs)), SignalValues(signals, history)
    for spread in whole.spreads:
        spread.whole()
    np.testing.assert_allclose(SignalValues(signals, history).inputs(items), whole.inputs(items), atol=1e-5)


def test_negatives_stand_for_all_items_outside_the_history():
    lists = draw_lists(FITTED, DATA.positives, csr_array(DATA.positives.shape), np.random.default_rng(0))
    assert lists.weights[:, TARGETS:].sum(1).mean() == pytest.approx(120 - DATA.positives.sum(1).mean(), rel=0.02)


def test_signals_have_not_seen_the_targets_that_they_score():
    noise = planted_dataset(structure=False).training
    folds = list(out_of_fold_lists(SignalFitter(SETTINGS, 20.0, noise.graph, None, 0), noise, np.random.default_rng(0)))
    assert len(folds) == SETTINGS.folds
    inputs, weights = (np.concatenate([getattr(fold, name) for fold in folds]) for name in ("inputs", "weights"))
    targets, drawn = inputs[:, :TARGETS][weights[:, :TARGETS] > 0], inputs[:, -1]
    labels = np.r_[np.ones(len(targets)), np.zeros(len(drawn))]
    for column in range(len(PAIR_SIGNALS)):
        assert auc(labels, np.r_[targets[:, column], drawn[:, column]]) < 0.55


def test_the_click_head_recovers_planted_weights():
    random = np.random.default_rng(0)
    inputs = random.standard_normal((20_000, len(CLICK_PRIOR)))
    head = heads.fit_click_head(inputs, random.random(len(inputs)) < expit(inputs[:, 1:3] @ [1.0, 0.5]), CLICK_PRIOR)
    assert [head["network"], head["prkg-di"], head["regression"]] == pytest.approx([0, 1, 0.5], abs=0.07)


def test_the_ranking_head_recovers_planted_weights_and_ignores_the_history():
    random = np.random.default_rng(0)
    inputs = random.standard_normal((3000, 12, len(RANKING_PRIOR)))
    allowed = np.tile(np.arange(12) < 10, (3000, 1))
    inputs[~allowed] = 50
    chances = softmax(np.where(allowed, inputs[..., 1:3] @ [1.0, 0.5], -np.inf), axis=1)
    head = heads.fit_ranking_head(inputs, random.multinomial(1, chances) > 0, allowed, RANKING_PRIOR)
    assert [head["network"], head["prkg-di"], head["regression"]] == pytest.approx([0, 1, 0.5], abs=0.07)


@given(st.integers(0, 10_000), st.sampled_from([1, 0.5, 0.02]))
def test_nominees_are_distinct_and_allowed_and_fill_a_list_where_any_could(seed, share):
    random = np.random.default_rng(seed)
    history = csr_array((random.random((3, 120)) < random.random() ** 3).astype(np.float32))
    values, allowed = SignalValues(FITTED, history), Allowed(history, random.random(120) < share)
    queries = random.standard_normal((3, FITTED.vectors.shape[1]), np.float32)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"BY_INDEX": 1, "BY_SPREAD": 3, "FEW_ALLOWED": 5}.items():
            patch.setattr(nominees, name, value)
        found = nominees.nominees(allowed, 10, VectorIndex(FITTED.vectors), queries, values.spreads, history)
    for items, is_open in zip(found, np.isfinite(allowed.mask(np.zeros(history.shape))), strict=True):
        items = items[items != NO_ITEM]
        assert is_open[items].all()
        assert len(set(items)) == len(items) >= min(10, is_open.sum())
