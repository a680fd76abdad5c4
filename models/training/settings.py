"""The settings that every neural recommender has."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from kgrec.models.settings import StrictSettings

Loss = Literal["bce", "bpr", "softmax"]

L2_REFERENCE_POSITIVES = 10_000
"""The loss is a mean, so a penalty of fixed weight would flatten every vector once the data is large."""


class TrainingSettings(StrictSettings):
    epochs: PositiveInt | Literal["auto"] = "auto"
    """The most epochs to run. "auto" allows up to 200, and fewer on large data."""
    patience: NonNegativeInt | Literal["auto"] = 10
    """Stop after this many epochs with no better validation score: never at 0. "auto" stops once gains are noise."""
    validate_every: PositiveInt | Literal["auto"] = 1
    """Epochs between validation passes. "auto" is once for each pass over the training rows."""
    epoch_rows: PositiveInt | Literal["all"] = 1_000_000
    """The most training rows in one epoch. Larger data takes several epochs for each pass."""
    batch_size: PositiveInt | Literal["auto"] = "auto"
    """Training rows per step. "auto" grows with the data."""
    learning_rate: PositiveFloat | Literal["auto"] = 0.005
    """Adam's step size. "auto" is 0.008 for "bce", 0.005 for "bpr" and 0.003 for "softmax"."""
    l2: NonNegativeFloat = 1e-5
    """Weight of the L2 penalty: `l2` times each parameter is added to its gradient."""
    scale_l2: bool = True
    """Read `l2` as the weight for 10,000 training positives, and lower it in proportion for more."""
    loss: Loss | Literal["auto"] = "auto"
    """Binary cross-entropy, BPR or sampled softmax. "auto" is "bce" for the objective "auc", else a ranking loss."""
    negatives: Literal["fresh", "stored"] = "fresh"
    """Draw "fresh" ones each step, from all but the user's training positives, or use the "stored" rows."""
    n_negatives: Annotated[int, Field(ge=1, le=65_536)] | Literal["auto"] = "auto"
    """Negatives per positive. "auto" is a few, or 512 for the softmax with fresh negatives, which a batch shares."""
    item_bias: bool = False
    """Add a learned number per item to its scores. It starts at the log of the item's popularity."""
    processes: Annotated[int, Field(ge=1, le=1024)] = 1
    """Processes that share each batch. They are started on this machine, unless torchrun has launched as many."""
