"""Real PostgreSQL and S3 servers on loopback. A test that needs one skips where its program is missing."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from kgrec.models.errors import KgrecError
from tests.support.servers import free_port, wait_until


@contextmanager
def _process(command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, start_new_session=True, **quiet, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGQUIT)  # PostgreSQL then ends its children too.
        process.wait()


def _is_open(port, process):
    assert process.poll() is None, f"{process.args[0]} ended"
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def postgres_server():
    """Yield the URL of an empty database, password included."""
    pytest.importorskip("psycopg2")
    from infra import postgres

    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        try:
            password = postgres.initialise(folder)
        except KgrecError as error:
            pytest.skip(str(error))
        server = postgres.server(folder, port)
        with _process(server.command, user=server.user, cwd="/") as process:
            wait_until(lambda: _is_open(port, process))
            postgres.create_databases(port, password, ["shop"])
            yield postgres.url("shop", port, password)


@contextmanager
def s3_server(folder):
    """Yield the environment variables that lead a client to it, and nowhere else."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed: micromamba install -c conda-forge seaweedfs")
    key, secret = "tester", secrets.token_hex(16)
    identity = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.ip.bind": "127.0.0.1", **ports}
    options |= {"s3.config": folder / "s3.json", "s3.port.iceberg": 0, "master.telemetry": "false"}
    options |= {"master.volumeSizeLimitMB": 16, "volume.max": 30, "master.raftHashicorp": "true"}
    options |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("filer", "s3")}
    address = f"http://127.0.0.1:{ports['s3.port']}"
    with _process(["weed", "server", "-s3", *(f"-{k}={v}" for k, v in options.items())], cwd=folder) as process:
        wait_until(lambda: _is_open(ports["s3.port"], process))
        yield {
            "AWS_ENDPOINT_URL": address,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }
