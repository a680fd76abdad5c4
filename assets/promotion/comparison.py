"""Which recipe to serve, from figures that were all measured on today's data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.models.evaluation.estimates import Estimate

Figures = Mapping[str, Estimate]
"""One recipe's objective on the parts "gate" and "valid"."""
ENOUGH_GATE_USERS = 1000
"""A smaller gate cannot tell even quite different recipes apart, so the validation users join it."""


@dataclass(frozen=True)
class Choice:
    asset: str
    reason: str
    comparison: dict[str, str | float] = field(default_factory=dict)


def best_on_gate(figures: Mapping[str, Figures], names: Sequence[str]) -> str:
    """Validation breaks ties, and decides where the gate is empty."""

    def rank(name: str) -> list[float]:
        return [figures[name][part].value if figures[name][part].n else -math.inf for part in ("gate", "valid")]

    return max(sorted(names), key=rank)


def choose_recipe(
    figures: Mapping[str, Figures],
    listed: Sequence[str],
    incumbent: str,
    positives: Mapping[str, int],
    settings: PromotionSettings,
) -> Choice:
    """`listed` are the user's models. The `incumbent` is the champion's recipe, which they may have dropped."""
    if not (rivals := [name for name in listed if name != incumbent]):
        return Choice(incumbent, "it is the champion's recipe")
    held = figures[incumbent]
    parts = ["gate"] if held["gate"].n >= ENOUGH_GATE_USERS else [part for part in ("gate", "valid") if held[part].n]
    if (n_rows := sum(positives[part] for part in parts)) < settings.min_rows:
        return Choice(incumbent, f"it is the champion's recipe, and {n_rows} positives are too few to compare others")

    def lead(name: str, over: Sequence[str]) -> Estimate:
        return _pooled(figures[name], over) - _pooled(held, over)

    def wins(name: str) -> bool:
        found, on_gate = lead(name, parts), figures[name]["gate"] - held["gate"]
        # Models are tuned on validation, so the gate must not speak against what validation says.
        if on_gate.value < -math.sqrt(on_gate.variance) and len(parts) > 1:
            return False
        if incumbent not in listed:
            return found.value >= -settings.tolerance * _pooled(held, parts).value
        evidence = [found, *([on_gate] if positives["gate"] >= settings.min_rows else [])]
        return any(each.value > settings.standard_errors * math.sqrt(each.variance) for each in evidence)

    winners = [name for name in rivals if wins(name)]
    rival = best_on_gate(figures, winners or rivals)
    found = lead(rival, parts)
    comparison: dict[str, str | float] = {
        "rival": rival,
        "rival on the gate": figures[rival]["gate"].value,
        "incumbent on the gate": held["gate"].value,
        "lead measured on": " and ".join(parts),
        "rival's lead": found.value,
        "standard error": math.sqrt(found.variance),
    }
    margin = f"{found.value:+.4f}, with a standard error of {math.sqrt(found.variance):.4f}"
    if not winners:
        return Choice(incumbent, f"it is the champion's recipe, and {rival} differs from it by {margin}", comparison)
    verdict = "beats" if incumbent in listed else "holds up against"
    return Choice(rival, f"it {verdict} the champion's recipe, by {margin}", comparison)


def _pooled(figures: Figures, parts: Sequence[str]) -> Estimate:
    """The parts' figures, weighted by their users. A user who is in both has one term."""
    n = sum(figures[part].n for part in parts)
    shares = [(figures[part], figures[part].n / n) for part in parts]
    influence = sum((share * each.influence for each, share in shares), 0 * figures["gate"].influence)
    return Estimate(sum(share * each.value for each, share in shares), influence, n)
