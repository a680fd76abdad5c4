import gzip
import os
import sys
from unittest.mock import patch

import pytest

from kgrec.assets.ingestion.settings import RatingsSource
from kgrec.assets.ingestion.sources import source_files, source_state
from kgrec.models.errors import KgrecError
from tests.support.raw_files import ratings
from tests.support.stores import s3_server


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    s3fs = pytest.importorskip("s3fs")
    with s3_server(tmp_path_factory.mktemp("s3")) as environment, patch.dict(os.environ, environment):
        store = s3fs.S3FileSystem(skip_instance_cache=True)
        store.mkdir("shop")
        store.pipe("shop/days/1.csv", b"user,item\na,1\n")
        store.pipe("shop/days/2.csv.gz", gzip.compress(b"user,item\nb,2\n"))
        store.pipe("shop/days/_SUCCESS", b"")
        yield store


@pytest.mark.parametrize(("path", "users"), [("days", "ab"), ("days/", "ab"), ("d*/*.gz", "b"), ("days/1.csv", "a")])
def test_an_object_a_folder_or_a_glob(store, path, users):
    assert ratings({}, path=f"s3://shop/{path}").rows("ratings", "user") == [(user,) for user in users]


def test_only_what_changed_is_fetched_again(store, tmp_path):
    source = RatingsSource(path="s3://shop/log/*.csv")
    store.pipe({"shop/log/1.csv": b"one", "shop/log/2.csv": b"two"})
    state, (first, second) = source_state(source, tmp_path), source_files(source, tmp_path, tmp_path)
    fetched = first.path.stat()
    assert (first.name, source_state(source, tmp_path)) == ("s3://shop/log/1.csv", state)

    store.pipe("shop/log/2.csv", b"TWO")
    assert source_state(source, tmp_path) != state
    assert [file.path.read_bytes() for file in source_files(source, tmp_path, tmp_path)] == [b"one", b"TWO"]
    assert (first.path.stat().st_ino, second.path.exists()) == (fetched.st_ino, False)


def test_failures_name_the_cause_and_no_secret(store, monkeypatch):
    with pytest.raises(KgrecError, match=r"s3://shop/days/\*\.tsv: .*no file matches"):
        ratings({}, path="s3://shop/days/*.tsv")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    with pytest.raises(KgrecError, match=r"(?i)(signature|forbidden).*credentials") as failure:
        ratings({}, path="s3://shop/days")
    assert "not-the-secret" not in str(failure.value)


def test_a_missing_client_gets_its_install_command(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.setattr(sys.modules["fsspec.registry"], "_registry", {})
    monkeypatch.setattr(sys.modules["fsspec.registry"], "registry", {})
    with pytest.raises(KgrecError, match="pip install s3fs"):
        ratings({}, path="s3://shop/days")
