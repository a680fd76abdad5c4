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


def runs_page(registry: Registry) -> str:
    """Like the two below, it is relative to `mlflow_address`."""
    return f"#/experiments/{registry.experiment_id}/runs"


def run_page(registry: Registry, run_id: str) -> str:
    return f"{runs_page(registry)}/{run_id}"


def report_page(registry: Registry, run_id: str) -> str:
    return f"{run_page(registry, run_id)}/artifacts/report.html"
