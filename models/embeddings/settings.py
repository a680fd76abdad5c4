"""What a recommender asks of a graph embedding, and what it gets."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from kgrec.models.arrays import Array
from kgrec.models.settings import StrictSettings

MAX_DIM = 2048

PAPER_TRAINING: dict[str, Any] = {
    "loss": "margin",
    "margin": 1.0,
    "negatives": 1,
    "filter_negatives": False,
    "norm": 2,
    "unit_norm": True,
}
"""TransE as first published: the hinge against one corrupted triple, with entities on the unit sphere."""


class EmbeddingTraining(StrictSettings):
    """All but the length of the vectors, which is the recommender's to choose."""

    method: Literal["transe", "transr"] = "transe"
    """The translation model. TransR starts from a trained TransE."""
    norm: Literal[1, 2] = 2
    """The distance between head + relation and tail: 1 for L1, 2 for L2."""
    unit_norm: bool = True
    """Keep each entity's vector at length 1, as the TransE paper does."""
    loss: Literal["margin", "logistic", "softmax"] = "softmax"
    """The paper's hinge; a logistic loss on each distance; or cross-entropy of the true triple among its negatives."""
    margin: float = Field(default=1.0, gt=0, le=1000)
    """The hinge's gap between a true triple and a negative, or the distance at which "logistic" divides them."""
    negatives: int = Field(default=32, ge=1, le=4096)
    """Corrupted triples for each true one. The paper has 1."""
    filter_negatives: bool = True
    """Pass over a corrupted triple that is itself in the graph."""
    sharpness: float = Field(default=8.0, gt=0, le=1000)
    """Self-adversarial weights: a negative at distance d counts as exp(-sharpness * d)."""
    learning_rate: float = Field(default=0.6, gt=0, le=100)
    """The length of a vector's first Adagrad step."""
    batch_size: int = Field(default=1024, ge=1, le=65536)
    """True triples in each step."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] | Literal["auto"] = "auto"
    """The most passes over the graph. "auto" is 60, or under the softmax from 60 down to 3 as the graph grows."""
    check_every: int = Field(default=3, ge=1)
    """Epochs between two rankings of the held-out facts."""
    plateaus: int = Field(default=3, ge=1)
    """Training stops at this many rankings without a gain. Each one before cuts the learning rate to a third."""


class EmbeddingSettings(EmbeddingTraining):
    dim: int = Field(default=64, ge=1, le=MAX_DIM)
    """Length of each vector."""


@dataclass(frozen=True, eq=False)
class Embeddings:
    nodes: Array
    """[n_nodes, dim] float32. A node with no edges is all zeros."""
    relations: Array
    """[n_relations, dim] float32."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Filtered `mrr` and `hits_at_1`, `_3` and `_10` on held-out facts. Empty if the graph is too small."""
