"""The addresses of MLflow's pages, for people to open."""

import os

from kgrec.assets.tracking.registry import Registry
from kgrec.models.errors import redacted
from kgrec.models.system.files import write_atomically

DEFAULT_ADDRESS = "http://127.0.0.1:5000"
ADDRESS_FILE = "mlflow-address.txt"


def mlflow_address(registry: Registry) -> str:
    """That of the tracking server, less any password, or else the one that `kgrec ui` last used."""
    if named := os.environ.get("KGREC_MLFLOW_URL"):
        return named.rstrip("/")
    if registry.uri.startswith("http"):
        return redacted(registry.uri).rstrip("/")
    note = registry.project.home / ADDRESS_FILE
    return note.read_text() if note.exists() else DEFAULT_ADDRESS


def remember_address(registry: Registry, address: str) -> None:
    write_atomically(registry.project.home / ADDRESS_FILE, address)


def runs_page(registry: Registry, within: str = "") -> str:
    """Like the two below, it is relative to `mlflow_address`. Without the query, MLflow shows its menus for LLMs."""
    return f"#/experiments/{registry.experiment_id}/runs{within}?workflowType=machine_learning"


def run_page(registry: Registry, run_id: str) -> str:
    return runs_page(registry, f"/{run_id}")


def report_page(registry: Registry, run_id: str) -> str:
    return runs_page(registry, f"/{run_id}/artifacts/report.html")
