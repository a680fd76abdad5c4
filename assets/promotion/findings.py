"""What one check of the data found."""

from dataclasses import dataclass

from kgrec.models.arrays import Array


@dataclass(frozen=True)
class Finding:
    name: str
    share: float
    limit: float
    wording: str
    """What is wrong if the share is over the limit, with {} in the share's place."""

    @property
    def problem(self) -> str | None:
        if self.share <= self.limit:
            return None
        return f"{self.wording.format(f'{self.share:.1%}')} (the limit is {self.limit:.0%})"


def share_of(flags: Array, weights: Array | None = None) -> float:
    """0 where there is nothing to count."""
    total = len(flags) if weights is None else weights.sum()
    return float((flags.sum() if weights is None else weights[flags].sum()) / total) if total else 0.0
