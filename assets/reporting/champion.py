"""What is serving, what won this run, and how earlier champions did once they were in service."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from kgrec.assets.promotion.crowning import MODEL_TAG
from kgrec.assets.reporting.accuracy import INTERVAL, MODEL, best_first
from kgrec.assets.reporting.charts import Chart, Panel, Series
from kgrec.assets.reporting.outcomes import Outcome
from kgrec.assets.reporting.page import Headline, Section
from kgrec.assets.reporting.table import CHANGE, COUNT, FIGURE, Column, Row, Table, metric_name

LINE_COLOURS = (("champion", 0), ("trending", 4))


def serving_headline(champion: ModelVersion | None, decision: Mapping[str, Any]) -> Headline:
    """`decision` is the champion asset's counts. The alias may have been moved since."""
    label, winner = "Serving at that time", f"This run's winner is version {decision['version']}, {decision['model']}."
    if champion is None:
        return Headline(label, "Nothing", f"No version has the alias champion. {winner}")
    if str(champion.version) != decision["serving version"]:
        detail = f"It was promoted by hand. {winner}"
    elif decision["promoted"]:
        detail = f"It is this run's winner: {decision['reason']}."
    else:
        detail = f"{winner} It does not serve: {decision['reason']}."
    return Headline(label, f"Version {champion.version}: {champion.tags[MODEL_TAG]}", detail)


def winner_headline(winner: Outcome, outcomes: Sequence[Outcome], objective: str) -> Headline:
    test = winner.estimates[objective]
    detail = f"± {test.margin:.4f} over {test.n:,} users."
    if baselines := [each for each in outcomes if each.is_baseline and each is not winner]:
        best = best_first(baselines, "valid", objective)[0]
        detail += f" The baseline {best.model} has {best.estimates[objective].value:.4f}."
    return Headline(f"Test {metric_name(objective)} of the winner, {winner.model}", f"{test.value:.4f}", detail)


def forward_section(days: Sequence[Row]) -> Section:
    """`days` is the forward test's history, oldest first."""
    lead = (
        "Each retraining first scores the outgoing champion on what happened after it was trained, beside what was "
        "trending then. No model has seen those events, so this figure cannot leak."
    )
    if not days:
        return Section("In service", [], f"{lead} The first one comes with the first retraining on new events.")
    panels = []
    for metric in dict.fromkeys(day["metric"] for day in days):
        chosen = [day for day in days if day["metric"] == metric]
        dates = [date.fromisoformat(day["day"]) for day in chosen]
        lines = [Series(name, dates, [day[name] for day in chosen], colour=colour) for name, colour in LINE_COLOURS]
        panels.append(Panel("lines", f"{metric_name(metric)} on later events", lines))
    columns = [
        Column("day", "Events until"),
        Column("version", "Version"),
        MODEL,
        Column("metric", "Metric"),
        Column("users", "Users", COUNT),
        Column("champion", "Champion", FIGURE),
        Column("trending", "Trending", FIGURE),
        Column("difference", "Difference", CHANGE, "margin"),
    ]
    rows = [
        day | {"metric": metric_name(day["metric"]), "difference": day["champion"] - day["trending"]}
        for day in reversed(days)
    ]
    table = Table("in-service", "By day, the newest first", columns, rows, INTERVAL)
    return Section("In service", [Chart("The champion and trending over the days", panels), table], lead)
