import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kgrec.models import Recommender
from kgrec.models.registry import save_pyfunc
from tests.support.served import registry_in, served_bundle
from tests.support.servers import free_port, running

PREDICT = """
import json, sys, mlflow.pyfunc, pandas
frame = mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.DataFrame({"user": ["u001"]}), {"explain": True})
print(json.dumps([list(frame["item"]), sys.modules["kgrec.models.recommender"].__file__]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    served_bundle().save(folder / "bundle")
    save_pyfunc(folder / "bundle", folder / "model")
    shutil.rmtree(folder / "bundle")
    return (folder / "model").rename(folder / "moved [1]")


@pytest.fixture(scope="module")
def model(folder):
    from mlflow.pyfunc import load_model

    return load_model(str(folder))


def expected(user=None, liked=(), k=10):
    return [place.item for place in Recommender(served_bundle()).recommend(user, liked, k).items]


def predict_in_new_process(command, location, **environment):
    done = subprocess.run(
        [*command, "-c", PREDICT, location], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("columns", "requests"),
    [
        ({"user": ["u001", "007"]}, [("u001", ()), ("007", ())]),
        ({"user": [42]}, [("42", ())]),
        ({"liked": [["i001", "Film 7"], [], np.array(["i002"])]}, [(None, ["i001", "i007"]), (), (None, "i002")]),
        ({"user": [42, None], "liked": [None, ["i002"]]}, [("42", ()), (None, "i002")]),
        ({"user": ["u001"], "liked": [["i002"]]}, [("u001", "i002")]),
    ],
)
def test_predict_gives_one_row_per_recommendation(model, columns, requests):
    frame = model.predict(pd.DataFrame(columns), params={"k": 3})
    assert list(frame.groupby("row")["item"].agg(list)) == [expected(*request, k=3) for request in requests]


def test_predict_reports_unknown_items_and_explains(model):
    frame = model.predict(pd.DataFrame({"liked": [["i001", "zzzz"]]}), params={"explain": True})
    assert list(frame["rank"]) == list(range(1, 11))
    assert frame["reasons"][0].startswith("you liked Film 1, ")
    assert "'zzzz'" in frame["notes"][0]


def test_rules_are_params_and_a_session_is_a_column(model):
    params = {"where": "item > 'i050'", "max_per": "available=4", "boost": "item > 'i100': 5", "offset": 1}
    params |= {"exclude": ["Film 104", "i110"], "only": [f"i{n:03}" for n in range(0, 120, 2)]}
    session = [{"item": "i002", "event": "view"}, {"item": "i008"}]
    frame = model.predict(pd.DataFrame({"session": [session]}), params=params | {"attributes": "item, available"})
    answer = Recommender(served_bundle()).recommend(session=session, **params)
    assert list(frame["item"]) == [place.item for place in answer.items]
    assert list(frame["rank"]) == [2, 3, 4]
    assert json.loads(frame["attributes"][0]) == {"item": frame["item"][0], "available": True}


def test_an_empty_frame_keeps_its_columns(model):
    assert "item" in model.predict(pd.DataFrame({"user": []}))


def test_a_frame_without_either_column_is_refused(model):
    with pytest.raises(Exception, match="needs a `user` column"):
        model.predict(pd.DataFrame({"userId": [1]}))


def test_the_folder_is_pickle_free_and_asks_only_for_pypi_releases(folder):
    suffixes = {path.suffix for path in folder.rglob("*") if "__pycache__" not in path.parts}
    assert suffixes <= {"", ".py", ".json", ".npz", ".txt", ".yaml", ".typed"}
    requirements = (folder / "requirements.txt").read_text()
    assert "mlflow==" in requirements
    assert not any(word in requirements for word in ("kgrec", "spark", "dagster", "+"))


def test_the_requirements_cover_all_that_the_carried_code_imports(folder):
    code = "\n".join(path.read_text() for path in (folder / "carried").rglob("*.py"))
    imported = {
        "".join(names) for names in re.findall(r"^ *(?:import (\w+)|from (\w+)\S* import )", code, re.MULTILINE)
    }
    required = {line.partition("==")[0] for line in (folder / "requirements.txt").read_text().splitlines()}
    assert imported - sys.stdlib_module_names == {
        name.replace("scikit-", "sk").removesuffix("-cpu") for name in required
    } | {"kgrec"}


def test_an_installed_kgrec_opens_an_alias_with_its_own_code(tmp_path_factory):
    store = registry_in(tmp_path_factory.getbasetemp())
    items, code = predict_in_new_process([sys.executable], "models:/films@ease", MLFLOW_TRACKING_URI=store)
    assert items == expected("u001")
    assert code == sys.modules["kgrec.models.recommender"].__file__


def test_the_carried_code_answers_without_kgrec_spark_dagster_or_java(folder, tmp_path):
    for package in Path(np.__file__).parents[1].iterdir():
        if not any(word in package.name for word in ("kgrec", "spark", "py4j", "dagster")):
            (tmp_path / package.name).symlink_to(package)
    items, code = predict_in_new_process([sys.executable, "-S"], folder, PYTHONPATH=str(tmp_path), PATH="")
    assert items == expected("u001")
    assert Path(code).is_relative_to(folder / "carried")


def test_mlflow_serves_it(folder, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", folder, "--env-manager", "local"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with running([*command, "-h", "127.0.0.1", "-p", str(port)], port, env=environment, cwd=tmp_path) as client:

        def invoke(k, **data):
            return client.post("/invocations", json={**data, "params": {"k": k}})

        for user, data in [
            ("007", {"dataframe_records": [{"user": "007"}]}),
            ("42", {"dataframe_split": {"columns": ["user"], "data": [[42]]}}),
        ]:
            assert [row["item"] for row in invoke(3, **data).json()["predictions"]] == expected(user, k=3)
        mixed = invoke(2, dataframe_records=[{"user": "u001"}, {"liked": ["Film 2"]}]).json()["predictions"]
        assert [row["item"] for row in mixed] == expected("u001", k=2) + expected(None, "i002", k=2)
        refusal = invoke(0, dataframe_records=[{"user": "u001"}])
        assert refusal.status_code == 400
        assert "k is 0" in refusal.text
