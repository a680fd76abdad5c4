"""The recommenders by name. A module is imported only when its model is used."""

from pkgutil import resolve_name
from typing import Any

from kgrec.models.contract import Model
from kgrec.models.errors import KgrecError, unknown_name

MODELS = {
    "popularity": "baselines.popularity:Popularity",
    "item-knn": "baselines.item_knn:ItemKnn",
    "ease": "baselines.ease:Ease",
    "bpr": "baselines.bpr:Bpr",
    "lightgcn": "baselines.lightgcn:LightGcn",
    "transe-cf": "baselines.transe_cf:TranseCf",
    "cke": "baselines.cke:Cke",
    "per": "baselines.per:Per",
    "ripplenet": "baselines.ripplenet:RippleNet",
    "kgcn": "baselines.kgcn:Kgcn",
    "kgnn-ls": "baselines.kgnn_ls:KgnnLs",
    "kgat": "baselines.kgat:Kgat",
    "ckan": "baselines.ckan:Ckan",
    "prkg-di": "prkg.model:PrkgDi",
    "fusion": "fusion.model:Fusion",
}


def model_class(name: str) -> type[Model[Any]]:
    if name not in MODELS:
        raise KgrecError(unknown_name("model", name, MODELS))
    return resolve_name(f"kgrec.models.{MODELS[name]}")


def new_model(name: str, settings: dict[str, Any] | None = None) -> Model[Any]:
    kind = model_class(name)
    return kind(kind.Settings.model_validate(settings or {}))
