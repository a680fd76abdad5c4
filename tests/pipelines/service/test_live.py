"""What reaches a running service between retrainings, and who may ask it."""

import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from kgrec.assets.erasure.forgotten import Forgotten
from kgrec.models import Recommender
from kgrec.models.registry import open_client
from kgrec.models.registry.client import sqlite_file
from kgrec.models.registry.versions import REVISION_TAG
from kgrec.pipelines.cli import app as cli
from kgrec.pipelines.service.app import create_app
from kgrec.pipelines.service.follower import Follower
from tests.support.servers import PATIENCE, hosting, wait_until
from tests.support.shop import ids, shop_items, shop_project, shop_registry


@pytest.fixture
def project(tmp_path_factory, tmp_path):
    store = shutil.copyfile(sqlite_file(shop_registry(tmp_path_factory.getbasetemp())), tmp_path / "mlflow.db")
    return shop_project(tmp_path, f"sqlite:///{store}")


@pytest.fixture
def follower(project):
    return Follower(project, "shop", "champion")


@pytest.fixture
def client(follower):
    with hosting(create_app(follower)) as client:
        yield client


def listed(client, user="u002", **request):
    return ids(client.post("/recommend", json={"user": user, **request}).raise_for_status().json())


def settle(follower):
    for _ in range(2):
        follower.refresh()


def test_an_event_changes_the_next_answer_counts_once_and_outlasts_a_swap(client, follower):
    first = listed(client)[0]
    event = {"user": "u002", "item": first, "event": "Purchase"}
    assert client.post("/events", json=event).json() == {"accepted": 1, "duplicates": 0, "ignored": 0, "unknown": []}
    assert first not in listed(client, k=200)
    others = [{"session": 7, "item": "Cobalt rug 2"}, {"user_id": "u002", "item_id": "soon", "timestamp": 1700000000}]
    for body, accepted in (([event, *others], 2), ({"events": others}, 0)):
        receipt = client.post("/events", json=body).json()
        assert (receipt["accepted"], receipt["unknown"]) == (accepted, ["soon"])
    assert listed(client, "session:7") == listed(client, None, liked="i002")

    open_client(follower.tracking_uri).set_registered_model_alias("shop", "champion", "2")
    follower.refresh()
    assert client.get("/health").json()["model"] == "trending"
    assert first not in listed(client, k=200)


def test_a_batch_with_one_bad_event_stores_nothing(client):
    reply = client.post("/events", json=[{"user": "a", "item": "i001"}, {"user": "a", "item": "i002", "event": "?"}])
    assert (reply.status_code, client.get("/history?user=a").json()) == (422, {"events": []})


def test_a_home_that_cannot_be_written_is_served_and_refuses_events(client, project):
    project.home.touch()  # Permissions do not bind root, but a file in the folder's place does.
    reply = client.post("/events", json={"user": "u002", "item": "i001"})
    assert (reply.status_code, "read-only" in reply.json()["detail"], len(listed(client))) == (503, True, 10)


def test_a_forgotten_user_is_unknown_at_once_and_a_rewritten_version_is_loaded_again(client, follower, project):
    Forgotten(project, "shop").add(["u002"])
    assert listed(client) == listed(client, "nobody")
    assert client.get("/search?q=u002").json()["users"] == []
    assert client.post("/events", json={"user": "u002", "item": "i001"}).json()["ignored"] == 1
    before = follower.served.version
    open_client(follower.tracking_uri).set_model_version_tag("shop", "1", REVISION_TAG, "2")
    follower.refresh()
    assert follower.served.version.bundle is not before.bundle


