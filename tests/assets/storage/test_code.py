from importlib import import_module

import pytest

from kgrec.assets.plan.graph import plan_stages
from kgrec.assets.project import load_project
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.code import deciding_modules


@pytest.fixture
def stages(tmp_path):
    (tmp_path / "kgrec.toml").write_text('[datasets.d]\nratings = { path = "r.csv" }\n')
    return plan_stages(Workspace(load_project(tmp_path / "kgrec.toml"), "d"))


def test_a_model_depends_on_what_decides_it_and_not_on_serving_or_other_models(stages):
    modules = {name.removeprefix("kgrec.") for name in deciding_modules(*stages["popularity"].code)}
    deciding = {"baselines.popularity", "fitting", "data.dataset", "lists.choosing", "evaluation.metrics", "bundle"}
    assert {f"models.{name}" for name in deciding} | {"assets.stages.loading"} <= modules
    unrelated = ("serving", "registry", "tracking", "ingestion", "promotion", "reporting", "fusion", "ease", "kernels")
    assert [name for name in modules if set(name.split(".")) & set(unrelated)] == []


def test_a_model_depends_on_its_sub_models_and_kernels(stages):
    modules = deciding_modules(*stages["fusion"].code)
    assert {"kgrec.models.prkg.network", "kgrec.models.numerics.regression"} <= set(modules)


def test_a_users_model_depends_on_its_own_package(tmp_path, monkeypatch):
    package = tmp_path / "shopmodels"
    package.mkdir()
    texts = {"models": "import numpy\nfrom . import near\nimport shopmodels.far", "near": "", "far": "", "unused": ""}
    for name, text in texts.items():
        (package / f"{name}.py").write_text(text)
    (tmp_path / "shophelpers.py").write_text("")
    (package / "near.py").write_text("import shophelpers")
    monkeypatch.syspath_prepend(tmp_path)
    import_module("shopmodels.models")
    assert deciding_modules("shopmodels.models") == [
        "shophelpers",
        "shopmodels.far",
        "shopmodels.models",
        "shopmodels.near",
    ]


def test_an_embedding_depends_on_its_training(stages):
    assert "kgrec.models.embeddings.kernels" in deciding_modules(*stages["embeddings-transe-200"].code)
