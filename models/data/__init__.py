"""What a model is given: interactions to learn from, a catalogue, and users to answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgrec.models.data.interactions import Interactions, Pairs
    from kgrec.models.data.queries import Allowed, Lists, Users
    from kgrec.models.data.training import TrainingData
    from kgrec.models.data.traits import LogTraits

__all__ = ["Allowed", "Interactions", "Lists", "LogTraits", "Pairs", "TrainingData", "Users"]


def __getattr__(name: str) -> Any:
    """Import on first use: Spark's workers need this package's light modules, and may lack SciPy."""
    for module in ("traits", "interactions", "queries", "training") if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
