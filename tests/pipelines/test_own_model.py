"""A user's own model, from its path in kgrec.toml to a served version."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from kgrec.assets.plan.graph import plan_stages
from kgrec.assets.project import load_project
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.errors import KgrecError
from tests.support.manual import ROOT
from tests.support.projects import recomputed

PATH = "shopmodels.models:CoLikes"


def add_package(folder, package="shopmodels", name="co-likes"):
    (folder / package).mkdir()
    text = (ROOT / "tests" / "support" / "own_model.py").read_text()
    (folder / package / "models.py").write_text(text.replace('"co-likes"', f'"{name}"'))


def test_it_gets_an_asset_tuning_a_version_and_serving(shop, tmp_path):
    add_package(shop.path)
    config = shop.path / "kgrec.toml"
    config.write_text(config.read_text().replace('"ease"]', f'"ease", "{PATH}"]'))
    assert "co-likes: validation" in shop.kgrec("tune", "shop", PATH, "--trials", "2").stdout
    assert recomputed(shop.run()) & {"co-likes", "ease", "splits"} == {"co-likes"}
    listed = [row["item"] for row in shop.recommend("--user", "u1", "--model", "co-likes", "--explain")]

    shutil.rmtree(shop.path / "shopmodels")
    program = """
import json, mlflow, pandas
model = mlflow.pyfunc.load_model("models:/shop@co-likes")
print(json.dumps(list(model.predict(pandas.DataFrame({"user": ["u1"]}), params={"k": 10})["item"])))
"""
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{str(shop.path).replace('%', '%25')}/.kgrec/mlflow.db"
    }
    assert json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)) == listed


@pytest.mark.parametrize(
    ("path", "name", "message"),
    [
        ("absent.models:CoLikes", "co-likes", "cannot be imported: No module named 'absent'"),
        ("first.models:CoLikesSettings", "co-likes", "no subclass of"),
        ("second.models:CoLikes", "ease", "needs a `name` of its own"),
        ("third.models:CoLikes", "splits", "cannot be called 'splits'"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, path, name, message):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    add_package(tmp_path, path.partition(".")[0].replace("absent", "other"), name)
    (tmp_path / "kgrec.toml").write_text(f'[datasets.d]\nratings = {{ path = "r.csv" }}\nmodels = ["{path}"]\n')
    with pytest.raises(KgrecError, match=message):
        plan_stages(Workspace(load_project(tmp_path / "kgrec.toml"), "d"))
