"""The champion asset: pick the winner, refit it, and promote it if it holds up."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kgrec.assets.promotion.decision import Decision, decide, twin_number
from kgrec.assets.promotion.guards import data_health
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output
from kgrec.assets.summary import Summary
from kgrec.assets.tables import read_table
from kgrec.assets.tracking.registry import BUNDLE, CHALLENGER, CHAMPION, TWIN_TAG, Registry
from kgrec.assets.training.train import resumable_run, run_params, stored_supplies
from kgrec.models.bundle import Bundle
from kgrec.models.fitting import refit_model

HEALTH_TAG = "kgrec.health"


def choose_champion(workspace: Workspace, inputs: Inputs, out: Path) -> Summary:
    registry, settings = workspace.registry, workspace.settings
    winner = _winner(inputs["metrics"], settings.objective)
    twin = workspace.store.require(winner).summary.counts["version"]
    champion, health = registry.aliased(CHAMPION), data_health(workspace.store)

    if champion is not None and twin_number(champion) == twin and (TWIN_TAG in champion.tags) == settings.refit:
        number, decision = str(champion.version), Decision(True, "it is still the best model")
    else:
        number = _register_refit(workspace, winner, twin, inputs, out) if settings.refit else twin
        champion = registry.aliased(CHAMPION)  # A refit is long enough for someone to roll back or pin.
        decision = decide(registry, champion, inputs[winner], settings.objective, settings.promotion)
        _record(registry, number, decision, {HEALTH_TAG: json.dumps(health)})

    counts = {"model": winner, "version": number, "evaluated version": twin, "reason": decision.reason}
    counts |= {"promoted": decision.promoted, "pinned": registry.is_pinned(), **decision.figures}
    warnings = []
    if champion is not None and not decision.promoted:
        # Data that failed to give a champion must not raise the bar for the data that follows it.
        before = json.loads(champion.tags.get(HEALTH_TAG, "{}"))
        health = {figure: min(value, before.get(figure, value)) for figure, value in health.items()}
        warnings.append(
            f"Version {champion.version} stays champion, and version {number} ({winner}) is only the challenger: "
            f"{decision.reason}. To promote it anyway: kgrec promote {workspace.name} {number}"
        )
    counts |= {f"baseline {figure}": value for figure, value in health.items()}
    (out / "decision.json").write_text(json.dumps(counts, indent=1))
    return Summary(len(settings.models), 1, counts=counts, warnings=warnings)


def champion_holds(registry: Registry, output: Output) -> bool:
    """A refusal is out of date once its pin is gone, or once the challenger has been promoted by hand."""
    counts, champion = output.summary.counts, registry.aliases().get(CHAMPION)
    overtaken = champion == counts["version"] or (counts["pinned"] and not registry.is_pinned())
    return champion is not None and (counts["promoted"] or not overtaken)


def _winner(metrics: Path, objective: str) -> str:
    """The best on the gate rows. Validation breaks ties, and decides where the gate is empty."""
    rows = read_table(metrics, "metrics").to_pandas()
    figures = rows[rows["metric"] == objective].pivot(index="model", columns="part", values="value")
    return str(figures.sort_values(["gate", "valid"], ascending=False).index[0])


def _register_refit(workspace: Workspace, name: str, twin_version: str, inputs: Inputs, out: Path) -> str:
    dataset, twin = workspace.dataset(inputs), Bundle.load(inputs[name] / BUNDLE)
    tags = twin.info | {TWIN_TAG: twin_version}
    with workspace.registry.tracked(f"{name} refit", run_params(workspace, twin.model), tags) as run:
        data = dataset.everything()
        with resumable_run(workspace, twin.model, tags) as fit:
            model = refit_model(
                twin.model, data, replace(fit, on_epoch=run.log_epoch), stored_supplies(workspace, inputs)
            )
        Bundle.evaluated(model, twin.calibrator, dataset, data, **tags).save(out / BUNDLE)
        number = run.register(out, name, tags | {"kgrec.fitted_on": "all rows"})["version"]
    shutil.rmtree(out / BUNDLE)  # It is served from the registry, and no later asset reads it.
    return number


def _record(registry: Registry, number: str, decision: Decision, more: Mapping[str, str]) -> None:
    """The alias moves last, so a crash before it leaves the old champion serving."""
    tags = {
        "kgrec.decision": "promoted" if decision.promoted else "not promoted",
        "kgrec.reason": decision.reason,
        "kgrec.comparison": json.dumps(decision.figures),
        **more,
    }
    for key, value in tags.items():
        registry.client.set_model_version_tag(registry.name, number, key, value)
    if decision.promoted:
        registry.crown(number)
    else:
        registry.set_alias(CHALLENGER, number)
