"""PRKG-DI's settings, and the paper's values for them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from kgrec.models.embeddings.settings import MAX_DIM
from kgrec.models.training.settings import TrainingSettings

Aggregator = Literal["concat", "sum", "pool"]
MAX_SET_SIZE = 4096


class PrkgDiSettings(TrainingSettings):
    dim: int = Field(64, ge=1, le=MAX_DIM)
    """Length of the entity and relation vectors."""
    hops: int = Field(1, ge=0, le=3)
    """How many links each view follows into the graph."""
    user_set_size: int = Field(32, ge=1, le=MAX_SET_SIZE)
    """The most members of each of a user's sets that a training step samples. Scoring uses them all."""
    item_set_size: int = Field(16, ge=1, le=MAX_SET_SIZE)
    """The same for an item's sets, in both of its views."""
    attention_dim: Annotated[int, Field(ge=1, le=MAX_DIM)] | Literal["dim"] = 16
    """Width of the attention network's two hidden layers. "dim" makes them as wide as the vectors."""
    aggregator: Aggregator = "concat"
    """How a view's hops become one vector: side by side, added, or by their maximum."""
    aggregator_layer: bool = False
    """Pass each aggregate through the linear layer of eq. 12-14."""
    item_view: bool = True
    """Describe an item by its own entity and facts (the item-oriented view)."""
    collaborative_view: bool = True
    """Describe an item by the items of the users who like it (the user-oriented view)."""
    personalised_score: bool = True
    """Let each user's relation scores (eq. 15) steer attention over an item's facts."""
    personalise_collaborative_view: bool = False
    """Apply the personalised score in the collaborative view too, as the paper does. It is much slower."""
    embedding: Literal["spectrum", "transe", "transr", "random"] = "spectrum"
    """What the entity table starts from: the leading singular vectors of the likes and facts, or a graph embedding."""
    start_length: PositiveFloat | Literal["auto", "xavier"] = "auto"
    """The length of each vector at the start. "auto" is 0.7 for "spectrum", else 0.3. "xavier" is by Xavier's rule."""
    inverse_edges: bool = True
    """Follow facts from tail to head too."""
    hub_damping: float = Field(1.0, ge=0, le=1)
    """A link out of a node with n links weighs n^-hub_damping. 0 weighs all paths alike, as the paper does."""
    leave_target_out: bool = True
    """In training, hide a row's item and its other editions from the user's set, as they are hidden in use."""
    history_power: float = Field(0.35, ge=0, le=1)
    """Multiply the vector of a user with n items by n^history_power, so more evidence gives firmer scores."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of the numbers in the user's vector that each training step sets to zero."""
    targets_per_query: int = Field(8, ge=1, le=64)
    """Under the softmax, up to this many of a user's rows, and a fifth of them, share one vector of that user."""
    n_negatives: Annotated[int, Field(ge=1, le=65_536)] | Literal["auto"] = "auto"
    """Negatives per positive. "auto" is 4, or under the softmax 512 to 2,048, which a batch shares."""
    patience: NonNegativeInt | Literal["auto"] = "auto"
    """Stop after this many epochs with no better validation score: never at 0. "auto" stops once gains are noise."""
    validate_every: PositiveInt | Literal["auto"] = "auto"
    """Epochs between validation passes. "auto" is once for each pass over the training rows."""
    epoch_rows: PositiveInt | Literal["all"] = 250_000
    """The most training rows in one epoch. Larger data takes several epochs for each pass."""
    learning_rate: PositiveFloat | Literal["auto"] = "auto"
    """Adam's step size. "auto" is 0.008 for "bce", 0.005 for "bpr" and 0.003 for the softmax."""
    l2: NonNegativeFloat = 1e-4
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""
    item_bias: bool = True
    """Add a learned number per item to its scores. It starts at the log of the item's popularity."""

    @model_validator(mode="after")
    def _needs_a_view(self) -> Self:
        if not (self.item_view or self.collaborative_view):
            raise ValueError("item_view and collaborative_view are both off. Turn one on.")
        return self


PAPER_SETTINGS: dict[str, Any] = {
    "personalise_collaborative_view": True,
    "attention_dim": "dim",
    "embedding": "transr",
    "start_length": "xavier",
    "inverse_edges": False,
    "hub_damping": 0.0,
    "leave_target_out": False,
    "history_power": 0.0,
    "dropout": 0.0,
    "item_bias": False,
    "loss": "bce",
    "negatives": "stored",
    "epochs": 20,
    "patience": 0,
    "epoch_rows": "all",
    "l2": 1e-5,
    "scale_l2": False,
}
"""Every departure from the paper turned off. `PAPER_TABLE` completes it for each data set."""

PAPER_TABLE: dict[str, dict[str, Any]] = {
    name: {
        "dim": dim,
        "hops": hops,
        "user_set_size": size,
        "item_set_size": size,
        "learning_rate": rate,
        "batch_size": batch,
    }
    for name, dim, hops, size, rate, batch in [
        ("lastfm", 64, 3, 32, 0.002, 2048),
        ("book-crossing", 64, 2, 32, 0.001, 2048),
        ("movielens-20m", 32, 1, 64, 0.001, 32_768),
    ]
}
"""The paper's Table 2, with batch sizes, which it does not give."""
