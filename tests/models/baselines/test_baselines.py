"""What the nine trained baselines promise beyond the contract."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_array

from kgrec.models.contract import Run
from kgrec.models.data import Users
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.testing.planted import bundle_of, planted_dataset
from kgrec.models.zoo import model_class, new_model
from tests.support.graphs import graph_of

GRAPH_BASELINES = ["cke", "per", "ripplenet", "kgcn", "kgnn-ls", "kgat", "ckan"]
BASELINES = ["bpr", "lightgcn", *GRAPH_BASELINES]
QUICK = {"dim": 16, "epochs": 10, "batch_size": 256, "learning_rate": 0.02, "validate_every": 5}
DATASET = planted_dataset()
DATA = DATASET.training
SOME = DATA.users(np.arange(20))


def fit(name, data=DATA, objective="ndcg_at_20", **settings):
    model = new_model(name, QUICK | settings)
    model.fit(data, Run(objective=objective))
    return model


trained = cache(fit)


@pytest.mark.parametrize("name", BASELINES)
def test_learns_to_rank_under_a_ranking_objective(name):
    assert validation_score(trained(name), DATA, "recall_at_20") > 0.45  # Chance is 0.18.


@pytest.mark.parametrize("name", BASELINES)
def test_learns_as_published(name):
    published = sys.modules[model_class(name).__module__].PAPER_SETTINGS
    assert validation_score(fit(name, objective="auc", **published | QUICK), DATA, "auc") > 0.65


@pytest.mark.parametrize("name", BASELINES)
def test_a_known_users_scores_follow_the_history_passed(name):
    rows = np.arange(0, 60, 6)  # They like genre 0.
    before = DATA.users(rows)
    longer = before.history.toarray()
    longer[:, 1:49:6] = 1
    change = trained(name).score_items(Users.from_matrix(rows, csr_array(longer))) - trained(name).score_items(before)
    assert change[:, 49::6].mean() > change[:, 48::6].mean()


@pytest.mark.parametrize("name", BASELINES)
def test_pairs_score_as_in_lists_with_or_without_history(name):
    users = Users.from_matrix(
        np.array([3, -1, 5, -1]), csr_array(SOME.history[:4].toarray() * np.float32([[1], [1], [0], [0]]))
    )
    scores = trained(name).score_items(users)
    assert np.isfinite(scores).all()
    pairs = trained(name).score_pairs(users, *np.divmod(np.arange(480), 120))
    np.testing.assert_allclose(pairs, scores.ravel(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", GRAPH_BASELINES)
def test_the_graph_carries_a_share_of_the_scores_only_where_it_has_facts(name):
    assert np.abs(trained(name).graph_scores(SOME)).mean() > 1e-3
    no_graph = DATA.with_graph(graph_of([], 120, 120, 0))
    np.testing.assert_allclose(fit(name, no_graph, epochs=1).graph_scores(SOME), 0, atol=1e-5)


@pytest.mark.parametrize("name", GRAPH_BASELINES)
def test_trains_on_a_graph_that_is_one_hub(name):
    n_nodes = 20_000
    hub = graph_of([(node, int(node >= 120), n_nodes - 1) for node in range(n_nodes)], 120, n_nodes, 2)
    assert np.isfinite(fit(name, DATA.with_graph(hub), epochs=1, dim=4).score_items(SOME)).all()


@pytest.mark.parametrize("name", BASELINES)
def test_trains_under_the_softmax_with_shared_negatives(name):
    assert validation_score(fit(name, loss="softmax", n_negatives=8, epochs=5), DATA, "recall_at_20") > 0.3


def test_saved_models_score_without_numba(tmp_path):
    for name in BASELINES:
        bundle_of(trained(name), DATASET).save(tmp_path / name)
    script = """
import sys
from pathlib import Path
import numpy as np
from kgrec.models.bundle import Bundle
from kgrec.models.data import Users
for folder in Path(sys.argv[1]).iterdir():
    bundle = Bundle.load(folder)
    users = Users.from_matrix(np.array([0]), bundle.history.matrix(120)[:1])
    print(bundle.model.score_items(users).shape == bundle.model.graph_scores(users).shape)
print("numba" in sys.modules)
"""
    answer = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert answer.stdout.split() == ["True"] * len(BASELINES) + ["False"]
