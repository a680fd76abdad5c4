"""`kgrec ui`: Dagster's webserver and daemon, and MLflow's UI, over a project's home folder."""

import json
import shutil
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import dagster as dg

from kgrec.assets.java import require_java
from kgrec.assets.orchestration.resource import CODE_LOCATION
from kgrec.assets.project import Project, load_project, tuned_path
from kgrec.assets.storage.store import Store
from kgrec.assets.tracking.pages import mlflow_address, remember_address, report_page, runs_page
from kgrec.assets.tracking.registry import Registry
from kgrec.models.errors import user_message
from kgrec.models.system.files import file_state, write_atomically
from kgrec.models.system.progress import remark
from kgrec.pipelines.instance import open_instance
from kgrec.pipelines.jobs import project_definitions
from kgrec.pipelines.supervisor import LOOPBACK, START_SECONDS, Server, supervised

WORKSPACE = {
    "load_from": [{"python_module": {"module_name": "kgrec.pipelines.definitions", "location_name": CODE_LOCATION}}]
}
RELOAD = "mutation { reloadWorkspace { __typename } }"


def run_ui(project: Project, port: int, mlflow_port: int) -> None:
    require_java()
    project_definitions(project)  # A mistake in the settings is reported here, and not in a log.
    registry = Registry(project, next(iter(project.settings.datasets)))
    with open_instance(project) as instance, supervised(project.home / "logs") as supervisor:
        remark("Starting Dagster and MLflow.")
        servers, runs = dagster_servers(project, instance, port), runs_page(registry)  # This creates the store too.
        if not registry.uri.startswith("http"):
            servers.append(mlflow_server(registry.uri, mlflow_port, project.home / "artifacts"))
            remember_address(registry, f"http://{LOOPBACK}:{mlflow_port}")
        watcher = Watcher(project, port)
        supervisor.start(*servers)
        # Dagster's front page leaves out the runs of `kgrec run`, and would say that there are none.
        print(f"Dagster: http://{LOOPBACK}:{port}/runs\nMLflow:  {mlflow_address(registry)}/{runs}", flush=True)
        watcher.look()
        remark("Schedules run for as long as this does. Ctrl-C stops everything.")
        supervisor.wait(watcher.look)


class Watcher:
    """Prints the address of each new report, and has Dagster reload changed settings, to show what they outdate."""

    def __init__(self, project: Project, port: int) -> None:
        self.project, self.port = project, port
        self.settings = self._settings_files()
        self.reports: set[str] = set()
        self.last_error = ""

    def look(self) -> None:
        try:
            if (settings := self._settings_files()) != self.settings:
                self.settings, self.last_error = settings, ""
                self._reload()
            for dataset in self.project.settings.datasets:
                self._print_report(dataset)
        except Exception as error:  # Whatever is wrong with an edit or a server, the schedules must go on.
            if (message := user_message(error) or repr(error)) != self.last_error:
                remark(message, "yellow")
            self.last_error = message

    def _settings_files(self) -> list[object]:
        return [path.exists() and file_state(path) for path in (self.project.config, tuned_path(self.project.config))]

    def _reload(self) -> None:
        project = load_project(self.project.config)
        project_definitions(project)  # With a mistake in them, Dagster's pages would be empty.
        self.project = project
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=START_SECONDS)) as dagster:
            dagster.request("POST", "/graphql", json.dumps({"query": RELOAD}), {"Content-Type": "application/json"})
            dagster.getresponse().read()
        remark("The settings changed, and Dagster has reloaded them.")

    def _print_report(self, dataset: str) -> None:
        report = Store(self.project.tables(dataset)).current("report")
        if report and (run_id := report.summary.counts["mlflow run"]) not in self.reports:
            self.reports.add(run_id)
            registry = Registry(self.project, dataset, read_only=True)
            print(f"Report:  {mlflow_address(registry)}/{report_page(registry, run_id)} ({dataset})", flush=True)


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
