"""The script that MLflow runs to load a version. A copy lies at the top of each model folder."""

import sys
from importlib.util import find_spec
from pathlib import Path

from mlflow.models import set_model

FOLDER = Path(__file__).resolve().parent

# MLflow's own `code_paths` would put the carried copy first, where it would shadow an installed kgrec.
if find_spec("kgrec") is None or find_spec("kgrec.models") is None:
    sys.path.append(str(FOLDER / "carried"))
if (FOLDER / "own").exists():  # The package of a user's own model.
    sys.path.append(str(FOLDER / "own"))

from kgrec.models.registry.pyfunc import RecommenderModel  # noqa: E402

set_model(RecommenderModel(FOLDER))