def test_stock_new_items_and_rules_reach_the_service_and_the_command_line(client, follower, project):
    items, first = shop_items(), listed(client)[0]
    items.loc["fresh"], items.loc[first, "in_stock"] = items.loc[first], "no"
    items.to_csv(project.base / "items.csv")
    project.config.write_text(project.config.read_text() + "rules = { max_per = { brand = 3 } }")
    follower.refresh()
    assert first in listed(client), "a file that has just changed may be half written"
    follower.refresh()
    client.post("/events", json={"user": "u002", "item": listed(client, exclude="fresh")[0]})
    now = listed(client, k=30, where="price < 99")
    assert (first in now, "fresh" in now, len(now)) == (False, True, 18)
    assert client.get("/health").json()["new_items"] == 1

    arguments = ["shop", "-k", "30", "--where", "price < 99", "--config", str(project.config)]
    printed = CliRunner().invoke(cli, ["recommend", *arguments, "--user", "u002", "--format", "json"]).stdout
    assert [row["item"] for row in json.loads(printed)] == now
    CliRunner().invoke(cli, ["export", *arguments, str(project.base / "top.csv")])
    rows = [line.replace('"', "").split(",") for line in (project.base / "top.csv").read_text().splitlines()]
    assert [row[2] for row in rows if row[0] == "u002"] == now


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: "", "item file"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace(",yes", ",no"), "none of the model's items"),
        (lambda text: text.replace("item,", "thing,"), "not taken"),
        (lambda text: text.replace("price", "cost"), "unknown column 'price'"),
        (None, "no such file"),
    ],
)
def test_a_broken_item_file_leaves_the_last_good_one_in_place(project, follower, damage, cause):
    def best():
        return ids(follower.served.recommender.recommend("u002"))

    path, items = project.base / "items.csv", shop_items()
    project.config.write_text(project.config.read_text() + 'rules = { where = "price > 0" }')
    items.loc[best()[0], "in_stock"] = "no"
    items.to_csv(path)
    settle(follower)
    good, text = best(), path.read_text()
    path.write_text(damage(text)) if damage else path.unlink()
    for _ in range(2):
        settle(follower)
        assert best() == good
        assert cause in follower.problem
    path.write_text(text)
    settle(follower)
    assert (best(), follower.problem) == (good, None)


def test_health_and_metrics_give_ages_and_counts(client, follower):
    listed(client), listed(client, "nobody", only="i001"), client.get("/made-up")
    health = client.get("/health").json()
    assert health["data_until"].startswith("2022-04-1")
    assert 0 < health["model_age_seconds"] < health["data_age_seconds"]
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert (
        values["kgrec_requests_total", "/recommend", "200"] == values["kgrec_request_seconds_count", "/recommend"] == 2
    )
    assert values["kgrec_requests_total", "other", "404"] == values["kgrec_lists_total", "popularity"] == 1
    assert (values["kgrec_short_lists_total",], values["kgrec_available_items",]) == (1, 108)


def test_a_token_guards_all_but_the_page_and_health(follower):
    with hosting(app := create_app(follower, "a-secret")) as client:
        paths = {route.path for route in app.routes}
        assert {path for path in paths if client.get(path).status_code != 401} == {
            "/",
            "/page.css",
            "/page.js",
            "/health",
        }
        assert client.get("/recommend", headers={"Authorization": "Bearer another"}).status_code == 401
        assert client.get("/recommend", headers={"Authorization": "Bearer a-secret"}).status_code == 200


def test_a_page_on_another_site_cannot_post_events(client):
    def status(**headers):
        headers = {"Content-Type": "application/json", **headers}
        return client.post("/events", content='{"user": "a", "item": "i001"}', headers=headers).status_code

    assert (status(Origin="https://shop.invalid"), status(Origin="null")) == (403, 403)
    assert status(**{"Content-Type": "text/plain"}) == 415
    assert client.get("/history?user=a").json() == {"events": []}
    assert status(Origin=str(client.base_url)) == 200


@pytest.mark.parametrize("limit", [("STALL_SECONDS", 0.2), ("_room", lambda: 3)], ids=["too long", "too many"])
def test_stalled_connections_are_dropped(client, monkeypatch, limit):
    monkeypatch.setattr("kgrec.pipelines.service.connections.STALL_SECONDS", 10 * PATIENCE)
    monkeypatch.setattr(f"kgrec.pipelines.service.connections.{limit[0]}", limit[1])
    body = b"POST /events HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{"
    stalled = []
    for sent in (b"", b"GET /health HTTP/1.1\r\nHo", body) * 2:
        stalled.append(socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE))
        stalled[-1].sendall(sent)
    for number, connection in enumerate(stalled):
        with connection, suppress(ConnectionResetError):
            assert number > 2 or connection.recv(1) == b""
    assert client.get("/health").status_code == 200


def test_explanations_wait_their_turn_and_hold_up_no_plain_list(client, monkeypatch):
    running, release, explain = [], Event(), Recommender.explain

    def held(*arguments, **named):
        running.append(1)
        release.wait(PATIENCE)
        return explain(*arguments, **named)

    monkeypatch.setattr(Recommender, "explain", held)
    with ThreadPoolExecutor(70) as pool:
        replies = [pool.submit(client.get, "/explain?user=u002&item=i001") for _ in range(70)]
        try:
            wait_until(lambda: sum(reply.done() for reply in replies) == 4)
            assert (len(running), len(listed(client))) == (2, 10)
        finally:
            release.set()
    assert sorted(reply.result().status_code for reply in replies) == [200] * 66 + [503] * 4
