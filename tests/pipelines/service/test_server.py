import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import psutil
import pytest

from kgrec.models import Recommender
from kgrec.models.errors import KgrecError
from kgrec.models.registry import open_client
from kgrec.models.registry.client import sqlite_file
from kgrec.pipelines.service import serve
from kgrec.pipelines.service.follower import Follower
from kgrec.pipelines.service.server import check_access
from tests.support.projects import KGREC
from tests.support.served import films_project, registry_in, served_bundle
from tests.support.servers import free_port, running, wait_until


@pytest.fixture
def database(tmp_path_factory, tmp_path):
    original = sqlite_file(registry_in(tmp_path_factory.getbasetemp()))
    return shutil.copyfile(original, tmp_path / "mlflow.db")


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("workers", [1, 2])
def test_no_request_fails_through_a_swap_an_outage_a_broken_version_and_a_restore(database, tmp_path, workers):
    store, port = f"sqlite:///{database}", free_port()
    registry, backup = open_client(store), shutil.copyfile(database, tmp_path / "backup")
    command = [KGREC, "serve", "films", f"--port={port}", "--poll-seconds=0.1", f"--workers={workers}"]
    films_project(tmp_path, store)
    replies, done = [], Event()

    with running(command, port, cwd=tmp_path) as client, ThreadPoolExecutor() as pool:

        def ask():
            while not done.wait(0.01):
                replies.append(client.get("/recommend", params={"user": "u001"}).raise_for_status().json())

        def reach(status, version):
            wait_until(lambda: {"status": status, "version": version}.items() <= health().items())
            answered = len(replies)
            wait_until(lambda: len(replies) > answered + 3 or any(asker.done() for asker in askers))

        def health():
            return client.get("/health").raise_for_status().json()

        askers = [pool.submit(ask) for _ in range(2)]
        try:
            reach("ok", "1")
            registry.set_registered_model_alias("films", "champion", "2")
            reach("ok", "2")

            database.rename(tmp_path / "away")
            reach("stale", "2")
            assert "no MLflow store" in health()["problem"]
            (tmp_path / "away").rename(database)
            reach("ok", "2")

            broken = registry.create_model_version("films", (tmp_path / "lost").as_uri())
            registry.set_registered_model_alias("films", "champion", broken.version)
            reach("stale", "2")
            assert "cannot be read" in health()["problem"]

            backup.replace(database)
            reach("ok", "1")
        finally:
            done.set()
        for asker in askers:
            asker.result()
        assert client.get("/health", headers={"Host": "rebound.invalid"}).status_code == 400
        counted = 'kgrec_requests_total{route="/recommend",status="200"}'
        wait_until(lambda: f"{counted} {len(replies)}.0" in client.get("/metrics").text)

        client.post("/events", json={"user": "new", "item": "i002"}).raise_for_status()
        for _ in range(6):  # Each on a connection of its own, which any worker may take.
            history = client.get("/history", params={"user": "new"}, headers={"Connection": "close"}).json()
            assert [event["item"] for event in history["events"]] == ["i002"]
        forked = psutil.Process(client.process.pid).children()
        client.process.kill()
        wait_until(lambda: not any(map(is_running, forked)))

    after = Follower(films_project(tmp_path, store), "films", "champion").served.recommender
    assert [event.item for event in after.history("new")] == ["i002"]
    lists = {(reply["version"], *(place["item"] for place in reply["items"])) for reply in replies}
    assert lists == {
        (version, *(place.item for place in Recommender(served_bundle(model)).recommend("u001").items))
        for version, model in [("1", "ease"), ("2", "popularity")]
    }


def test_the_empty_file_left_in_place_of_a_vanished_store_is_no_store(database):
    follower = Follower(films_project(database.parent, f"sqlite:///{database}"), "films", "champion")
    database.unlink()
    database.touch()
    follower.refresh()
    assert follower.served.version.number == "1"
    assert "no MLflow store" in follower.problem


def test_a_dead_tracking_server_is_reported_without_its_password(database, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    follower = Follower(films_project(database.parent, f"sqlite:///{database}"), "films", "champion")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        follower.tracking_uri = f"http://reader:secret@127.0.0.1:{deaf.getsockname()[1]}"
        follower.refresh()
    assert follower.served.version.number == "1"
    assert "not answer" in follower.problem
    assert "secret" not in follower.problem


def test_a_taken_port_and_a_missing_alias_are_reported(database, monkeypatch):
    monkeypatch.setenv("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")  # So that it is undone afterwards.
    project = films_project(database.parent, f"sqlite:///{database}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(KgrecError, match=f"Cannot listen on 127.0.0.1:{port}"):
            serve(project, "films", port=port)
        with pytest.raises(KgrecError, match="Did you mean 'champion'"):
            serve(project, "films", "champ", port=port)


def test_only_loopback_may_go_without_a_token():
    for address in ("127.0.0.1", "127.8.8.8", "::1"):
        check_access(address, None)
    for address in ("0.0.0.0", "::", "192.0.2.7"):
        check_access(address, "a-secret")
        with pytest.raises(KgrecError, match="Set KGREC_TOKEN"):
            check_access(address, "")
