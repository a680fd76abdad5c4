"""What a study is: trials, and how to show them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from kgrec.assets.settings import DatasetSettings
from kgrec.assets.stages.workspace import Workspace

Data = Literal["true graph", "shuffled graph", "no graph", "cold items"]
COLD_METRICS = ("cold_recall", "chance", "lift")
"""What a fit on "cold items" gives, in place of the usual test metrics."""


@dataclass(frozen=True)
class Fit:
    """A model with the dataset's own settings, and `changes` over them."""

    model: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    data: Data = "true graph"


@dataclass(frozen=True)
class Trial:
    labels: dict[str, str | int]
    """What names its row. Of two labels, the first names a line or a row of the plot."""
    fit: Fit
    against: Fit | None = None
    """What its objective is compared with, user by user."""
    published: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    description: str
    trials: Callable[[Workspace], Sequence[Trial]]
    metrics: tuple[str, ...] = ("auc", "f1", "recall_at_20")
    """The test figures in its table."""
    plot: Literal["dots", "lines", "grid", "curves"] = "dots"
    """Curves have the metrics' K along their axis."""
    against: str = ""
    """Words for the trials' `against`."""
    least_seeds: int = 1
    note: str = ""

    def shown_metrics(self, objective: str) -> list[str]:
        return list(self.metrics if self.metrics == COLD_METRICS else dict.fromkeys([objective, *self.metrics]))

    def seeds(self, settings: DatasetSettings) -> list[int]:
        return [settings.seed + number for number in range(max(settings.seeds, self.least_seeds))]
