"""A home that release 0.1.0 stored opens whole.

The archive holds a small synthetic project with a version of every model, and `answers.json`: what that release said.
"""

import json
import tarfile

import mlflow
import numpy as np
import pandas as pd
import pytest

from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.views import TABLES, stored_table
from kgrec.models import Recommender
from tests.support.manual import ROOT
from tests.support.projects import KGREC, Folder, recomputed
from tests.support.servers import free_port, running

ARCHIVE = ROOT / "tests" / "fixtures" / "home-0.1.0.tar.xz"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return Folder(folder, "demo")


@pytest.fixture(scope="module")
def answers(home):
    return json.loads((home.path / "answers.json").read_text())


def items(listed):
    return [item for item, _ in listed]


def test_every_version_gives_the_lists_that_it_gave(home, answers):
    assert len(answers) == 16
    for alias, expected in answers.items():
        version = Recommender.load(f"models:/demo@{alias}", home.registry.uri)
        asked = {user: version.recommend(user) for user in ("u1", "u17", "nobody")}
        asked |= {"liked": version.recommend(liked=["007004", "007010"]), "similar": version.similar("007004")}
        for request, answer in asked.items():
            assert [place.item for place in answer.items] == items(expected[request]), (alias, request)
            now, then = [place.score for place in answer.items], [score for _, score in expected[request]]
            if version.bundle.model.name == "fusion":  # The release gave log(exp(score) + c), with one c for a list.
                now = np.log(np.exp(now) + np.median(np.exp(then) - np.exp(now)))
            assert now == pytest.approx(then, abs=1e-3), (alias, request)
        assert version.score([("u1", "007020")])[0].probability == pytest.approx(expected["probability"], abs=1e-3)
        assert version.recommend("u1", k=2, explain=True).items[0].reasons


def test_the_command_line_mlflow_and_http_give_them_too(home, answers):
    assert [row["item"] for row in home.recommend("--user", "u1", "--model", "fusion")] == items(
        answers["fusion"]["u1"]
    )

    folder = home.registry.client.download_artifacts(home.registry.aliased("prkg-di").run_id, "model", home.path)
    listed = mlflow.pyfunc.load_model(folder).predict(pd.DataFrame({"user": ["u1"]}), params={"k": 10})
    assert listed["item"].tolist() == items(answers["prkg-di"]["u1"])

    port = free_port()
    with running([KGREC, "serve", "demo", f"--port={port}"], port, cwd=home.path) as client:
        reply = client.get("recommend", params={"user": "u1"}).json()
    assert [row["item"] for row in reply["items"]] == items(answers["champion"]["u1"])


def test_its_tables_show_and_load(home):
    for table in set(TABLES) - {"versions"}:
        rows, count = stored_table(home.project, "demo", table)
        assert len(rows.read_all()) == count
        assert count or table in ("rejects", "attributes", "embeddings")
    assert len(home.table("versions")) == 16
    assert Workspace(home.project, "demo").stored_dataset().training.n_users > 50


def test_the_next_run_retrains_and_promotes(home, tmp_path):
    copy = home.copy(tmp_path / "copy")
    config = copy.path / "kgrec.toml"
    config.write_text(config.read_text().partition("models = ")[0] + 'models = ["popularity", "ease"]\n')
    before = copy.champion
    assert {"splits", "ease", "champion"} <= recomputed(copy.run())
    assert copy.champion != before
    assert copy.recommend("--user", "u1", "--model", before)
