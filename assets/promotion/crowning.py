"""Moving the champion's alias: by a run, by `kgrec promote`, or by hand in MLflow."""

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.tracking.registry import CHAMPION, PREVIOUS, TWIN_TAG, Registry
from kgrec.assets.tracking.versions import all_versions
from kgrec.models.errors import KgrecError
from kgrec.models.zoo import MODELS

CROWNED_TAG = "kgrec.crowned"
"""On the registered model: where kgrec put the alias. It names both versions while the alias moves."""
MODEL_TAG, DECISION_TAG, REASON_TAG = "kgrec.model", "kgrec.decision", "kgrec.reason"
BY_HAND = "promoted by hand"


def serving(registry: Registry) -> ModelVersion | None:
    """The champion, if it can be opened."""
    adopt_moved_alias(registry)
    champion = registry.aliased(CHAMPION)
    return champion if champion is not None and can_open(registry, champion) else None


def can_open(registry: Registry, version: ModelVersion) -> bool:
    """Its files may be damaged, and the code of a user's own model may be gone."""
    if version.tags.get(MODEL_TAG) in MODELS:
        return registry.is_whole(version)
    try:
        registry.bundle(version)
    except KgrecError:
        return False
    return True


def twin_number(version: ModelVersion) -> str:
    """The version that was evaluated in its place, or its own number."""
    return version.tags.get(TWIN_TAG, str(version.version))


def crown(registry: Registry, number: str) -> None:
    _note_crowned(registry, registry.aliases().get(CHAMPION, number), number)
    registry.crown(number)
    _note_crowned(registry, number)


def adopt_moved_alias(registry: Registry) -> None:
    """An alias that was moved in MLflow counts as `kgrec promote`."""
    if (number := registry.aliases().get(CHAMPION)) is None:
        return
    crowned = registry.client.get_registered_model(registry.name).tags.get(CROWNED_TAG, "").split()
    crowned = crowned or _crowned_unrecorded(registry, number)
    if crowned and number not in crowned:
        registry.set_pinned(True)
        if registry.version(crowned[-1]) is not None:
            registry.set_alias(PREVIOUS, crowned[-1])
        crown_by_hand(registry, number, "its alias was moved in MLflow")


def crown_by_hand(registry: Registry, number: str, reason: str) -> None:
    registry.client.set_model_version_tag(registry.name, number, DECISION_TAG, BY_HAND)
    registry.client.set_model_version_tag(registry.name, number, REASON_TAG, reason)
    crown(registry, number)


def _crowned_unrecorded(registry: Registry, number: str) -> list[str]:
    """Release 0.1.0 wrote no `CROWNED_TAG`. It put the alias on the last version that a run promoted, or by hand."""
    decisions = {str(version.version): version.tags.get(DECISION_TAG) for version in all_versions(registry)}
    if decisions.get(number) == BY_HAND and registry.aliases().get(PREVIOUS) != number:
        return [number]
    return [each for each, decision in decisions.items() if decision == "promoted"][-1:]


def _note_crowned(registry: Registry, *numbers: str) -> None:
    registry.client.set_registered_model_tag(registry.name, CROWNED_TAG, " ".join(numbers))
