"""Writing a bundle as a self-contained MLflow model folder."""

import json
import shutil
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc

from kgrec.models.registry.pyfunc import SIGNATURE
from kgrec.models.registry.versions import BUNDLE_FOLDER
from kgrec.models.system.files import link_or_copy
from kgrec.models.zoo import is_path

ENTRY_SCRIPT = Path(__file__).with_name("entry.py")
PACKAGE_FOLDER = Path(__file__).parents[1]
REQUIREMENTS = (
    *("alembic", "faiss-cpu", "filelock", "joblib", "mlflow", "numba", "numpy", "pandas", "psutil", "pyarrow"),
    *("pydantic", "rapidfuzz", "rich", "scikit-learn", "scipy", "sqlalchemy", "threadpoolctl", "torch"),
)
"""All that `kgrec.models` imports."""


def save_pyfunc(bundle_folder: Path, target: Path, linked: bool = False) -> None:
    """`target` must be missing or empty. It gets the bundle, and `kgrec.models` for where kgrec is absent.

    With `linked`, the bundle's files are hard links, so neither side may be written to in place.
    """
    description = json.loads((bundle_folder / "bundle.json").read_text())
    mlflow.pyfunc.save_model(
        str(target),
        python_model=str(ENTRY_SCRIPT),
        signature=SIGNATURE,
        input_example={"user": "1", "liked": ["an item's id or title"]},
        # A local suffix such as +cpu names a build that PyPI does not have.
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
        metadata={
            "model": description["model"]["name"],
            "settings": description["model"]["settings"],
            "format_version": description["format_version"],
            **description["info"],
        },
    )
    for package in _own_packages(description["model"]):
        _carry(package, target / "own")
    shutil.copytree(bundle_folder, target / BUNDLE_FOLDER, copy_function=link_or_copy if linked else shutil.copy2)
    shutil.copytree(
        PACKAGE_FOLDER, target / "carried" / "kgrec" / "models", ignore=shutil.ignore_patterns("__pycache__")
    )


def _own_packages(model: dict[str, Any]) -> set[str]:
    """The top-level packages of the user's own models among this one and its sub-models."""
    own = {model["path"].partition(":")[0].partition(".")[0]} if is_path(model.get("path", "")) else set()
    return own.union(*map(_own_packages, model["parts"].values())) - {"__main__"}


def _carry(package: str, target: Path) -> None:
    """Its Python files alone, since a project's package may lie beside its data."""
    module = import_module(package)
    folders = [Path(folder) for folder in getattr(module, "__path__", [])]
    files = {source: folder.parent for folder in folders for source in folder.rglob("*.py")}
    for source, root in (files or {Path(str(module.__file__)): Path(str(module.__file__)).parent}).items():
        copy = target / source.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
