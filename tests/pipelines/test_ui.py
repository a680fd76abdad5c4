"""`kgrec ui` with the real webserver, daemon, MLflow server and browser."""

import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.projects import KGREC
from tests.support.servers import free_port, running, wait_until

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def ui(folder):
    """Yields Dagster's address and the output. All must listen on loopback, and Ctrl-C must leave nothing behind."""
    port, mlflow_port = free_port(), free_port()
    with folder.started("ui", f"--port={port}", f"--mlflow-port={mlflow_port}", stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().decode() == f"Dagster: http://127.0.0.1:{port}/runs\n"
        assert httpx.get(f"http://127.0.0.1:{mlflow_port}/health").status_code == 200
        yield f"http://127.0.0.1:{port}", process.stdout
        family = psutil.Process(process.pid).children(recursive=True)
        pids = {child.pid for child in family}
        listening = [each for each in psutil.net_connections() if each.status == "LISTEN" and each.pid in pids]
        assert all(each.laddr.ip.endswith("127.0.0.1") for each in listening)
    assert process.returncode == 0
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in family))


def unsynced(address):
    answer = httpx.post(
        f"{address}/graphql", json={"query": "{ assetNodes { assetKey { path } staleStatus } }"}, timeout=120
    )
    return {
        node["assetKey"]["path"][-1] for node in answer.json()["data"]["assetNodes"] if node["staleStatus"] == "STALE"
    }


def test_materialize_all_in_a_browser_leads_to_the_report_and_later_changes_show(new_shop, tmp_path):
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed")
    with ui(new_shop) as (address, printed), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1600, "height": 1100})
        page.set_default_timeout(120_000)
        page.route(re.compile(r"^(?!http://127\.0\.0\.1)"), lambda route: route.abort())
        page.goto(f"{address}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        expect(page.get_by_text("Launched run")).to_be_visible(timeout=120_000)
        page.goto("about:blank")  # The live graph would take a core from the run.

        def status():
            runs = httpx.post(
                f"{address}/graphql", json={"query": "{ runsOrError { ... on Runs { results { status } } } }"}
            )
            return {run["status"] for run in runs.json()["data"]["runsOrError"]["results"]} & {"SUCCESS", "FAILURE"}

        assert wait_until(status, pause=2) == {"SUCCESS"}
        page.goto(f"{address}/assets/shop/metrics")
        expect(page.get_by_role("columnheader", name="ndcg_at_20").first).to_be_visible(timeout=120_000)
        expect(page.get_by_role("cell", name="popularity", exact=True).first).to_be_visible()
        page.screenshot(path=tmp_path / "metrics.png")

        links = {name: link for name, link, *_ in (printed.readline().decode().split() for _ in range(2))}
        page.goto(links["MLflow:"])
        expect(page.get_by_role("link", name="popularity", exact=True).first).to_be_visible(timeout=120_000)
        page.goto(links["Report:"])
        report = page.frame_locator("iframe.mlflow-html-iframe")
        report.get_by_role("link", name="Data funnel").click()
        expect(report.get_by_role("heading", name="Data funnel")).to_be_in_viewport()
        page.goto("about:blank")

        assert not unsynced(address)
        new_shop.edit_ratings(lambda ratings: ratings[1:])
        new_shop.set("params.ease.regularisation = 7")
        wait_until(lambda: {"ratings", "ease"} <= unsynced(address), pause=2)
        assert "popularity" not in unsynced(address)
    assert new_shop.champion


@contextmanager
def steady_requests(service):
    """Yields the list of statuses, which grows until the block ends."""
    statuses, finished = [], threading.Event()

    def ask():
        while not finished.wait(0.1):
            try:
                statuses.append(service.post("/recommend", json={"user": "u1"}).status_code)
            except httpx.HTTPError as error:
                statuses.append(repr(error))

    asker = threading.Thread(target=ask)
    asker.start()
    try:
        yield statuses
    finally:
        finished.set()
        asker.join()


def test_the_daemon_retrains_on_schedule_while_serve_answers_and_a_failure_calls_the_hook(shop):
    first, port, heard = shop.champion, free_port(), shop.path / "heard.txt"
    (shop.path / "hook.py").write_text("import os; open('heard.txt', 'w').write(os.environ['KGREC_MESSAGE'])")
    shop.set(f'on_failure = ["{sys.executable}", "hook.py"]', top=True)
    shop.set('schedule = "* * * * *"\ntimezone = "Asia/Tokyo"\nwatch = true\nsettle_seconds = 3600')
    with (shop.path / "ratings.csv").open("a") as ratings:
        ratings.write((shop.path / "later.csv").read_text())

    serve = [KGREC, "serve", "shop", f"--port={port}", "--poll-seconds=0.5"]
    with running(serve, port, cwd=shop.path) as service, ui(shop):
        with steady_requests(service) as statuses:
            wait_until(lambda: str(service.get("/health").json()["version"]) != first, pause=1)
        assert set(statuses) == {200}
        assert shop.champion != first

        (shop.path / "ratings.csv").write_text("")
        assert "ratings.csv" in wait_until(lambda: heard.exists() and heard.read_text())
