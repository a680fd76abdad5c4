"""`Recommender` as an MLflow model: a frame of users in, one row per recommendation out."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowException
from mlflow.models import ModelSignature
from mlflow.pyfunc import PythonModel, PythonModelContext
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from kgrec.models.errors import KgrecError
from kgrec.models.recommender import Recommender
from kgrec.models.registry.versions import BUNDLE_FOLDER
from kgrec.models.serving.lookup import as_id

PARAMS: dict[str, tuple[Any, ...]] = {
    "k": ("long", 10),
    "explain": ("boolean", False),
    "where": ("string", ""),
    "max_per": ("string", ""),
    "boost": ("string", ""),
    "repeats": ("boolean", None),
    "offset": ("long", 0),
    "attributes": ("string", ""),
    "only": ("string", [], (-1,)),
    "exclude": ("string", [], (-1,)),
}
"""Each one's type, default and shape. MLflow has no type for a mapping with open keys, so those are text."""
REQUEST_COLUMNS = ("user", "liked", "session")
COLUMNS = {
    "row": "long",
    "user": "string",
    "rank": "long",
    "item": "string",
    "title": "string",
    "score": "double",
    "basis": "string",
    "notes": "string",
    "reasons": "string",
    "attributes": "string",
}
SIGNATURE = ModelSignature(
    # MLflow would refuse whole numbers in a column of strings, and ids often arrive as such.
    inputs=Schema([ColSpec(AnyType(), name, required=False) for name in REQUEST_COLUMNS]),
    outputs=Schema([ColSpec(kind, name, required=name != "attributes") for name, kind in COLUMNS.items()]),
    params=ParamSchema([ParamSpec(name, *about) for name, about in PARAMS.items()]),
)


class RecommenderModel(PythonModel):
    recommender: Recommender

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def load_context(self, context: PythonModelContext) -> None:
        self.recommender = Recommender.load(self.folder / BUNDLE_FOLDER)

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        try:
            return recommend_frame(self.recommender, model_input, **(params or {}))
        except KgrecError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


def recommend_frame(recommender: Recommender, frame: pd.DataFrame, attributes: str = "", **params: Any) -> pd.DataFrame:
    """`row` is the position in `frame` of the request that a recommendation answers."""
    if not any(name in frame for name in REQUEST_COLUMNS):
        raise KgrecError("The input needs a `user` column, or a `liked` or `session` column of item lists.")
    users = [None if user is None else as_id(user) for user in _cells(frame, "user")]
    liked, sessions = ([() if cell is None else cell for cell in _cells(frame, name)] for name in ("liked", "session"))
    params["only"] = params.get("only") or None
    names = [name.strip() for name in attributes.split(",") if name.strip()]
    rows = [
        (
            *(row, users[row] or "", place.rank, place.item, place.title, place.score),
            *(answer.basis, " ".join(answer.notes), "; ".join(reason.text for reason in place.reasons)),
            *([json.dumps(place.attributes)] if names else []),
        )
        for row, answer in enumerate(
            recommender.recommend_many(users, liked, sessions=sessions, attributes=names, **params)
        )
        for place in answer.items
    ]
    return pd.DataFrame(rows, columns=[name for name in COLUMNS if names or name != "attributes"])


def _cells(frame: pd.DataFrame, column: str) -> list[Any]:
    cells = frame[column].tolist() if column in frame else [None] * len(frame)
    return [None if pd.isna(cell) is True else cell for cell in cells]
