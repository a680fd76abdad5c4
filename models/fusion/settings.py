"""The settings of `fusion`."""

from typing import Literal

from pydantic import Field, PositiveFloat

from kgrec.models.embeddings.settings import MAX_DIM
from kgrec.models.settings import StrictSettings


class FusionSettings(StrictSettings):
    regularisation: PositiveFloat | None = None
    """The L2 penalty of the item regression. Left out, it follows the data."""
    graph_weight: float = Field(2.25, ge=0, le=1000)
    """How many users an item's facts count for in the item regression."""
    rank: int = Field(128, ge=4, le=1024)
    """Dimensions of the largest low-rank signal. The others have a quarter and three eighths as many."""
    embedding: Literal["transe", "transr", "none"] = "transe"
    """The graph embedding whose similarity is a signal."""
    embedding_dim: int = Field(200, ge=1, le=MAX_DIM)
    """Length of its vectors. At TransE-CF's length, the two models share one embedding."""
    folds: int = Field(6, ge=2, le=50)
    """Under a random split, the network learns to find one fold of the positives from signals fitted on the others."""
    lists: int | None = Field(None, ge=1, le=1_000_000)
    """How many lists the network learns from. Left out: 8,000, or 20,000 under a split in time."""
    hidden: int = Field(32, ge=1, le=1024)
    """Width of the network's hidden layer."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """The network's passes over its lists. Left out: 30, or 5 under a split in time."""
    learning_rate: float = Field(0.01, gt=0, le=10)
    """The network's highest learning rate."""
    transformer: bool | Literal["auto"] = "auto"
    """Whether to use `sasrec` under a split in time. "auto" tries it on up to 3M events, and keeps it if it helps."""
    shortlist: int = Field(300, ge=1)
    """How many items the full model scores for a list, in a catalogue of up to 100,000. A longer list takes more."""
    memory_mb: float = Field(128, gt=0)
    """Room for the two square matrices of the item regression, as in EASE."""
    weights_mb: float = Field(64, gt=0)
    """Room for the saved item-to-item weights. Past it, each item keeps its strongest ones."""
