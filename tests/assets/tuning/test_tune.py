from dataclasses import replace

import numpy as np
import pytest

from kgrec.assets.project import read_toml, tuned_path
from kgrec.assets.tuning.tune import tune
from kgrec.models.data import Pairs
from kgrec.models.data.dataset import Part
from kgrec.models.errors import KgrecError
from kgrec.models.testing.planted import planted_dataset
from tests.support.stored import bring_up, nested_runs, stored_workspace


def tuned(workspace, model="item-knn", minutes=10, trials=5):
    return tune(workspace, model, workspace.stored_inputs(), minutes, trials)


def test_the_result_is_logged_resumed_and_used_by_a_run(tmp_path):
    workspace = stored_workspace(tmp_path, planted_dataset(), 'models=["item-knn"]', "params.item-knn.neighbours=30")
    untuned = bring_up(workspace, "item-knn")[0].summary.counts["valid ndcg_at_20"]
    first = tuned(workspace, trials=3)
    result = tuned(workspace, trials=7)
    assert (first.completed, result.completed) == (4, 11)
    assert result.score >= first.score and result.score > result.untuned_score == untuned
    assert set(result.settings) == {"shrinkage", "compare", "popularity"}
    assert "shrinkage = " in str(result)

    registry = workspace.registry
    newest = registry.client.search_runs([registry.experiment_id], "attributes.run_name = 'tune item-knn'")[0]
    assert newest.data.metrics["valid_ndcg_at_20"] == result.score
    assert [run.data.params["neighbours"] for run in nested_runs(workspace, newest.info.run_id)] == ["30"] * 7

    model, computed = bring_up(workspace, "item-knn")
    assert computed and model.summary.counts["valid ndcg_at_20"] == result.score


def test_gate_and_test_rows_change_nothing(tmp_path):
    dataset = planted_dataset()
    rows, held_out = dataset.rows, dataset.parts >= Part.GATE
    flipped = replace(dataset, rows=Pairs(rows.users, rows.items, np.where(held_out, 1 - rows.labels, rows.labels)))
    results = []
    for each in (dataset, flipped):
        workspace = stored_workspace(tmp_path, each)
        results.append(tuned(workspace))
        results[-1].path.unlink()
    assert results[0] == results[1]


def test_earlier_settings_stay_only_while_they_beat_the_defaults(tmp_path):
    workspace = stored_workspace(tmp_path, planted_dataset())
    path, other = tuned_path(workspace.project.config), "# Mine.\n[datasets.books.params.ease]\nregularisation = 3.0\n"
    path.write_text(f"{other}[datasets.films.params.item-knn]\nneighbours = 1\n")
    result = tuned(workspace, minutes=0)
    assert (result.settings, result.score, result.completed) == ({}, result.untuned_score, 2)
    assert "Nothing beat" in str(result)
    assert other in path.read_text() and "item-knn" not in path.read_text()

    better = tuned(workspace, trials=10).settings
    assert read_toml(path)["datasets"]["films"]["params"]["item-knn"] == better
    # Another seed makes it a new search, which begins with what the last one found.
    assert tuned(stored_workspace(tmp_path, planted_dataset(), "seed=1"), minutes=0).settings == better


def test_a_neural_model_is_pruned_and_its_runs_end_cleanly(tmp_path):
    settings = "params.bpr={epochs=8, dim=16, n_negatives=1, batch_size=512}"
    workspace = stored_workspace(tmp_path, planted_dataset(), settings)
    result = tuned(workspace, "bpr", trials=8)
    assert result.pruned > 0 and result.completed + result.pruned == 9
    runs = workspace.registry.client.search_runs([workspace.registry.experiment_id])
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert sum(run.data.tags.get("kgrec.stopped") == "pruned" for run in runs) == result.pruned


@pytest.mark.parametrize(("model", "message"), [("popularity", "no settings to tune"), ("ease", "fixes every setting")])
def test_nothing_to_search_is_refused(tmp_path, model, message):
    workspace = stored_workspace(tmp_path, planted_dataset(n_users=20), "params.ease.regularisation=5")
    with pytest.raises(KgrecError, match=message):
        tuned(workspace, model)
