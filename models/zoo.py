"""The recommenders by name, and users' own by dotted path. A module is imported only when its model is used."""

import re
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from kgrec.models.contract import Model
from kgrec.models.errors import KgrecError, unknown_name

MODELS = {
    "popularity": "baselines.popularity:Popularity",
    "trending": "baselines.trending:Trending",
    "buy-again": "baselines.buy_again:BuyAgain",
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
    "sasrec": "sequence.model:SasRec",
    "fusion": "fusion.model:Fusion",
}
Kind = str | type[Model[Any]]
"""A model's name, a dotted path such as `mypackage.models:CoLikes`, or its class."""
_own_models: dict[str, type[Model[Any]]] = {}


def model_class(kind: Kind) -> type[Model[Any]]:
    """Once a user's own model has been asked for by its path or class, its name will do too."""
    if not isinstance(kind, str):
        return kind if kind.__module__.startswith("kgrec.") else _adopt(kind)
    if kind in MODELS:
        return resolve_name(f"kgrec.models.{MODELS[kind]}")
    if kind in _own_models:
        return _own_models[kind]
    if not is_path(kind):
        raise KgrecError(unknown_name("model", kind, [*MODELS, *_own_models]))
    try:
        found = resolve_name(kind)
    except (ImportError, AttributeError, ValueError) as error:
        raise KgrecError(
            f"the model '{kind}' cannot be imported: {error}. Write package.module:Class, and install the package or "
            "put it beside kgrec.toml."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise KgrecError(f"'{kind}' is no subclass of kgrec.models.contract.Model.")
    return model_class(found)


def new_model(kind: Kind, settings: Mapping[str, Any] | None = None) -> Model[Any]:
    found = model_class(kind)
    return found(found.Settings.model_validate(dict(settings or {})))


def is_path(name: str) -> bool:
    return ":" in name or "." in name


def model_name(kind: str) -> str:
    """The name behind a name or a path. It imports none of kgrec's own models."""
    return kind if kind in MODELS else model_class(kind).name


def model_path(kind: type[Model[Any]]) -> str:
    """What `model_class` takes to find this class again, in another process."""
    return kind.name if kind.__module__.startswith("kgrec.") else f"{kind.__module__}:{kind.__qualname__}"


def _adopt(kind: type[Model[Any]]) -> type[Model[Any]]:
    name, described = getattr(kind, "name", ""), f"{kind.__module__}:{kind.__qualname__}"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) or name in MODELS:
        raise KgrecError(
            f"{described} needs a `name` of its own, of letters, digits, '-' and '_', that no model of kgrec has."
        )
    if lacking := sorted(kind.__abstractmethods__) + ([] if hasattr(kind, "Settings") else ["Settings"]):
        raise KgrecError(f"{described} must define {', '.join(lacking)}.")
    _own_models[name] = kind
    return kind
