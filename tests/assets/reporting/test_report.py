import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.metrics import roc_auc_score

from kgrec.assets.promotion.manual import promote
from kgrec.assets.reporting.accuracy import paired_tests
from kgrec.assets.reporting.champion import forward_section
from kgrec.assets.reporting.charts import image
from kgrec.assets.reporting.data_quality import graph_section
from kgrec.assets.reporting.links import links_section
from kgrec.assets.reporting.outcomes import variety
from kgrec.assets.reporting.page import Page
from kgrec.assets.reporting.table import MOST_ROWS
from kgrec.assets.summary import Summary
from kgrec.assets.tables import read_table
from kgrec.models.data.dataset import Part
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.estimates import mean_over_users
from kgrec.models.testing.planted import planted_dataset, planted_log
from tests.support.days import Shop, until
from tests.support.stage_outputs import store
from tests.support.stored import bring_up, stored_workspace

TITLE = "=1+1 <script>alert({})</script>\x1b[2J"
MODELS = ["popularity", "item-knn", "transe-cf"]
SETTINGS = (
    f"models={MODELS}",
    "params.transe-cf.dim=8",
    "refit=false",
    "published=lastfm",
    'graph.path="graph.nt"',
    'studies=["graph"]',
)


class Parsed(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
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
    assert "img" in page.tags and page.tags.count("script") == 1
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "=1+1 <script>alert(" in page.text
    assert table(report, "doubtful-links").index.str.startswith("'=1+1").all()
    assert not [path.name for path in report.folder.iterdir() if "\x1b" in path.read_text(encoding="utf-8")]


def test_every_table_comes_in_three_forms_and_all_is_in_mlflow(workspace, report):
    names = {path.name for path in report.folder.iterdir()}
    stems = {"leaderboard", "paired-tests", "recall", "variety", "user-slices", "item-slices", "cost", "funnel"}
    assert names >= {f"{stem}.{suffix}" for stem in stems for suffix in ("csv", "md", "tex")} | {"report.html"}
    logged = partial(workspace.registry.client.list_artifacts, report.summary.counts["mlflow run"])
    assert {file.path for file in logged()} == {"report.html", "tables"}
    assert {file.path.removeprefix("tables/") for file in logged("tables")} == names - {"report.html", "page.json"}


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

    def outcome(model, is_baseline, auc, ndcg):
        metrics = {("valid", "auc"): auc, ("valid", "ndcg_at_20"): ndcg}
        estimates = {"auc": figure, "ndcg_at_20": figure}
        return SimpleNamespace(model=model, is_baseline=is_baseline, metrics=metrics, estimates=estimates)

    outcomes = [outcome("popularity", True, 0.8, 0.1), outcome("ease", True, 0.7, 0.2), outcome("cke", False, 1, 1)]
    assert [row["against"] for row in paired_tests(outcomes, "auc").rows] == ["popularity", "ease"]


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

    other_data = stored_workspace(tmp_path, planted_dataset(seed=1), *settings, "promotion.max_fall=1")
    assert hint in Parsed(bring_up(other_data, "report")[0].folder).text


def test_the_graph_verdict_is_the_same_model_with_and_without_under_todays_settings(workspace, report):
    assert "Not measured" in Parsed(report.folder).text
    study = pd.read_csv(bring_up(workspace, "study-graph")[0].folder / "table.csv", index_col="graph")["ndcg_at_20"]
    verdict = f"transe-cf with the graph, less itself without: {study['true graph'] - study['no graph']:+.4f}"
    assert verdict in Parsed(bring_up(workspace, "report")[0].folder).text

    changed = stored_workspace(
        workspace.project.base, planted_dataset(), *SETTINGS, "params.transe-cf.dim=4", title=TITLE
    )
    text = Parsed(bring_up(changed, "report")[0].folder).text
    assert "Not measured" in text and "was run with other settings" in text


def test_with_ratings_alone_no_graph_gets_credit(tmp_path):
    dataset = planted_dataset()
    bare = replace(dataset, catalogue=replace(dataset.catalogue, graph=dataset.catalogue.graph.emptied()))
    workspace = stored_workspace(
        tmp_path, bare, 'models=["popularity", "transe-cf"]', 'studies=["graph"]', "refit=false"
    )
    report = bring_up(workspace, "report")[0]
    text = Parsed(report.folder).text
    assert "There is no graph" in text and "linked" not in text.lower()
    assert set(table(report, "leaderboard")["graph"]) == {"no"}
    with pytest.raises(KgrecError, match="no graph to study"):
        bring_up(workspace, "study-graph")

    popularity = workspace.registry.aliases()["popularity"]
    assert f"Version {popularity}: popularity" not in text
    promote(workspace.registry, popularity, pinned=True)
    assert f"Version {popularity}: popularity" in Parsed(bring_up(workspace, "report")[0].folder).text


def test_every_doubtful_link_is_listed_most_rated_first_with_its_correction(workspace, report):
    doubtful, ratings = table(report, "doubtful-links"), stored(workspace, "ratings", "ratings")["item"].value_counts()
    assert len(doubtful) == 118 and len(table(report, "unlinked-items")) == 2
    assert doubtful["ratings"].is_monotonic_decreasing
    first = doubtful.iloc[0]
    assert first["ratings"] == ratings[first["item"]] == ratings.max()
    assert (first.name[-6:], first["name"][-6:], first["runner_up_name"][-6:]) == ("(1984)", "(1985)", "(2009)")
    assert (first["line"], first["line_for_none"]) == ('{0},"m,0{0}"'.format(first["item"]), f"{first['item']},none")


def test_on_a_phone_the_page_fits_and_links_can_be_searched(report):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 390, "height": 800})
        dialogs = []
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.goto((report.folder / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        scales = page.eval_on_selector_all("img", "images => images.map(each => each.width / each.naturalWidth)")
        assert min(scales) > 0.9
        rows = page.locator("#doubtful-links tbody tr:visible")
        expect(rows).to_have_count(100)
        page.get_by_role("button", name="Show more").click()
        expect(rows).to_have_count(118)
        page.get_by_label("Search: Doubtful").fill("I077 1984")
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("i077,none")
    assert not dialogs


def test_on_an_event_log_repeats_and_newcomers_are_shown_apart(tmp_path):
    workspace = stored_workspace(tmp_path, planted_log(), 'models=["buy-again", "ease"]', "refit=false")
    report, dataset = bring_up(workspace, "report")[0], workspace.stored_dataset()
    test, text = dataset.holdout(Part.TEST), Parsed(report.folder).text
    assert "split by time" in text and f"could hold them: {test.n_unreachable} test positives" in text

    lists = stored(workspace, "ease", "rankings").groupby("user")["item"].agg(list)
    items, gains = np.array(dataset.catalogue.items.ids), 1 / np.log2(np.arange(2, 22))
    fitted_on = set(stored(workspace, "splits", "splits").query("label == 1 and part != 'test'")["user"])
    figures = []
    for place, user in enumerate(dataset.users.names(test.numbers)):
        if targets := set(items[test.targets[[place]].indices]):
            had, listed = set(items[test.past.take(np.array([place])).items]), lists[user][:20]
            kinds = {"repeats": targets & had, "new_items": targets - had}
            row = {kind: len(wanted & set(listed)) / len(wanted) for kind, wanted in kinds.items() if wanted}
            group = "known" if user in fitted_on else "newcomers" if had else "first_visit"
            row[group] = gains @ np.isin(listed, list(targets)) / gains[: len(targets)].sum()
            if new := kinds["new_items"]:
                fresh = [item for item in lists[user] if item not in had][:20]
                row["new_items_alone"] = gains @ np.isin(fresh, list(new)) / gains[: len(new)].sum()
            figures.append(row)
    expected = pd.DataFrame(figures).mean()
    shown = pd.concat([table(report, name).loc["ease"] for name in ("repeats", "newcomers")])
    assert {"repeats", "known", "first_visit"} <= set(expected.index)
    # Only the lists with repeats off know that another edition of an item is no new one.
    assert shown["new_items_alone"] == pytest.approx(expected.pop("new_items_alone"), abs=0.005)
    assert shown[expected.index].to_dict() == pytest.approx(expected.to_dict(), abs=1e-5)


def test_where_test_items_are_new_auc_is_explained_and_given_without_them(tmp_path):
    log = planted_log()
    is_new = (log.rows.items < 40) & (log.parts != Part.TEST) & (log.rows.labels != 0)
    workspace = stored_workspace(tmp_path, log.with_parts(log.parts, ~is_new), 'models=["popularity"]', "refit=false")
    report = bring_up(workspace, "report")[0]
    assert "Judge by the lists" in Parsed(report.folder).text
    splits, scores = stored(workspace, "splits", "splits"), stored(workspace, "popularity", "predictions")
    known = scores[scores["item"].isin(splits.query("label == 1 and part != 'test'")["item"])]
    figures = table(report, "leaderboard").loc["popularity"]
    assert figures["known_auc"] == pytest.approx(roc_auc_score(known["label"], known["score"]), abs=1e-5)
    positives = splits.query("label == 1").groupby(["part", "gate"]).size()
    assert sorted(table(report, "parts")["positives"]) == sorted(positives)


def test_embeddings_that_were_not_trained_get_no_row():
    outputs = {"embeddings-transe-200": SimpleNamespace(summary=Summary(0, 0), seconds=0.0)}
    assert [each.name for each in graph_section(planted_dataset(), outputs).blocks] == ["relations"]


def test_a_long_table_of_links_is_cut_on_the_page_and_whole_in_its_file(tmp_path):
    items = [f"i{number}" for number in range(MOST_ROWS + 5)]
    links = [(item, "", "no match", 0, "Title", "", "", "", 0) for item in items]
    folder = store(tmp_path, links=links, catalogue=[(item,) for item in items], ratings=[("u", "i7")])
    section = links_section(dict.fromkeys(("links", "catalogue", "ratings"), folder))
    lines, page = section.blocks[-1].csv().splitlines(), Page("shop", "", [], [section]).html()
    assert len(lines) == 1 + len(items) and lines[1].startswith("Title,i7,1,")
    assert page.count("<tr hidden>") == MOST_ROWS and f"has all {len(items):,}" in page


def test_each_champions_score_on_later_events_is_plotted_beside_trending():
    figures = {"version": "3", "model": "ease", "metric": "ndcg_at_20", "users": 9, "trending": 0.1, "margin": 0.05}
    days = [figures | {"day": "2011-11-03", "champion": 0.3}, figures | {"day": "2011-11-05", "champion": 0.25}]
    chart, by_day = forward_section(days).blocks
    assert [(line.name, line.y) for line in chart.panels[0].series] == [
        ("champion", [0.3, 0.25]),
        ("trending", [0.1, 0.1]),
    ]
    assert b"Nov" in image(chart.panels, "svg")
    assert [str(row[-1]) for row in by_day.cells()] == ["+0.1500 ± 0.0500", "+0.2000 ± 0.0500"]


def test_between_comparisons_the_links_are_todays(tmp_path):
    shop = Shop(tmp_path, 'models = ["popularity"]\ngraph.path = "graph.nt"\npromotion.compare_under_rows = 0')
    for day in (92, 93):
        shop.run("promotion.compare_after_change=1", data=until(day))
        report = bring_up(shop.workspace, "report")[0]
    assert shop.workspace.store.require("popularity").kept_for
    n_listed = sum(table(report, name)["ratings"].sum() for name in ("doubtful-links", "unlinked-items"))
    assert n_listed == len(stored(shop.workspace, "ratings", "ratings"))


def test_between_comparisons_a_model_promoted_by_hand_is_the_one_winner(tmp_path):
    shop = Shop(tmp_path, 'models = ["popularity", "ease"]\npromotion.compare_under_rows = 0')
    shop.run(data=until(92))
    assert "of the winner, ease" in Parsed(bring_up(shop.workspace, "report")[0].folder).text
    promote(shop.registry, shop.workspace.store.require("popularity").summary.counts["version"], pinned=False)
    shop.run("promotion.compare_after_change=1", data=until(93))
    text = Parsed(bring_up(shop.workspace, "report")[0].folder).text
    assert shop.workspace.store.require("ease").kept_for
    assert "of the winner, popularity" in text and "of the winner, ease" not in text


def test_a_winner_that_left_the_models_is_still_reported(tmp_path):
    bring_up(stored_workspace(tmp_path, planted_dataset(), 'models=["item-knn"]', "refit=false"), "champion")
    workspace = stored_workspace(tmp_path, planted_dataset(), 'models=["popularity"]', "refit=false")
    with workspace.project.config.open("a") as config:  # As an override alone, the change would be a trial.
        config.write('models = ["popularity"]\nrefit = false')
    assert "of the winner, item-knn (incumbent)" in Parsed(bring_up(workspace, "report")[0].folder).text


def test_planning_does_not_import_matplotlib():
    code = "import sys, kgrec.assets.plan.analysis; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
