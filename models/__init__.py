"""Arrays in, arrays out: graphs, embeddings, recommenders, metrics and the saved bundle."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgrec.models.recommender import Recommender
    from kgrec.models.serving.results import (
        Answer,
        Explanation,
        Fact,
        Item,
        PairScore,
        PastEvent,
        Reason,
        Recommendation,
        RelationWeight,
    )

__all__ = [
    "Answer",
    "Explanation",
    "Fact",
    "Item",
    "PairScore",
    "PastEvent",
    "Reason",
    "Recommendation",
    "Recommender",
    "RelationWeight",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the light modules of this package stay quick to import."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    module = "recommender" if name == "Recommender" else "serving.results"
    return getattr(import_module(f"{__name__}.{module}"), name)
