"""What is serving, what won this run, and how earlier champions did once they were in service."""

from collections.abc import Mapping, Sequence
from typing import Any

from kgrec.assets.reporting.accuracy import best_first
from kgrec.assets.reporting.outcomes import Outcome
from kgrec.assets.reporting.page import Headline
from kgrec.assets.reporting.table import metric_name
from kgrec.assets.tracking.registry import CHAMPION, Registry


def serving_headline(registry: Registry, decision: Mapping[str, Any]) -> Headline:
    """The alias says what serves. The run's decision may have been overruled by hand."""
    if (champion := registry.aliased(CHAMPION)) is None:
        return Headline("Serving", "Nothing", "No version has the alias champion.")
    candidate = f"This run's winner is version {decision['version']}, {decision['model']}."
    if str(champion.version) == decision["version"]:
        detail = f"It is this run's winner, fitted on {champion.tags['kgrec.fitted_on']}."
    elif decision["promoted"]:
        detail = f"It was put there by hand. {candidate}"
    else:
        detail = f"{candidate} It was not promoted: {decision['reason']}."
    return Headline("Serving", f"Version {champion.version}: {champion.tags['kgrec.model']}", detail)


def winner_headline(winner: Outcome, outcomes: Sequence[Outcome], objective: str) -> Headline:
    test = winner.estimates[objective]
    detail = f"± {test.margin:.4f} over {test.n:,} users."
    if baselines := [each for each in outcomes if each.is_baseline and each is not winner]:
        best = best_first(baselines, "valid", objective)[0]
        detail += f" The baseline {best.model} has {best.estimates[objective].value:.4f}."
    return Headline(f"Test {metric_name(objective)} of the winner, {winner.model}", f"{test.value:.4f}", detail)
