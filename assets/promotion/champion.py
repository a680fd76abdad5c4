"""The champion asset: choose a recipe, refit it, and serve it unless something holds it back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.promotion.candidate import FITTED_ON_TAG, candidate_version
from kgrec.assets.promotion.comparison import Choice, best_on_gate, choose_recipe
from kgrec.assets.promotion.crowning import DECISION_TAG, MODEL_TAG, REASON_TAG, crown, serving, twin_number
from kgrec.assets.promotion.due import NEXT, UNTIL, compared_champion
from kgrec.assets.promotion.health import health_problem, health_tag, how_to_accept
from kgrec.assets.promotion.movement import list_findings
from kgrec.assets.promotion.recipes import OVERRIDES_TAG, is_listed, is_trial
from kgrec.assets.promotion.standing import COMPARISON, HEALTH, INCUMBENT
from kgrec.assets.pruning import apply_retention
from kgrec.assets.stages.loading import DATASET_INPUTS
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output
from kgrec.assets.summary import Summary
from kgrec.assets.tracking.registry import BUNDLE, CHALLENGER, CHAMPION, Registry
from kgrec.assets.training.gate import read_gate
from kgrec.assets.training.leaderboard import HEADLINE_METRICS
from kgrec.models.bundle import Bundle
from kgrec.models.data.dataset import Part
from kgrec.models.errors import KgrecError

ADOPT = "promotion.tolerance=1"
TRIED, TRIED_ON = "overrides on trial", "data of their first trial"


@dataclass(frozen=True)
class Decision:
    promoted: bool
    reason: str
    warnings: list[str] = field(default_factory=list)
    problem: str | None = None
    """A refusal that fails the run. A pin is none, and nor is a trial until it comes again on other data."""
    counts: dict[str, str] = field(default_factory=dict)


def choose_champion(workspace: Workspace, overrides: str, inputs: Inputs, out: Path) -> Summary:
    registry, health = workspace.registry, workspace.store.require(HEALTH)
    if problem := health_problem(workspace.name, health):
        raise KgrecError(problem)
    choice = _choice(workspace, overrides, inputs)
    number = candidate_version(workspace, choice.asset, inputs, out)
    candidate = registry.client.get_model_version(registry.name, number)

    figures, problems = _movement(workspace, inputs[choice.asset], candidate)
    champion = serving(registry)  # A refit is long enough for someone to roll back or pin.
    decision = _decide(workspace, overrides, champion, number, choice, problems)
    if champion is None or str(champion.version) != number:
        tags = {"kgrec.comparison": json.dumps(choice.comparison | figures), OVERRIDES_TAG: overrides}
        _record(workspace, candidate, decision, tags | health_tag(health))

    counts = {
        **_describe_serving(workspace, candidate if decision.promoted or champion is None else champion),
        "model": candidate.tags[MODEL_TAG],
        "version": number,
        "evaluated version": twin_number(candidate),
        "evaluated by": choice.asset,
        "promoted": decision.promoted,
        "reason": decision.reason,
        "problem": decision.problem,
        "promoted from": [inputs[name].name for name in (HEALTH, INCUMBENT) if decision.promoted],
        **decision.counts,
        **_comparison_dates(workspace),
        **choice.comparison,
        **figures,
    }
    apply_retention(registry)
    (out / "decision.json").write_text(json.dumps(counts, indent=1))
    notes = [f"Version {number} ({counts['model']}) serves: {decision.reason}."] if decision.promoted else []
    return Summary(len(workspace.settings.models), 1, counts=counts, warnings=decision.warnings, notes=notes)


def _comparison_dates(workspace: Workspace) -> dict[str, str]:
    dates = {key: value for key, value in _compared(workspace).items() if key in (UNTIL, NEXT)}
    return dates | {NEXT: "on the next run"} if dates and compared_champion(workspace) is None else dates


def champion_holds(registry: Registry, output: Output) -> bool:
    """Whether the output still tells the truth about the registry."""
    counts, champion = output.summary.counts, serving(registry)
    if champion is None or [str(champion.version), registry.is_pinned()] != [
        counts["serving version"],
        counts["pinned"],
    ]:
        return False
    candidate = registry.version(counts["version"])
    return candidate is not None and registry.is_whole(candidate)


def _choice(workspace: Workspace, overrides: str, inputs: Inputs) -> Choice:
    listed, settings, champion = workspace.settings.models, workspace.settings.promotion, serving(workspace.registry)
    figures = {name: read_gate(inputs[name]) for name in listed}
    best = Choice(best_on_gate(figures, listed), "it is the best model on the gate")
    if any(workspace.store.require(name).kept_for for name in listed):
        if (kept := compared_champion(workspace)) is None:
            raise KgrecError(f"The champion is not from the last comparison. Compare again: kgrec run {workspace.name}")
        return Choice(kept, "it is the champion's recipe, refitted, and no comparison is due")
    if champion is None or settings.accepts_any_recipe or is_trial(workspace, overrides, champion):
        return best
    if is_listed(workspace, model := workspace.registry.bundle(champion).model):
        incumbent = model.name
    elif workspace.store.require(INCUMBENT).summary.counts.get("model") == model.name:
        incumbent, figures[INCUMBENT] = INCUMBENT, read_gate(inputs[INCUMBENT])
    else:
        return best
    dataset = workspace.dataset(inputs)
    positives = {part.name.lower(): dataset.holdout(part).targets.nnz for part in (Part.GATE, Part.VALID)}
    return choose_recipe(figures, listed, incumbent, positives, settings)


def _movement(workspace: Workspace, evaluated: Path, candidate: ModelVersion) -> tuple[dict[str, float], list[str]]:
    registry, champion = workspace.registry, serving(workspace.registry)
    if champion is None or str(champion.version) == str(candidate.version):
        return {}, []
    found = list_findings(registry.bundle(champion), Bundle.load(evaluated / BUNDLE), registry.bundle(candidate))
    problems = [each.problem for each in found if each.problem and not workspace.settings.promotion.accepts_any_data]
    return {each.name: round(each.share, 4) for each in found}, problems


def _decide(
    workspace: Workspace,
    overrides: str,
    champion: ModelVersion | None,
    number: str,
    choice: Choice,
    problems: list[str],
) -> Decision:
    registry, name = workspace.registry, workspace.name
    if champion is None:
        if (damaged := registry.aliases().get(CHAMPION)) is None:
            return Decision(True, choice.reason)
        warning = f"Version {damaged} can no longer be opened, so version {number} replaces it, and is not pinned."
        return Decision(True, choice.reason, [warning])

    if str(champion.version) != number:
        stays = f"Version {champion.version} stays champion, and version {number} is only the challenger"
        if is_trial(workspace, overrides, champion):
            return _hold_trial(workspace, overrides, stays)
        if registry.is_pinned():
            reason = "the champion is pinned"
            return Decision(False, reason, [f"{stays}: {reason}. To end that: kgrec promote {name} --unpin"])
        if problems:
            remedy = how_to_accept(name, "promotion.max_fall=1", "To serve it anyway")
            return Decision(False, problems[0], problem=f"{stays}: {problems[0]}. {remedy}")

    if choice.asset != INCUMBENT:
        return Decision(True, choice.reason)
    kept = (
        f"{champion.tags[MODEL_TAG]} stays, with its old settings, since none of your models was shown to be as good."
    )
    return Decision(True, choice.reason, [f"{kept} {how_to_accept(name, ADOPT, 'To serve yours anyway')}"])


def _hold_trial(workspace: Workspace, overrides: str, stays: str) -> Decision:
    """The same trial on changed data, with no other run between, is a schedule that would never change the champion."""
    data = " ".join(workspace.store.require(name).digest[:12] for name in DATASET_INPUTS)
    last = workspace.store.current(CHAMPION)
    first = last.summary.counts[TRIED_ON] if last and last.summary.counts.get(TRIED) == overrides else data
    reason, counts = "this run is a trial of model settings", {TRIED: overrides, TRIED_ON: first}
    if first == data or workspace.registry.is_pinned():
        remedy = f"To serve it, add --set {ADOPT} (in the launchpad, to the overrides), or edit kgrec.toml."
        return Decision(False, reason, [f"{stays}: {reason}. {remedy}"], counts=counts)
    problem = (
        f"{stays}: {reason}. The last run was the same trial, and the data has changed since, so the champion is going "
        f"stale. Move the overrides into kgrec.toml, drop them, or add --set {ADOPT} once (in the launchpad, to the "
        "overrides)."
    )
    return Decision(False, reason, problem=problem, counts=counts)


def _record(workspace: Workspace, candidate: ModelVersion, decision: Decision, more: Mapping[str, str]) -> None:
    """The alias moves last, so a crash before it leaves the old champion serving."""
    registry, number = workspace.registry, str(candidate.version)
    tags = {DECISION_TAG: "promoted" if decision.promoted else "not promoted", REASON_TAG: decision.reason, **more}
    for key, value in tags.items():
        registry.client.set_model_version_tag(registry.name, number, key, value)
    objective = workspace.settings.objective
    description = f"{candidate.tags[MODEL_TAG]}, fitted on {candidate.tags[FITTED_ON_TAG]}."
    if (figure := _test_figures(registry, candidate).get(objective)) is not None:
        description += f" Test {objective} {figure:.4f}, from version {twin_number(candidate)}"
        description += f" and the events until {until}." if (until := _compared(workspace).get(UNTIL)) else "."
    registry.client.update_model_version(registry.name, number, description)
    if not decision.promoted:
        registry.set_alias(CHALLENGER, number)
        return
    if serving(registry) is None:
        registry.set_pinned(False)
    crown(registry, number)


def _compared(workspace: Workspace) -> dict[str, Any]:
    return workspace.store.require(COMPARISON).summary.counts


def _describe_serving(workspace: Workspace, version: ModelVersion) -> dict[str, Any]:
    figures = _test_figures(workspace.registry, version)
    shown = [metric for metric in (workspace.settings.objective, *HEADLINE_METRICS) if metric in figures]
    return {
        "serving version": str(version.version),
        "serving model": version.tags.get(MODEL_TAG, ""),
        "pinned": workspace.registry.is_pinned(),
        "mlflow run": version.run_id,
        **{f"test {metric}": round(figures[metric], 4) for metric in shown},
    }


def _test_figures(registry: Registry, version: ModelVersion) -> dict[str, float]:
    """From its own run, or its twin's. Either may have been deleted."""
    versions = (registry.version(twin_number(version)), version)
    runs = [each.run_id for each in versions if each is not None and each.run_id and registry.has_run(each.run_id)]
    logged = {key: value for run in runs for key, value in registry.client.get_run(run).data.metrics.items()}
    return {key.removeprefix("test_"): value for key, value in logged.items() if key.startswith("test_")}
