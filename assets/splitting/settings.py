"""How rows are divided into parts."""

from typing import Literal

from pydantic import Field, PositiveFloat

from kgrec.models.settings import StrictSettings

Repeats = bool | Literal["auto"]


class SplitSettings(StrictSettings):
    method: Literal["random", "time", "leave-last-out"] | None = None
    """By a hash of each row, by two dates, or by each user's last two positives. Left out: by dates, if any."""
    ratios: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (6.0, 2.0, 2.0)
    """The relative sizes of the training, validation and test parts."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides the random parts, the gate and the stored negatives."""
    low_ratings: Literal["drop", "negative"] = "drop"
    """With `negative`, the ratings under the threshold are the negatives, and none are sampled."""
