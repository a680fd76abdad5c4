"""The whole pipeline, from raw files to answers, through the README's commands."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from kgrec.assets.storage.store import Store
from kgrec.assets.tables import read_table
from kgrec.pipelines.demo.world import make_world
from tests.support.manual import ROOT, examples
from tests.support.projects import Folder, recomputed
from tests.support.servers import free_port, running

PACKAGES = ("models", "assets", "pipelines")
MODELS = {"popularity", "trending", "buy-again", "ease", "transe-cf", "prkg-di", "fusion"}


@pytest.fixture(scope="module")
def installed_wheel(tmp_path_factory):
    """Built from a copy, so that the checkout gains no build folder."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return site


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, installed_wheel):
    checkout = Folder(tmp_path_factory.mktemp("checkout"), "demo")
    return checkout, checkout.kgrec("demo", env=os.environ | {"PYTHONPATH": str(installed_wheel)})


@pytest.fixture(scope="module")
def demo(first_run):
    return Folder(first_run[0].path / "kgrec-demo", "demo")


def test_the_wheel_holds_every_file(installed_wheel):
    def files(folder):
        paths = (path for name in PACKAGES for path in (folder / name).rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(folder) for path in paths if path.is_file()}

    assert files(installed_wheel / "kgrec") == files(ROOT)


def test_ends_with_the_metric_table_and_next_steps_and_no_chatter(first_run):
    checkout, done = first_run
    assert {line.split()[0] for line in done.stdout.splitlines() if re.search(r"0\.\d{4}", line)} == MODELS
    assert "Next steps" in done.stdout
    assert "synthetic" in done.stderr
    assert not re.search("WARN|INFO|DEBUG|Warning", done.stdout + done.stderr)
    assert [path.name for path in checkout.path.iterdir()] == ["kgrec-demo"]


@pytest.mark.parametrize("page", ["README.md", "docs/evaluation.md", "docs/operations.md"])
def test_the_manuals_demo_commands_work(first_run, tmp_path, page):
    checkout = first_run[0].copy(tmp_path / "checkout")
    commands = re.findall(r"^(?:\.venv/bin/)?kgrec (\w+ demo\b.*)$", (ROOT / page).read_text(), re.MULTILINE)
    assert commands
    for command in commands:
        assert checkout.kgrec(*shlex.split(command, comments=True)).stdout


@pytest.mark.parametrize("page", ["README.md", "docs/serving.md", "docs/embeddings.md", "docs/prkg-di.md"])
def test_the_manuals_python_examples_work(first_run, page):
    programs = examples(ROOT / page, "python")
    assert programs
    for program in programs:
        done = subprocess.run([sys.executable, "-c", program], cwd=first_run[0].path, capture_output=True, text=True)
        assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr


@pytest.mark.parametrize("example", examples(ROOT / "docs" / "serving.md", "sh"), ids=["mlflow", "kgrec"])
def test_the_manuals_servers_answer_its_requests(first_run, example):
    lines, port = [shlex.split(line, comments=True) for line in example.splitlines()], free_port()
    exported = dict(word.split("=", 1) for line in lines if line[0] == "export" for word in line[1:])
    (server,) = (line for line in lines if "serve" in line)
    environment = os.environ | exported | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with running([*server, f"--port={port}"], port, cwd=first_run[0].path, env=environment) as client:
        for _, url, *body in (line for line in lines if line[0] == "curl"):
            route = url.partition("/")[2]
            reply = client.post(route, json=json.loads(body[1])) if body else client.get(route)
            rows = reply.raise_for_status().json().get("items") or reply.json()["predictions"]
            assert all(row["title"] for row in rows)
            assert not reply.json().get("notes")


def test_shop_titles_find_their_films(demo):
    truth = {p.code: "" if p.film is None else f"m.demo_f{p.film}" for p in make_world().products}
    assert dict(demo.table("links")[["item", "entity"]].fillna("").to_numpy()) == truth


def test_the_cast_comes_through_its_mediators(demo):
    triples = demo.table("triples")
    assert triples["relation"].str.contains("actor|starring").any()
    assert not triples["tail"].str.startswith("m.demo_r").any()


def low_ratings(demo):
    return read_table(Store(demo.project.tables("demo")).require("splits").folder, "low_ratings").to_pandas()


