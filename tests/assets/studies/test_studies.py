import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kgrec.assets.plan.analysis import analysis_stages
from kgrec.assets.reporting.charts import Chart, image
from kgrec.assets.studies.definitions import STUDIES
from kgrec.assets.studies.findings import compare, study_chart, study_table, trial_row
from kgrec.assets.studies.fitter import varied_model
from kgrec.assets.studies.running import distinct_fits, run_study
from kgrec.assets.studies.study import Fit, Study, Trial
from kgrec.assets.studies.trials import TrialResult
from kgrec.assets.tables import read_table
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.estimates import mean_over_users
from kgrec.models.testing.planted import planted_dataset, planted_log
from tests.support.stored import bring_up, nested_runs, stored_workspace

GRAPH_ONLY = ('models=["transe-cf"]', "params.transe-cf={dim=16, ratio=[0, 10], popularity=0, neighbours=60}")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    return stored_workspace(
        folder,
        planted_dataset(n_items=400),
        *GRAPH_ONLY,
        'studies=["graph", "seeds", "cold-items"]',
        "published=lastfm",
    )


def test_the_graph_study_finds_a_planted_graph_and_starts_from_the_datasets_model(workspace):
    study, _ = bring_up(workspace, "study-graph")
    rows = pd.read_csv(study.folder / "table.csv", index_col="graph")
    assert rows["verdict"].dropna().to_dict() == dict.fromkeys(["shuffled graph", "no graph"], "worse on this seed")
    assert rows.loc["true graph", "auc"] > 0.7 > 0.56 > rows.loc["shuffled graph", "auc"]
    assert (study.folder / "plot.png").read_bytes().startswith(b"\x89PNG")

    metrics = (
        read_table(bring_up(workspace, "transe-cf")[0].folder, "metrics").to_pandas().set_index(["part", "metric"])
    )
    assert rows.loc["true graph", "auc"] == pytest.approx(metrics.loc[("test", "auc"), "value"], abs=1e-6)
    assert rows.loc["true graph", "valid"] == pytest.approx(metrics.loc[("valid", "ndcg_at_20"), "value"], abs=1e-6)

    runs = nested_runs(workspace, study.summary.counts["mlflow run"])
    logged = {run.data.params["data"]: run.data.metrics["test_auc"] for run in runs}
    assert logged == pytest.approx(rows["auc"].to_dict(), abs=1e-6)
    assert not bring_up(workspace, "study-graph")[1]


def test_the_seeds_study_gives_the_mean_and_spread_of_its_runs(workspace):
    study, _ = bring_up(workspace, "study-seeds")
    values = [run.data.metrics["test_auc"] for run in nested_runs(workspace, study.summary.counts["mlflow run"])]
    row = pd.read_csv(study.folder / "table.csv").iloc[0]
    assert len(set(values)) == 3
    assert (row["auc"], row["auc_sd"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)), rel=1e-5)


def test_the_graph_finds_cold_items(workspace):
    row = pd.read_csv(bring_up(workspace, "study-cold-items")[0].folder / "table.csv").iloc[0]
    assert row["cold_recall"] / row["chance"] == pytest.approx(row["lift"], rel=1e-4)
    assert row["lift"] > 1.3


def test_under_a_time_split_a_study_tests_as_the_pipeline_does(tmp_path):
    settings = ('models=["trending", "transe-cf"]', "params.transe-cf.dim=8", 'studies=["graph", "cold-items"]')
    workspace = stored_workspace(tmp_path, planted_log(), *settings, "repeats=1")
    rows = pd.read_csv(bring_up(workspace, "study-graph")[0].folder / "table.csv", index_col="graph")
    metrics = read_table(bring_up(workspace, "transe-cf")[0].folder, "metrics").to_pandas()
    (tested,) = metrics.query("part == 'test' and metric == 'ndcg_at_20'")["value"]
    assert rows.loc["true graph", "ndcg_at_20"] == pytest.approx(tested, abs=1e-6)

    lift = pd.read_csv(bring_up(workspace, "study-cold-items")[0].folder / "table.csv", index_col="model")["lift"]
    assert lift.notna().all()


def test_a_study_that_failed_resumes_and_other_data_or_settings_start_afresh(tmp_path, tmp_path_factory):
    def fitted(workspace, *more):
        trials = [Trial({"k": k}, Fit("item-knn", {"neighbours": k})) for k in (5, 10)]
        study = Study("Neighbours", lambda workspace: [*trials, *more])
        return run_study(workspace, "k", study, workspace.stored_inputs(), tmp_path_factory.mktemp("out")).counts[
            "fitted"
        ]

    workspace = stored_workspace(tmp_path, planted_dataset(), "device=cuda:99")
    with pytest.raises(KgrecError, match="cuda:99"):
        fitted(workspace, Trial({"k": 0}, Fit("bpr")))
    assert fitted(workspace, Trial({"k": 15}, Fit("item-knn", {"neighbours": 15}))) == 1
    assert fitted(stored_workspace(tmp_path, planted_dataset(), "params.item-knn.shrinkage=1")) == 2
    assert fitted(stored_workspace(tmp_path, planted_dataset(seed=1))) == 2
    assert len(list(workspace.scratch("trials").iterdir())) == 1


@pytest.mark.parametrize("name", STUDIES)
def test_each_study_has_valid_distinct_trials_a_table_and_a_plot(workspace, name):
    study = STUDIES[name]
    trials = study.trials(workspace)
    assert len(distinct_fits(workspace, trials)) >= len(trials) == len({str(trial.labels) for trial in trials})

    figure = mean_over_users(np.arange(3), np.array([0.1, 0.2, 0.6]), 3)
    results = [TrialResult(0.5, dict.fromkeys(("ndcg_at_20", *study.metrics), value), figure) for value in (0.2, 0.4)]
    rows = [trial_row(trial, results, results) for trial in trials]
    assert study_table(name, study, trials, rows, "ndcg_at_20", 2).markdown().count("0.3000 ± 0.1414") >= len(trials)
    assert b"</svg>" in image(Chart.from_json(study_chart(study, trials, rows, "ndcg_at_20").to_json()).panels, "svg")


def test_a_trial_changes_only_what_it_names(workspace):
    settings = varied_model(workspace, "transe-cf", {"dim": 100}).settings
    assert (settings.dim, settings.neighbours) == (100, 60)


def test_an_unknown_study_names_the_nearest(tmp_path):
    workspace = stored_workspace(tmp_path, planted_dataset(n_users=20), 'studies=["hop"]')
    with pytest.raises(KgrecError, match="Did you mean 'hops'"):
        list(analysis_stages(workspace))


def test_where_only_seeds_vary_a_comparison_is_a_paired_t_test():
    first, second = [0.30, 0.34, 0.31], [0.28, 0.29, 0.27]
    sides = [[mean_over_users(np.arange(9), np.full(9, value), 9) for value in side] for side in (first, second)]
    difference, margin = compare(*sides)
    interval = stats.ttest_rel(first, second).confidence_interval()
    assert (difference - margin, difference + margin) == pytest.approx(tuple(interval))
