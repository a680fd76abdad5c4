"""The metrics against scikit-learn and trec_eval."""

import math

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from kgrec.models.contract import Run
from kgrec.models.data.dataset import Part
from kgrec.models.evaluation.metrics import CUTOFFS, auc, f1, grouped_auc, parse_ranking_metric, ranking_metric
from kgrec.models.evaluation.protocol import calibrate, evaluate
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import planted_dataset

TREC_NAMES = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut"}

scores_with_ties = st.sampled_from([0.0, 0.25, 0.5, 1.0]) | st.floats(0, 1)
rows = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1), scores_with_ties), min_size=1, max_size=40)


def columns(rows):
    return (np.array(column) for column in zip(*rows, strict=True))


def trec_eval(relevant, lists, name, k):
    """Each user's figure, from their held-out items and their ranked ones."""
    judgements = {str(user): {str(item): 1 for item in items} for user, items in enumerate(relevant)}
    run = {str(user): {str(item): -float(n) for n, item in enumerate(items)} for user, items in enumerate(lists)}
    figures = pytrec_eval.RelevanceEvaluator(judgements, {f"{TREC_NAMES[name]}.{k}"}).evaluate(run)
    return np.array([figures[user][f"{TREC_NAMES[name]}_{k}"] for user in judgements])


@given(rows)
def test_auc_and_f1_equal_scikit_learns(rows):
    _, labels, scores = columns(rows)
    assert f1(labels, scores) == pytest.approx(f1_score(labels, scores >= 0.5, zero_division=0))
    if len(set(labels)) == 2:
        assert auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    else:
        assert math.isnan(auc(labels, scores))


@given(rows)
def test_grouped_auc_equals_scikit_learns_in_each_group_with_both_labels(rows):
    groups, labels, scores = columns(rows)
    masks = [groups == group for group in np.unique(groups)]
    expected = [roc_auc_score(labels[mask], scores[mask]) for mask in masks if len(set(labels[mask])) == 2]
    assert grouped_auc(groups, labels, scores) == pytest.approx(expected)


@given(
    st.lists(st.tuples(st.sets(st.integers(0, 14), min_size=1), st.permutations(range(15))), min_size=1, max_size=4),
    st.integers(1, 15),
    st.integers(1, 20),
)
def test_ranking_metrics_equal_trec_evals(users, places, k):
    relevant, lists = [items for items, _ in users], [order[:places] for _, order in users]
    hits = np.array([[item in items for item in listed] for items, listed in zip(relevant, lists, strict=True)])
    n_relevant = np.array([len(items) for items in relevant])
    expected = {name: trec_eval(relevant, lists, name, k) for name in TREC_NAMES}
    precision, recall = expected["precision"], expected["recall"]
    expected["f_measure"] = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    for name, figures in expected.items():
        assert ranking_metric(name, k, hits, n_relevant) == pytest.approx(figures)


def test_the_whole_protocol_equals_the_libraries_on_lists_made_by_hand():
    dataset = planted_dataset()
    data, rows = dataset.training, dataset.rows
    model = fit_model("ease", {"regularisation": 20}, data, Run())
    result = evaluate(model, calibrate(model, dataset), dataset, Part.TEST)
    metrics, test = result.metrics(), result.pairs
    scores = model.score_items(data.users(np.arange(data.n_users)))

    relevant, lists = [], []
    for user in np.unique(test.users[test.labels == 1]):
        liked = (rows.users == user) & (rows.labels == 1)
        works = data.graph.editions
        hidden = set(works[rows.items[liked & (dataset.parts != Part.TEST)]])
        wanted = [item for item in rows.items[liked & (dataset.parts == Part.TEST)] if works[item] not in hidden]
        ranked = [item for item in np.argsort(-scores[user], kind="stable") if works[item] not in hidden]
        if wanted:
            relevant.append(np.array(wanted))
            lists.append([item for place, item in enumerate(ranked) if works[item] not in works[ranked[:place]]])
    for name in TREC_NAMES:
        for k in CUTOFFS:
            assert metrics[f"{name}_at_{k}"] == pytest.approx(trec_eval(relevant, lists, name, k).mean())
    assert metrics["auc"] == pytest.approx(roc_auc_score(test.labels, scores[test.users, test.items]))
    assert metrics["f1"] == pytest.approx(f1_score(test.labels, result.probabilities >= 0.5))


@pytest.mark.parametrize(
    ("metric", "parsed"),
    [("ndcg_at_20", ("ndcg", 20)), ("f_measure_at_5", ("f_measure", 5)), ("auc", None), ("ndcg_at_", None)],
)
def test_parsing_a_metrics_name(metric, parsed):
    assert parse_ranking_metric(metric) == parsed
