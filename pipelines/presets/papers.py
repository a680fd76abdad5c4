"""The papers' settings as commented TOML, taken from the models so that they stand in one place."""

import textwrap
from collections.abc import Mapping
from typing import Any

import tomlkit

from kgrec.models.baselines import transe_cf
from kgrec.models.prkg import settings as prkg_di
from kgrec.models.zoo import model_class

PRKG_DI_PROTOCOL = """\
keep_unlinked = false  # the paper drops items with no entity
split = { method = "random", ratios = [6, 2, 2], seed = 0 }
models = ["popularity", "ease", "prkg-di"]
objective = "auc"
refit = false"""
STORED_NEGATIVES = "# Like the paper, it trains on the stored negatives, whose count per user leaks test labels.\n"


def paper_settings(dataset: str) -> str:
    if dataset == "amazon-movies":
        return _table(dataset, "transe-cf", transe_cf.PAPER_SETTINGS)
    table_2 = prkg_di.PAPER_TABLE[dataset.replace("ml-", "movielens-")]
    return _table(dataset, "prkg-di", table_2 | prkg_di.PAPER_SETTINGS, STORED_NEGATIVES)


def _table(dataset: str, model: str, settings: Mapping[str, Any], remark: str = "") -> str:
    fields = model_class(model).Settings.model_fields
    lines = [
        f"# The paper's model. Remove this table for kgrec's defaults.\n{remark}[datasets.{dataset}.params.{model}]"
    ]
    for key, value in settings.items():
        lines += textwrap.wrap(fields[key].description or "", 118, initial_indent="# ", subsequent_indent="# ")
        nested = {f"{key}.{inner}": each for inner, each in value.items()} if isinstance(value, dict) else {key: value}
        lines += [f"{name} = {tomlkit.item(each).as_string()}" for name, each in nested.items()]
    return "\n".join(lines)
