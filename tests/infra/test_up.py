"""The shared deployment, with the real PostgreSQL, S3 server, MLflow, Spark cluster, Dagster and browser."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.manual import ROOT
from tests.support.projects import KGREC, Folder
from tests.support.servers import free_port, running, wait_until
from tests.support.stores import s3_server

SETTINGS = """\
tracking_uri = "http://127.0.0.1:{mlflow}"
dagster_home = ".kgrec/shared/dagster"
spark = {{ master = "spark://127.0.0.1:{spark}", memory = "512m" }}

[datasets.shop]
ratings = {{ path = "ratings.csv" }}
models = ["held.model:Held"]
"""
HELD_MODEL = """\
import time
from pathlib import Path

from kgrec.models.baselines.popularity import Popularity

HOLD = Path(__file__).parents[1] / "hold"


class Held(Popularity):
    name = "held"

    def fit(self, data, run):
        while data.valid is None and HOLD.exists():  # The refit, which is the last thing before promotion.
            HOLD.with_name("waiting").touch()
            time.sleep(0.1)
        super().fit(data, run)
"""
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def project():
    """Outside pytest's private folder, since root runs PostgreSQL as another user."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "kgrec.toml").write_text(SETTINGS.format(mlflow=free_port(), spark=free_port()))
        rows = [f"u{user},i{(user + step**2) % 47}\n" for user in range(80) for step in range(12)]
        (folder / "ratings.csv").write_text("".join(["user,item\n", *rows]))
        (folder / "held").mkdir()
        (folder / "held" / "model.py").write_text(HELD_MODEL)
        yield folder


@contextmanager
def deployment(project, environment):
    """Yields Dagster's address. It checks that all listens on loopback, and that stopping leaves nothing behind."""
    command = [sys.executable, "-m", "infra.up", f"--config={project / 'kgrec.toml'}", "--workers=1"]
    command += [f"--port={free_port()}", f"--postgres-port={free_port()}"]
    # Four short-lived JVMs would spend most of their time compiling.
    environment = {**os.environ, **environment, "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, text=True, stdout=subprocess.PIPE) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Dagster: ")
            yield line.split()[1]
            family = psutil.Process(process.pid).children(recursive=True)
            pids = {child.pid for child in family}
            listening = [each for each in psutil.net_connections() if each.status == "LISTEN" and each.pid in pids]
            assert {each.laddr.ip.removeprefix("::ffff:") for each in listening} <= {"127.0.0.1", "::1"}
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in family))


def materialize_all(address):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_BROWSER)
        page = browser.new_page()
        page.route(re.compile(r"^(?!http://127\.0\.0\.1)"), lambda route: route.abort())
        page.goto(f"{address}/asset-groups", timeout=120_000)
        page.get_by_role("button", name="Materialize all").click(timeout=120_000)
        expect(page.get_by_text("Launched run")).to_be_visible(timeout=120_000)


def ask(address, query):
    return httpx.post(f"{address}/graphql", json={"query": query}, timeout=120).json()["data"]


def last_run(address):
    return ask(address, "{ runsOrError(limit: 1) { ... on Runs { results { id status } } } }")["runsOrError"][
        "results"
    ][0]


def ending(address):
    return {last_run(address)["status"]} & {"SUCCESS", "FAILURE", "CANCELED"}


def test_a_launch_in_the_browser_can_be_terminated_and_then_gives_a_champion_from_s3(project, tmp_path, monkeypatch):
    if not shutil.which("chromium") or not (shutil.which("initdb") or Path("/usr/lib/postgresql").exists()):
        pytest.skip("it needs Chromium and PostgreSQL's server")
    with s3_server(tmp_path) as credentials:
        with monkeypatch.context() as patch:
            for name, value in credentials.items():
                patch.setenv(name, value)
            s3 = boto3.Session().client("s3")
        s3.create_bucket(Bucket="models")

        with deployment(project, {**credentials, "KGREC_ARTIFACTS": "s3://models/shop"}) as address:
            (project / "hold").touch()
            materialize_all(address)
            wait_until(lambda: (project / "waiting").exists() or ending(address), pause=3)
            run = last_run(address)["id"]
            answer = ask(address, f'mutation {{ terminateRun(runId: "{run}") {{ __typename }} }}')
            assert answer["terminateRun"]["__typename"] == "TerminateRunSuccess"
            assert wait_until(lambda: ending(address), pause=1) == {"CANCELED"}
            (project / "hold").unlink()
            assert set(Folder(project, "shop").registry.aliases()) == {"held"}

            again = f'reexecutionParams: {{ parentRunId: "{run}", strategy: ALL_STEPS }}'
            ask(address, f"mutation {{ launchRunReexecution({again}) {{ __typename }} }}")
            assert wait_until(lambda: ending(address), pause=3) == {"SUCCESS"}
            # It has no S3 credentials: the model comes through MLflow.
            port, environment = free_port(), {**os.environ, "AWS_EC2_METADATA_DISABLED": "true"}
            environment["AWS_ENDPOINT_URL"] = credentials["AWS_ENDPOINT_URL"]
            with running([KGREC, "serve", "shop", f"--port={port}"], port, cwd=project, env=environment) as service:
                assert len(service.post("/recommend", json={"user": "u1", "k": 3}).json()["items"]) == 3

        stored = s3.list_objects_v2(Bucket="models", Prefix="shop/")["Contents"]
    assert any(each["Key"].endswith("/MLmodel") for each in stored)
    assert list(project.glob(".kgrec/shared/spark-worker-1/app-*"))