def test_metrics_agree_with_the_stored_predictions_and_rankings(demo):
    splits, metrics = demo.table("splits"), demo.table("metrics").set_index(["model", "part", "metric"])["value"]
    for model, rows in demo.table("predictions").groupby("model"):
        assert metrics[model, "test", "auc"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
        assert metrics[model, "test", "f1"] == pytest.approx(f1_score(rows["label"], rows["score"] >= 0.5))
    liked = splits[splits["label"] == 1]
    rankings = demo.table("rankings").merge(liked, how="left", on=["user", "item"])
    assert set(rankings["part"].dropna()) == {"test"}
    # Another edition of something that the user rated earlier is no target.
    works = demo.table("links").set_index("item")["entity"]
    rated = demo.table("interactions")[["user", "item"]].merge(pd.concat([splits, low_ratings(demo)]), how="left")
    rated["work"] = rated["item"].map(works).fillna(rated["item"])
    earlier = rated.loc[rated["part"] != "test", ["user", "work"]].drop_duplicates()
    tested = rated[(rated["part"] == "test") & (rated["label"] == 1)].merge(earlier, how="left", indicator=True)
    relevant = tested[tested["_merge"] == "left_only"].groupby("user").size()
    for model, rows in rankings[rankings["rank"] <= 20].groupby("model"):
        recall = (rows.groupby("user")["part"].count() / relevant).mean()
        assert metrics[model, "test", "recall_at_20"] == pytest.approx(recall)
    assert metrics["fusion", "test", "ndcg_at_20"] > 1.5 * metrics["popularity", "test", "ndcg_at_20"]


def test_mlflow_gives_the_same_list_in_an_application_with_its_own_models_py(demo, tmp_path):
    (tmp_path / "models.py").write_text("OWN = True")
    program = """
import json, models, mlflow, pandas
champion = mlflow.pyfunc.load_model("models:/demo@champion")
assert models.OWN
print(json.dumps(list(champion.predict(pandas.DataFrame({"user": ["u1"]}), params={"k": 7})["item"])))
"""
    environment = os.environ | {"MLFLOW_TRACKING_URI": demo.registry.uri}
    listed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    rows = demo.recommend("--user", "u1", "-k", "7")
    assert json.loads(listed) == [row["item"] for row in rows]
    assert [list(row) for row in rows] == [["rank", "item", "title", "score"]] * 7


def test_the_champion_is_a_refit_that_points_to_its_evaluated_twin(demo):
    registry = demo.registry
    assert set(registry.aliases()) == {*MODELS, "champion"}
    champion = registry.aliased("champion")
    twin = registry.version(champion.tags["kgrec.twin"])
    assert (champion.tags["kgrec.fitted_on"], twin.tags["kgrec.fitted_on"]) == ("all rows", "training rows")
    assert {"kgrec.code", "kgrec.settings", "kgrec.data.splits"} <= champion.tags.keys()
    run_id = registry.aliased("prkg-di").run_id
    assert "dim" in registry.client.get_run(run_id).data.params
    assert len(registry.client.get_metric_history(run_id, "loss")) > 1


def test_similar_and_export_answer_from_the_champion(demo, tmp_path):
    first = demo.recommend("--user", "u2")[0]
    similar = json.loads(demo.kgrec("similar", "demo", first["title"], "--format", "json").stdout)
    assert len(similar) == 10
    assert first["item"] not in [row["item"] for row in similar]
    demo.kgrec("export", "demo", str(tmp_path / "top.csv"), "-k", "1")
    assert pd.read_csv(tmp_path / "top.csv", dtype=str).set_index("user")["item"]["u2"] == first["item"]


def test_a_second_run_recomputes_nothing_and_needs_no_java(demo, tmp_path):
    done = demo.run(env=os.environ | {"JAVA_HOME": str(tmp_path)})
    assert recomputed(done) == set()
    assert "fusion" in done.stdout


def test_one_models_setting_reruns_only_that_model_and_what_follows(demo, tmp_path):
    done = demo.copy(tmp_path / "copy").run("params.transe-cf.neighbours=7")
    assert (
        {"transe-cf", "metrics", "champion"}
        <= recomputed(done)
        <= {"comparison", "transe-cf", "metrics", "incumbent", "champion", "report"}
    )
