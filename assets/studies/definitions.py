"""The studies by name."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from kgrec.assets.reporting.published import TABLE_3, published_figures
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.studies.fitter import varied_model
from kgrec.assets.studies.study import COLD_METRICS, Data, Fit, Study, Trial
from kgrec.models.evaluation.metrics import CUTOFFS
from kgrec.models.zoo import MODELS, model_class

SET_SIZES = (4, 8, 16, 32, 64)
FUSED_LISTS = {"item neighbours": "neighbours", "user's list": "user-list"}
LIST_METRICS = ("recall_at_100", "precision_at_100", "f_measure_at_100", "recall_at_20")
"""TransE-CF's paper measures lists of 100."""
OWN_SETTINGS = "the dataset's own settings"


def _own_models(data: Data, workspace: Workspace) -> list[Trial]:
    return [Trial({"model": name}, Fit(name, data=data)) for name in workspace.settings.models]


def _graph_controls(workspace: Workspace) -> list[Trial]:
    models = [name for name in workspace.settings.models if model_class(name).uses_graph] or ["prkg-di"]
    graphs: Sequence[Data] = ("true graph", "shuffled graph", "no graph")
    return [
        Trial({"model": name, "graph": graph}, Fit(name, data=graph), Fit(name)) for name in models for graph in graphs
    ]


def _compared_models(workspace: Workspace) -> list[Trial]:
    names = dict.fromkeys([*TABLE_3, *(name for name in MODELS if not model_class(name).uses_graph)])
    return [
        Trial({"model": name}, Fit(name), Fit("prkg-di"), published_figures(workspace.settings.published, name))
        for name in names
    ]


def _recall_curves(workspace: Workspace) -> list[Trial]:
    return [Trial(trial.labels, trial.fit) for trial in _compared_models(workspace)]


def _sweep(model: str, key: str, values: Sequence[Any], workspace: Workspace) -> list[Trial]:
    return [Trial({key: value}, Fit(model, {key: value}), Fit(model)) for value in values]


def _set_sizes(workspace: Workspace) -> list[Trial]:
    grid: list[dict[str, Any]] = [
        {"user_set_size": user, "item_set_size": item} for user in SET_SIZES for item in SET_SIZES
    ]
    return [Trial(sizes, Fit("prkg-di", sizes), Fit("prkg-di")) for sizes in grid]


def _ablations(workspace: Workspace) -> list[Trial]:
    whole = dict.fromkeys(("item_view", "collaborative_view", "personalised_score"), True)
    variants = {"whole": whole} | {f"no {key.replace('_', ' ')}": whole | {key: False} for key in whole}
    return [Trial({"variant": name}, Fit("prkg-di", each), Fit("prkg-di", whole)) for name, each in variants.items()]


def _fusion_ratios(workspace: Workspace) -> list[Trial]:
    return [
        Trial(
            {"fused": name, "ratio": f"{p}:{10 - p}"},
            Fit("transe-cf", {"fuse": fuse, "ratio": (p, 10 - p)}),
            Fit("transe-cf", {"fuse": fuse, "ratio": (10, 0)}),
        )
        for name, fuse in FUSED_LISTS.items()
        for p in range(11)
    ]


def _neighbour_counts(workspace: Workspace) -> list[Trial]:
    """The baselines take TransE-CF's own similarity. At 10:0 it differs from shrunk CF by its rank weights alone."""
    own = varied_model(workspace, "transe-cf", {}).settings
    similarity = own.model_dump(include=set(model_class("item-knn").Settings.model_fields))
    methods = {
        "TransE-CF": Fit("transe-cf"),
        "TransE-CF at 10:0": Fit("transe-cf", {"ratio": (10, 0)}),
        "shrunk CF": Fit("item-knn", similarity),
        "plain CF": Fit("item-knn", similarity | {"shrinkage": 0}),
    }

    def with_k(method: str, k: int) -> Fit:
        return Fit(methods[method].model, {**methods[method].changes, "neighbours": k})

    return [
        Trial({"method": method, "neighbours": k}, with_k(method, k), with_k("shrunk CF", k))
        for method in methods
        for k in (60, 80, 100, 120)
    ]


STUDIES = {
    "graph": Study(
        "Each graph model with the true graph, a shuffled one and none", _graph_controls, against="the true graph"
    ),
    "seeds": Study("The dataset's models over training seeds", partial(_own_models, "true graph"), least_seeds=3),
    "cold-items": Study(
        "The dataset's models on items held out of training entirely",
        partial(_own_models, "cold items"),
        COLD_METRICS,
        note="Each seed hides every rating of a tenth of the items. Lists are drawn from those items alone.",
    ),
    "comparison": Study("PRKG-DI against its baselines and the graph-free models", _compared_models, against="PRKG-DI"),
    "recall": Study(
        "Recall@K of PRKG-DI, its baselines and the graph-free models",
        _recall_curves,
        tuple(f"recall_at_{k}" for k in CUTOFFS),
        "curves",
    ),
    "embedding-size": Study(
        "PRKG-DI by the length of its vectors",
        partial(_sweep, "prkg-di", "dim", (4, 8, 16, 32, 64, 128)),
        plot="lines",
        against=OWN_SETTINGS,
    ),
    "set-sizes": Study("PRKG-DI by the user's and the item's set size", _set_sizes, plot="grid", against=OWN_SETTINGS),
    "hops": Study(
        "PRKG-DI by the number of hops",
        partial(_sweep, "prkg-di", "hops", range(4)),
        plot="lines",
        against=OWN_SETTINGS,
    ),
    "aggregators": Study(
        "PRKG-DI by aggregator",
        partial(_sweep, "prkg-di", "aggregator", ("concat", "sum", "pool")),
        against=OWN_SETTINGS,
    ),
    "ablations": Study(
        "PRKG-DI without each view and without the personalised score", _ablations, against="the whole model"
    ),
    "fusion-ratio": Study(
        "TransE-CF by its ratio of collaborative to semantic neighbours", _fusion_ratios, LIST_METRICS, "lines", "10:0"
    ),
    "transe-dimension": Study(
        "TransE-CF by the length of its TransE vectors",
        partial(_sweep, "transe-cf", "dim", range(100, 501, 100)),
        LIST_METRICS,
        "lines",
        OWN_SETTINGS,
    ),
    "neighbours": Study(
        "TransE-CF against item-based CF, by the number of neighbours",
        _neighbour_counts,
        LIST_METRICS,
        "lines",
        "shrunk CF with as many neighbours",
    ),
}
