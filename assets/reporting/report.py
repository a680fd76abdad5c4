"""The report asset."""

from functools import partial
from importlib.metadata import version
from pathlib import Path

from kgrec.assets.reporting.accuracy import PairedTests, best_first, leaderboard_section
from kgrec.assets.reporting.behaviour import cost_section, curves_section, slice_tables, variety_section
from kgrec.assets.reporting.data_quality import funnel_section, graph_section, links_headline, links_section, read_links
from kgrec.assets.reporting.finished_studies import finished_studies, study_blocks, study_or_hint
from kgrec.assets.reporting.outcomes import Outcome, OutcomeReader
from kgrec.assets.reporting.page import Headline, Page, Section
from kgrec.assets.reporting.published import published_section
from kgrec.assets.reporting.table import metric_name
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.summary import Summary

PAGE = "report.html"
PLACED_STUDIES = ("graph", "seeds", "cold-items")
"""Each has a place of its own on the page. The others share a section."""


def write_report(workspace: Workspace, inputs: Inputs, out: Path) -> Summary:
    with workspace.registry.tracked("report", {}, workspace.data_tags(inputs)) as run:
        page = build_page(workspace, inputs)
        (out / PAGE).write_text(page.html(), encoding="utf-8")
        for table in page.tables:
            table.write(out, table.name)
        workspace.registry.client.log_artifacts(run.run_id, str(out))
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


def build_page(workspace: Workspace, inputs: Inputs) -> Page:
    name, settings, objective = workspace.name, workspace.settings, workspace.settings.objective
    dataset, outputs = workspace.dataset(inputs), shown_outputs(workspace.store)
    reader = OutcomeReader(dataset, objective)
    outcomes = best_first([reader.read(model, outputs[model]) for model in settings.models], "test", objective)
    tests, links = PairedTests(outcomes, objective), read_links(outputs["links"], dataset)
    studies = finished_studies(workspace.store)
    study = partial(study_or_hint, studies, name)

    graph_control = study("graph", "the same models with the true graph, a shuffled one and none")
    cold_items = study("cold-items", "items held out of training entirely")
    others = [block for key, output in studies.items() if key not in PLACED_STUDIES for block in study_blocks(output)]
    sections = [
        leaderboard_section(outcomes, objective),
        Section("Does the graph help?", [tests.block(name), *graph_control]),
        *([published_section(settings.published, outcomes)] if settings.published else []),
        Section("Spread over seeds", study("seeds", "each model's mean and spread over training seeds")),
        curves_section(outcomes, objective),
        Section("Light users, rare items", [*slice_tables(outcomes, reader), *cold_items]),
        variety_section(outcomes),
        cost_section(outcomes),
        funnel_section(workspace.store, outputs, dataset, outcomes[0].counts),
        links_section(links),
        graph_section(dataset, outputs),
        *([Section("More studies", others)] if others else []),
    ]
    subtitle = (
        f"{dataset.n_warm_users:,} users · {len(dataset.catalogue.items):,} items · "
        f"{dataset.training.positives.nnz:,} training positives · {dataset.traits.split} split · "
        f"seed {settings.seed} · kgrec {version('kgrec')}"
    )
    headlines = [*_winner_headlines(outputs["champion"], outcomes, objective), tests.headline(), links_headline(links)]
    warnings = [f"{asset}: {text}" for asset, output in outputs.items() for text in output.summary.warnings]
    return Page(name, subtitle, headlines, sections, warnings)


def _winner_headlines(champion: Output, outcomes: list[Outcome], objective: str) -> list[Headline]:
    counts = champion.summary.counts
    test = next(each for each in outcomes if each.model == counts["model"]).estimates[objective]
    fate = "promoted to champion" if counts["promoted"] else "not promoted"
    return [
        Headline("Winner", counts["model"], f"Chosen on the gate rows. Version {counts['version']} was {fate}."),
        Headline(
            f"Its test {metric_name(objective)}", f"{test.value:.4f}", f"± {test.margin:.4f} over {test.n:,} users."
        ),
    ]
