"""The report asset."""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from kgrec.assets.promotion.forward import read_history
from kgrec.assets.promotion.standing import FORWARD_TEST, INCUMBENT
from kgrec.assets.reporting.accuracy import best_first, leaderboard_section
from kgrec.assets.reporting.behaviour import cost_section, curves_section, slice_tables, variety_section
from kgrec.assets.reporting.champion import forward_section, serving_headline, winner_headline
from kgrec.assets.reporting.data_quality import facts_headline, funnel_section, graph_section
from kgrec.assets.reporting.finished_studies import finished_studies, study_blocks, study_or_hint
from kgrec.assets.reporting.graph_verdict import NO_GRAPH, graph_verdict
from kgrec.assets.reporting.kept import comparison_headlines, keep_page, kept_page, warnings_of
from kgrec.assets.reporting.links import links_section
from kgrec.assets.reporting.outcomes import Outcome, OutcomeReader
from kgrec.assets.reporting.page import PAGE, Page, Section
from kgrec.assets.reporting.protocol import SPLIT_NAMES, newcomers_section, protocol_section, repeats_section
from kgrec.assets.reporting.published import published_section
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.summary import Summary
from kgrec.assets.tracking.pages import report_page
from kgrec.assets.tracking.registry import CHAMPION
from kgrec.models.data.dataset import Dataset

PLACED_STUDIES = ("graph", "seeds", "cold-items")
"""Each has a place of its own on the page. The others share a section."""


def write_report(workspace: Workspace, graph_fits: Collection[str], inputs: Inputs, out: Path) -> Summary:
    """`graph_fits` are the digests of what the graph study would fit under today's settings."""
    registry = workspace.registry
    with registry.tracked("report", {}, workspace.data_tags(inputs)) as run:
        outputs = shown_outputs(workspace.store)
        is_kept = any(outputs[model].kept_for for model in workspace.settings.models)
        page = kept_page(workspace, outputs, inputs) if is_kept else build_page(workspace, graph_fits, inputs)
        for table in page.tables:
            table.write(out, table.name)
        registry.client.log_artifacts(run.run_id, str(out), "tables")
        (out / PAGE).write_text(page.html(), encoding="utf-8")
        registry.client.log_artifact(run.run_id, str(out / PAGE))
        keep_page(page, out)
        link = f"[The latest report]({report_page(registry, run.run_id)})"
        registry.client.set_experiment_tag(registry.experiment_id, "mlflow.note.content", link)
    return Summary(len(workspace.settings.models), len(page.tables), counts={"mlflow run": run.run_id})


def shown_outputs(store: Store) -> dict[str, Output]:
    """The champion's output and all that it was made from."""
    outputs: dict[str, Output] = {}
    pending = ["champion"]
    while pending:
        if (name := pending.pop()) not in outputs:
            outputs[name] = store.require(name)
            pending += outputs[name].inputs
    return dict(sorted(outputs.items()))


def build_page(workspace: Workspace, graph_fits: Collection[str], inputs: Inputs) -> Page:
    name, settings, objective = workspace.name, workspace.settings, workspace.settings.objective
    dataset, outputs = workspace.dataset(inputs), shown_outputs(workspace.store)
    reader, champion = OutcomeReader(dataset, objective), outputs["champion"].summary.counts
    by_asset = {model: reader.read(model, outputs[model]) for model in settings.models}
    if champion["evaluated by"] == INCUMBENT:  # The champion's recipe, which `models` no longer holds.
        incumbent = reader.read(champion["model"], outputs[INCUMBENT])
        by_asset[INCUMBENT] = replace(incumbent, model=f"{incumbent.model} ({INCUMBENT})")
    outcomes, winner = best_first(list(by_asset.values()), "test", objective), by_asset[champion["evaluated by"]]
    studies = finished_studies(workspace.store)
    study = partial(study_or_hint, studies, name)

    winners = {asset: winner_headline(outcome, outcomes, objective) for asset, outcome in by_asset.items()}
    headlines = [serving_headline(workspace.registry.aliased(CHAMPION), champion), winners[champion["evaluated by"]]]
    sections = [
        leaderboard_section(outcomes, objective, reader.unseen_share),
        forward_section(read_history(inputs[FORWARD_TEST]).to_pylist()),
        protocol_section(dataset, by_asset[settings.models[0]].counts),
    ]
    if winner.repeats:
        sections.append(repeats_section(outcomes))
    if dataset.traits.sequential:
        sections.append(newcomers_section(outcomes))
    if len(dataset.catalogue.graph.triples):
        judged = [model for model in _graph_models(winner, outcomes, objective) if model in settings.models]
        verdict, evidence = graph_verdict(name, judged, objective, studies.get("graph"), graph_fits)
        headlines += [verdict, facts_headline(dataset)]
        sections += [evidence, graph_section(dataset, outputs)]
    else:
        headlines.append(NO_GRAPH)
    if settings.graph:
        sections.append(links_section(inputs))
    if settings.published:
        sections.append(published_section(settings.published, outcomes))
    cold_items = study("cold-items", "items held out of training entirely")
    sections += [
        curves_section(outcomes, objective),
        Section("Light users, rare items", [*slice_tables(outcomes, reader), *cold_items]),
        variety_section(outcomes),
        Section("Spread over seeds", study("seeds", "each model's mean and spread over training seeds")),
        cost_section(outcomes),
        funnel_section(workspace.store, outputs),
    ]
    if others := [block for key in studies if key not in PLACED_STUDIES for block in study_blocks(studies[key])]:
        sections.append(Section("More studies", others))
    headlines += comparison_headlines(champion)
    return Page(name, _subtitle(dataset, settings.seed), headlines, sections, warnings_of(outputs), winners)


def _graph_models(winner: Outcome, outcomes: list[Outcome], objective: str) -> list[str]:
    """The winner first, and then the best in validation."""
    ordered = sorted(best_first(outcomes, "valid", objective), key=lambda each: each is not winner)
    return [each.model for each in ordered if each.uses_graph]


def _subtitle(dataset: Dataset, seed: int) -> str:
    return (
        f"Written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC · {len(dataset.users):,} users · "
        f"{len(dataset.catalogue.items):,} items · {SPLIT_NAMES[dataset.traits.split]} · seed {seed} · "
        f"kgrec {version('kgrec')}"
    )
