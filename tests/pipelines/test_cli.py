import csv
import io
import os
import subprocess
import sys

import pyarrow as pa
import pytest

from kgrec.assets.plan.graph import plan_stages
from kgrec.assets.project import load_project
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.prkg.settings import PAPER_SETTINGS, PAPER_TABLE, PrkgDiSettings
from kgrec.pipelines.cli.options import Format
from kgrec.pipelines.cli.printing import print_rows
from kgrec.pipelines.cli.starting import init
from kgrec.pipelines.presets import PRESETS


def test_help_imports_nothing_heavy():
    program = "import sys, kgrec.pipelines.cli; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not imported & {"dagster", "mlflow", "torch", "pyspark", "pandas", "numpy", "pydantic"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run shops", "unknown dataset 'shops'. Did you mean 'shop'?"),
        ("run --until split", "unknown asset 'split'. Did you mean 'splits'?"),
        ("run --set ratings.path=missing.csv", "missing.csv"),
        ("run --set seed", "is not KEY=VALUE"),
        ("run --config nowhere.toml", "kgrec init"),
        ("show shop link", "Did you mean 'links'?"),
        ("recommend shop", "--user ID or --liked ITEM"),
        ("recommend shop --user u1 --model easy", "Did you mean 'ease'?"),
        ("promote shop 99", "has no version 99"),
        ("init", "exists already"),
        ("init ml-10m --config other.toml", "unknown preset"),
        ("demo --config kgrec.toml", "will not overwrite"),
    ],
)
def test_a_mistake_gets_one_message(trained_shop, arguments, message):
    done = trained_shop.kgrec(*arguments.split(), fails=True)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_missing_java_gets_one_message_before_any_work(new_shop, tmp_path):
    done = new_shop.run(fails=True, env=os.environ | {"JAVA_HOME": str(tmp_path)})
    assert done.stderr.count("\n") == 1
    assert "Java 17" in done.stderr
    assert not list(new_shop.project.home.rglob("*.parquet"))


def test_a_title_stays_text(capsys):
    rows = pa.table({"title": ["=1+1", "[bold]x\x1b[2J"], "score": [-1.0, float("nan")]})
    print_rows(rows, Format.CSV)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == ["'=1+1", "-1.0"]
    print_rows(rows, Format.TABLE)
    assert r"[bold]x\x1b[2J" in capsys.readouterr().out


@pytest.mark.parametrize("preset", [None, *PRESETS])
def test_every_preset_is_valid_and_the_papers_keep_its_settings(preset, tmp_path):
    init(preset, tmp_path / "kgrec.toml")
    project = load_project(tmp_path / "kgrec.toml")
    (dataset,) = project.settings.datasets
    assert "champion" in plan_stages(Workspace(project, dataset))
    if table := PAPER_TABLE.get({"ml-20m": "movielens-20m"}.get(preset, preset)):
        assert project.model(dataset, "prkg-di").settings == PrkgDiSettings(**PAPER_SETTINGS | table)
        assert not project.dataset(dataset).refit
