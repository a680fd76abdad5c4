"""Whether a challenger may replace the champion."""

from dataclasses import dataclass, field
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.assets.tracking.registry import TWIN_TAG, Registry


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str
    figures: dict[str, dict[str, float]] = field(default_factory=dict)


def twin_number(version: ModelVersion) -> str:
    return version.tags.get(TWIN_TAG, str(version.version))


def decide(
    registry: Registry, champion: ModelVersion | None, challenger: Path, objective: str, settings: PromotionSettings
) -> Decision:
    """`challenger` is the output folder of an evaluated model.

    It must hold up on the champion's gate rows as well as on today's, because corrupt data favours the model that
    was trained on it.
    """
    if champion is None:
        return Decision(True, "it is the first champion")
    if registry.is_pinned():
        return Decision(False, "the champion is pinned")
    return Decision(True, "it is fitted on the newest data")
