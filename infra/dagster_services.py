"""Dagster as compose.yaml lays it out: a webserver and a daemon that share one code server."""

import socket
from pathlib import Path
from typing import Any

import yaml

from kgrec.pipelines.supervisor import LOOPBACK, Server, Supervisor
from kgrec.pipelines.ui import script


def write_settings(home: Path, database: str) -> None:
    """With the address written in, so that `kgrec run` needs no environment variable."""
    settings = _template("dagster.yaml")
    settings["storage"]["postgres"]["postgres_url"] = database
    home.mkdir(parents=True, exist_ok=True)
    path = home / "dagster.yaml"
    path.touch()
    path.chmod(0o600)
    path.write_text(yaml.safe_dump(settings))


def start(supervisor: Supervisor, home: Path, config: Path, port: int) -> None:
    workspace = _template("workspace.yaml")
    location = workspace["load_from"][0]["grpc_server"]
    location |= {"host": LOOPBACK, "port": _free_port()}
    (home / "workspace.yaml").write_text(yaml.safe_dump(workspace))

    def server(name: str, program: str, arguments: list[str], port: int | None = None) -> Server:
        address = ["--host", LOOPBACK, "--port", str(port)] if port else []
        environment = {"DAGSTER_HOME": str(home), "KGREC_CONFIG": str(config)}
        return Server(f"Dagster {name}", [script(program), *arguments, *address], port, environment)

    code = ["--module-name", "kgrec.pipelines.definitions", "--location-name", location["location_name"]]
    supervisor.start(server("code server", "dagster", ["code-server", "start", *code], location["port"]))
    shared = ["--workspace", str(home / "workspace.yaml")]
    supervisor.start(
        server("webserver", "dagster-webserver", shared, port), server("daemon", "dagster-daemon", ["run", *shared])
    )


def _template(name: str) -> Any:
    return yaml.safe_load(Path(__file__).with_name(name).read_text())


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]
