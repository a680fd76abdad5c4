"""When an output that was made against one champion is still up to date."""

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.promotion.crowning import serving, twin_number
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output
from kgrec.assets.tracking.registry import CHAMPION

HEALTH, COMPARISON, INCUMBENT, FORWARD_TEST = "health", "comparison", "incumbent", "forward-test"
AGAINST = "champion at the time"


def against(champion: ModelVersion | None) -> dict[str, str]:
    """For the counts of such an output."""
    return {AGAINST: str(champion.version) if champion else "none"}


def still_stands(workspace: Workspace, output: Output) -> bool:
    """Whether that champion still serves, or else one that this very output helped to promote."""
    champion = serving(workspace.registry)
    if output.summary.counts[AGAINST] == against(champion)[AGAINST]:
        return True
    last = workspace.store.current(CHAMPION)
    counts = last.summary.counts if last else {}
    is_its_own = output.folder.name in counts.get("promoted from", ())
    return champion is not None and is_its_own and counts["evaluated version"] == twin_number(champion)
