import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from mlflow import MlflowException
from sqlalchemy import URL

from kgrec.models import Recommender
from kgrec.models.errors import KgrecError
from kgrec.models.registry import load_bundle, open_client
from kgrec.models.registry.client import sqlite_file
from kgrec.models.registry.folders import ArtifactFolder
from kgrec.models.registry.relocation import PLACE_TAG
from kgrec.models.registry.versions import existing_store
from kgrec.models.system.files import DRAFT_PREFIX
from tests.support.served import registry_in, served_bundle


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return registry_in(tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(("uri", "model"), [("models:/films@ease", "ease"), ("models:/films/2", "popularity")])
def test_a_local_version_is_read_in_place(store, uri, model, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "a copy would fail here"))
    answer = Recommender.load(uri, store).recommend("u001")
    assert answer == Recommender(served_bundle(model)).recommend("u001")


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("models:/flims@champion", "Did you mean 'films'"),
        ("models:/films@champoin", "Did you mean 'champion'"),
        ("models:/films/99", "pruned"),
        ("models:/films", "models:/NAME@ALIAS"),
    ],
)
def test_a_wrong_uri_names_the_remedy(store, uri, message):
    with pytest.raises(KgrecError, match=message):
        load_bundle(uri, store)


def test_reading_creates_no_store(tmp_path):
    with pytest.raises(KgrecError, match="no MLflow store"):
        load_bundle("models:/films@champion", f"sqlite:///{tmp_path}/mlflow.db")
    assert not list(tmp_path.iterdir())


def test_a_damaged_store_is_reported(tmp_path):
    (tmp_path / "mlflow.db").write_text("not a database" * 100)
    with pytest.raises(KgrecError, match="cannot be opened"):
        load_bundle("models:/films@champion", f"sqlite:///{tmp_path}/mlflow.db")


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_reader_of_a_copy_reads_its_files_and_writes_nothing(store, tmp_path, monkeypatch):
    home, copy = sqlite_file(store).parent, tmp_path / "a copy [2] 100%"
    shutil.copytree(home, copy)
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect(copy / "mlflow.db")) as database, database:
        database.execute(
            "insert into experiment_tags (key, value, experiment_id) values (?, 'artifacts', 1)", [PLACE_TAG]
        )
    before, uri = snapshot(tmp_path), URL.create("sqlite", database=str(copy / "mlflow.db")).render_as_string()

    reader = existing_store(uri)
    for number in "12":
        assert ArtifactFolder.of(reader, reader.get_model_version("films", number)).path.is_relative_to(copy)
        assert load_bundle(f"models:/films/{number}", uri).user_ids
    with pytest.raises(MlflowException, match="readonly"):
        reader.set_registered_model_alias("films", "champion", "2")
    assert snapshot(tmp_path) == before
    assert open_client(uri).get_model_version("films", "1").source.startswith(copy.as_uri())


def test_a_writer_killed_in_a_transaction_does_not_stop_readers(store, tmp_path):
    database = shutil.copy(sqlite_file(store), tmp_path)
    script = """if True:
        import os, sqlite3, sys
        connection = sqlite3.connect(sys.argv[1])
        connection.execute("pragma cache_size = 1")
        connection.execute("update registered_models set description = zeroblob(1000000)")
        os._exit(9)
    """
    subprocess.run([sys.executable, "-c", script, database])
    assert (tmp_path / "mlflow.db-journal").exists()
    assert load_bundle("models:/films@champion", f"sqlite:///{database}").user_ids


@pytest.mark.parametrize("opener", [open_client, existing_store])
@pytest.mark.parametrize(
    ("revision", "advice"),
    [("451aebb31d03", "earlier MLflow.*mlflow db upgrade sqlite"), ("f00d", "later MLflow.*pip")],
)
def test_a_store_of_another_mlflow_gets_the_right_advice(store, tmp_path, opener, revision, advice):
    with closing(sqlite3.connect(shutil.copy(sqlite_file(store), tmp_path))) as database, database:
        database.execute("update alembic_version set version_num = ?", [revision])
    with pytest.raises(KgrecError, match=advice):
        opener(f"sqlite:///{tmp_path}/mlflow.db")


def test_a_database_with_no_driver_is_named_without_its_password():
    with pytest.raises(KgrecError, match=r"mssql\+pymssql://127.0.0.1/db needs a database driver") as raised:
        open_client("mssql+pymssql://ada:s3cret@127.0.0.1/db")
    assert raised.value.__context__ is None


def test_damaged_files_are_reported(store, tmp_path):
    served_bundle().save(tmp_path / "bundle")
    (tmp_path / "bundle" / "data.npz").write_bytes(b"PK\x03\x04 cut short")
    client = open_client(store)
    client.create_registered_model("damaged")
    client.create_model_version("damaged", tmp_path.as_uri())
    with pytest.raises(KgrecError, match="version 1 of 'damaged' cannot be read"):
        load_bundle("models:/damaged/1", store)


def test_two_processes_create_one_store_in_silence_after_a_killed_attempt(tmp_path):
    (tmp_path / f"{DRAFT_PREFIX}{socket.gethostname()}-{2**22 + 1}_killed.db").write_text("half a schema")
    script = """if True:
        import sys
        from kgrec.models.registry import open_client
        open_client("sqlite:///mlflow.db").create_registered_model(sys.argv[1])
        from mlflow.telemetry.utils import MLFLOW_DISABLE_TELEMETRY
        assert MLFLOW_DISABLE_TELEMETRY.get()
    """
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")}
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    rivals = [subprocess.Popen([sys.executable, "-c", script, name], **options) for name in "ab"]
    assert [(rival.communicate()[0], rival.returncode) for rival in rivals] == [(b"", 0)] * 2
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        assert database.execute("select name from registered_models order by 1").fetchall() == [("a",), ("b",)]
    assert {path.name for path in tmp_path.iterdir()} <= {"mlflow.db", "mlflow.db.lock"}
