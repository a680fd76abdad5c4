"""`kgrec ui`: Dagster's webserver and daemon, and MLflow's UI, over a project's home folder."""

import json
import shutil
import sys
from pathlib import Path

import dagster as dg

from kgrec.assets.java import require_java
from kgrec.assets.orchestration.resource import CODE_LOCATION
from kgrec.assets.project import Project
from kgrec.assets.tracking.registry import Registry
from kgrec.models.system.files import write_atomically
from kgrec.models.system.progress import console
from kgrec.pipelines.instance import open_instance
from kgrec.pipelines.jobs import project_definitions
from kgrec.pipelines.supervisor import LOOPBACK, Server, supervised

WORKSPACE = {
    "load_from": [{"python_module": {"module_name": "kgrec.pipelines.definitions", "location_name": CODE_LOCATION}}]
}


def run_ui(project: Project, port: int, mlflow_port: int) -> None:
    require_java()
    project_definitions(project)  # A mistake in the settings is reported here, and not in a log.
    registry = Registry(project, next(iter(project.settings.datasets)))
    with open_instance(project) as instance, supervised(project.home / "logs") as supervisor:
        console.print("Starting Dagster and MLflow.")
        servers, mlflow_url = dagster_servers(project, instance, port), registry.uri
        if not registry.uri.startswith("http"):
            registry.aliases()  # Creates the store under its lock.
            servers.append(mlflow_server(registry.uri, mlflow_port, project.home / "artifacts"))
            mlflow_url = f"http://{LOOPBACK}:{mlflow_port}"
        supervisor.start(*servers)
        print(f"Dagster: http://{LOOPBACK}:{port}\nMLflow:  {mlflow_url}", flush=True)
        console.print("Schedules run for as long as this does. Ctrl-C stops everything.")
        supervisor.wait()


def dagster_servers(project: Project, instance: dg.DagsterInstance, port: int) -> list[Server]:
    environment = {"DAGSTER_HOME": instance.root_directory, "KGREC_CONFIG": str(project.config)}
    workspace = Path(instance.root_directory, "workspace.yaml")
    write_atomically(workspace, json.dumps(WORKSPACE))
    webserver = [script("dagster-webserver"), "--host", LOOPBACK, "--port", str(port), "--workspace", str(workspace)]
    daemon = [script("dagster-daemon"), "run", "--workspace", str(workspace)]
    return [
        Server("Dagster webserver", webserver, port, environment),
        Server("Dagster daemon", daemon, None, environment),
    ]


def mlflow_server(store_uri: str, port: int, artifacts: Path) -> Server:
    command = [script("mlflow"), "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    # The store's URI may hold a password, and every user can read a command line.
    environment = {"MLFLOW_BACKEND_STORE_URI": store_uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return Server("MLflow", [*command, "--artifacts-destination", artifacts.as_uri()], port, environment)


def script(name: str) -> str:
    """A command from this Python's environment, which need not be on the PATH."""
    return shutil.which(name, path=Path(sys.executable).parent) or name
