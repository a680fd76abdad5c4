"""The health asset: whether today's data may train a champion."""

import json
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.erasure.forgotten import Forgotten
from kgrec.assets.promotion.change import Change
from kgrec.assets.promotion.continuity import LINK_RATE, RUNNING_TOTALS, Past, item_findings, row_findings
from kgrec.assets.promotion.crowning import can_open, serving, twin_number
from kgrec.assets.promotion.findings import Finding
from kgrec.assets.promotion.newest import newest_findings
from kgrec.assets.promotion.standing import against, still_stands
from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output
from kgrec.assets.summary import Summary
from kgrec.assets.tracking.registry import CHAMPION, PREVIOUS, Registry

HEALTH_TAG = "kgrec.health"
FORGOTTEN = "users forgotten"


def check_health(workspace: Workspace, inputs: Inputs, out: Path) -> Summary:
    """It writes no file, so judging the same data again retrains nothing."""
    registry, settings, dataset = workspace.registry, workspace.settings.promotion, workspace.dataset(inputs)
    links = workspace.store.require("links").summary
    link_rate = round(links.counts.get("linked items", 0) / max(links.rows_in, 1), 4)
    forgotten = len(Forgotten(workspace.project, workspace.name).ids.hashes)
    counts = {**against(serving(registry)), LINK_RATE: link_rate, FORGOTTEN: forgotten, "problems": []}
    n_rows = int((dataset.details.weights != 0).sum())
    if (baseline := _baseline(registry)) is None:
        return Summary(n_rows, n_rows, counts=counts)

    champion, figures = registry.bundle(baseline), json.loads(baseline.tags.get(HEALTH_TAG, "{}"))
    erased, forgotten_since = len(champion.users) - len(champion.user_ids), forgotten - figures.get(FORGOTTEN, 0)
    past = Past(figures, departed=max(erased - forgotten_since, 0))
    found = findings(Change(champion, dataset, workspace.settings.ratings.events or {}), past, link_rate, settings)
    problems = [finding.problem for finding in found if finding.problem]
    counts |= {"compared with version": str(baseline.version)} | {
        each.name: round(float(each.share), 4) for each in found
    }
    if settings.accepts_any_data:
        notes = [f"Accepted, since promotion.max_fall is 1: {problem}." for problem in problems]
        return Summary(n_rows, n_rows, counts=counts | dict.fromkeys(RUNNING_TOTALS, 0.0), notes=notes)
    return Summary(n_rows, 0 if problems else n_rows, counts=counts | {"problems": problems})


def findings(change: Change, past: Past, link_rate: float, settings: PromotionSettings) -> list[Finding]:
    rows, items = row_findings(change, past, settings), item_findings(change, past, link_rate, settings)
    return [*rows, *items, *newest_findings(change)]


def health_problem(dataset: str, output: Output) -> str | None:
    counts = output.summary.counts
    if not counts["problems"]:
        return None
    return (
        f"Training is blocked, and the champion of {dataset} stays. Against the data of version "
        f"{counts['compared with version']}: {'; '.join(counts['problems'])}. Check the source files. "
        + how_to_accept(dataset, "promotion.max_fall=1", "If the change is meant")
    )


def how_to_accept(dataset: str, setting: str, opening: str) -> str:
    return f'{opening}, run once: kgrec run {dataset} --set {setting} (in the launchpad, overrides: ["{setting}"]).'


def health_holds(workspace: Workspace, output: Output) -> bool:
    """A refusal is judged afresh, since forgetting users or promoting a version may have answered it."""
    return not output.summary.counts["problems"] and still_stands(workspace, output)


def health_tag(output: Output) -> dict[str, str]:
    """What a version that is made from this data hands on to the next check."""
    counts = output.summary.counts
    return {HEALTH_TAG: json.dumps({key: counts.get(key, 0) for key in (*RUNNING_TOTALS, LINK_RATE, FORGOTTEN)})}


def _baseline(registry: Registry) -> ModelVersion | None:
    """The champion or, where its files are damaged, the nearest version that can speak for it."""
    if (champion := registry.aliased(CHAMPION)) is None:
        return None
    nearest = (champion, registry.version(twin_number(champion)), registry.aliased(PREVIOUS))
    return next((version for version in nearest if version is not None and can_open(registry, version)), None)
