import subprocess
import sys
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from kgrec.assets.reporting.accuracy import PairedTests
from kgrec.assets.reporting.outcomes import variety
from kgrec.assets.tables import read_table
from kgrec.models.evaluation.estimates import mean_over_users
from kgrec.models.testing.planted import planted_dataset
from tests.support.stored import bring_up, stored_workspace

TITLE = "=1+1 <script>alert({})</script>"
MODELS = ["popularity", "item-knn", "transe-cf"]
SETTINGS = (f"models={MODELS}", "params.transe-cf.dim=8", "refit=false", "published=lastfm")


class Parsed(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return stored_workspace(tmp_path_factory.mktemp("report"), planted_dataset(), *SETTINGS, title=TITLE)


@pytest.fixture
def report(workspace):
    return bring_up(workspace, "report")[0]


def table(report, name):
    return pd.read_csv(report.folder / f"{name}.csv", index_col=0)


def stored(workspace, asset, name):
    return read_table(workspace.store.require(asset).folder, name).to_pandas()


def test_the_page_is_self_contained_and_a_title_stays_text(report):
    page = Parsed(report.folder)
    assert "img" in page.tags and "script" not in page.tags
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "=1+1 <script>alert(" in page.text
    assert table(report, "doubtful-links")["title"].str.startswith("'=1+1").all()


def test_every_table_comes_in_three_forms_and_all_is_in_mlflow(workspace, report):
    names = {path.name for path in report.folder.iterdir()}
    stems = {"leaderboard", "paired-tests", "recall", "variety", "user-slices", "item-slices", "cost", "funnel"}
    assert names >= {f"{stem}.{suffix}" for stem in stems for suffix in ("csv", "md", "tex")} | {"report.html"}
    logged = workspace.registry.client.list_artifacts(report.summary.counts["mlflow run"])
    assert {file.path for file in logged} == names


def test_the_leaderboard_equals_the_metrics_table(workspace, report):
    metrics = stored(workspace, "metrics", "metrics").query("part == 'test'").set_index(["model", "metric"])["value"]
    leaderboard = table(report, "leaderboard")
    assert leaderboard["ndcg_at_20"].is_monotonic_decreasing
    for metric in ("auc", "f1", "user_auc", "recall_at_20", "ndcg_at_20"):
        assert leaderboard[metric].to_dict() == pytest.approx(metrics[:, metric].to_dict(), abs=1e-6)
        assert leaderboard[f"{metric}_margin"].between(0.001, 0.1).all()
    published = table(report, "published")
    assert published.loc["prkg-di", "published_auc"] == 0.855
    assert published.loc["item-knn", "auc"] == leaderboard.loc["item-knn", "auc"]


def test_graph_models_are_tested_against_the_best_graph_free_one(report):
    tests, auc = table(report, "paired-tests"), table(report, "leaderboard")["auc"]
    assert set(tests["model"]) == {"transe-cf"}
    assert tests.loc["AUC", "difference"] == pytest.approx(auc["transe-cf"] - auc["item-knn"], abs=1e-5)


def test_each_metric_has_its_own_model_to_beat():
    figure = mean_over_users(np.arange(2), np.array([0.1, 0.3]), 2)

    def outcome(model, uses_graph, auc, ndcg):
        metrics = {("valid", "auc"): auc, ("valid", "ndcg_at_20"): ndcg}
        estimates = {"auc": figure, "ndcg_at_20": figure}
        return SimpleNamespace(model=model, uses_graph=uses_graph, metrics=metrics, estimates=estimates)

    outcomes = [outcome("popularity", False, 0.8, 0.1), outcome("ease", False, 0.7, 0.2), outcome("cke", True, 1, 1)]
    assert [row["against"] for row in PairedTests(outcomes, "auc").rows] == ["popularity", "ease"]


def test_slices_equal_a_count_over_the_stored_tables(workspace, report):
    liked = stored(workspace, "splits", "splits").query("label == 1")
    train, test = liked.query("part == 'train'"), liked.query("part == 'test'")
    test = test.merge(stored(workspace, "item-knn", "rankings").query("rank <= 20"), how="left", on=["user", "item"])
    test = test.assign(found=test["rank"].notna())
    activity, popularity = (test[key].map(train[key].value_counts()) for key in ("user", "item"))
    light = activity <= activity.groupby(test["user"]).first().quantile(1 / 3, "higher")
    rare = popularity <= train["item"].map(train["item"].value_counts()).quantile(1 / 3, "higher")
    for name, band, rows in (("user-slices", "light", light), ("item-slices", "rare", rare)):
        expected = test[rows].groupby("user")["found"].mean().mean()
        assert table(report, name).loc["item-knn", band] == pytest.approx(expected, abs=1e-6)


def test_variety():
    counts = np.array([7, 3, 1, 0])
    assert variety(np.array([[0, 1], [2, 3]]), counts, 7) == {"coverage": 1, "gini": 0, "novelty": 1.5}
    assert variety(np.array([[0, -1], [0, -1]]), counts, 7) == {"coverage": 0.25, "gini": 0.75, "novelty": 0}


def test_a_study_shows_once_it_is_finished_and_until_the_data_changes(tmp_path):
    settings = ('models=["popularity"]', 'studies=["seeds"]', "refit=false", "objective=recall_at_50")
    workspace, hint = stored_workspace(tmp_path, planted_dataset(), *settings), "kgrec study films seeds"
    assert hint in Parsed(bring_up(workspace, "report")[0].folder).text
    assert not bring_up(workspace, "report")[1]

    bring_up(workspace, "study-seeds")
    report, computed = bring_up(workspace, "report")
    assert computed and hint not in Parsed(report.folder).text
    assert table(report, "study-seeds")["recall_at_50"].equals(table(report, "leaderboard")["recall_at_50"])

    other_data = stored_workspace(tmp_path, planted_dataset(seed=1), *settings)
    assert hint in Parsed(bring_up(other_data, "report")[0].folder).text


def test_planning_does_not_import_matplotlib():
    code = "import sys, kgrec.assets.plan.analysis; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
