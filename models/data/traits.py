"""What holds for a whole data set."""

from dataclasses import dataclass, field
from typing import Literal

from kgrec.models.data.events import PLAIN

SplitMethod = Literal["random", "time", "leave-last-out", "ready-made"]


@dataclass(frozen=True)
class LogTraits:
    split: SplitMethod = "random"
    timed: bool = False
    """Whether the rows have times. Without them, every time is 0."""
    repeats: bool = False
    """Whether a list may hold what its user already had."""
    events: dict[str, float] = field(default_factory=lambda: {PLAIN: 1.0})
    """Each event type's weight. `Interactions.events` are places in it."""
    threshold: float | None = None
    """The lowest rating that is a like."""
    top_rating: float | None = None
    """The highest of the stars. None where the ratings are no stars."""
    carved: bool = False
    """Whether the validation rows were taken out of a ready-made training file."""

    @property
    def is_refitted_for_test(self) -> bool:
        """Whether a tested model learns the validation rows too: they are its past, or part of its file."""
        return self.split == "time" or self.carved

    @property
    def sequential(self) -> bool:
        """Whether the task is to foretell the future, and not to find hidden rows of the past."""
        return self.split in ("time", "leave-last-out")
