"""How the models behave beyond one figure: curves, slices, variety and cost."""

from collections.abc import Sequence

from kgrec.assets.reporting.accuracy import MODEL, estimate_column, estimates_table
from kgrec.assets.reporting.charts import Chart, Panel, Series
from kgrec.assets.reporting.outcomes import Band, K, Outcome, OutcomeReader
from kgrec.assets.reporting.page import Section
from kgrec.assets.reporting.table import COUNT, FIGURE, SHARE, Column, Row, Table, metric_name
from kgrec.models.evaluation.estimates import Estimate
from kgrec.models.evaluation.metrics import CUTOFFS


def curves_section(outcomes: Sequence[Outcome], objective: str) -> Section:
    keys = [f"recall_at_{k}" for k in CUTOFFS]
    rows: list[Row] = [{"model": each.model} | {key: each.metrics["test", key] for key in keys} for each in outcomes]
    series = [
        Series(row["model"], [str(k) for k in CUTOFFS], [row[key] for key in keys], colour=number)
        for number, row in enumerate(rows)
    ]
    panels = [
        Panel("lines", "Test Recall@K", series, "K"),
        _learning(outcomes, "valid", f"Validation {metric_name(objective)}"),
        _learning(outcomes, "loss", "Training loss"),
    ]
    chart = Chart("Recall by list length, and learning curves", [panel for panel in panels if panel.series])
    columns = [Column(key, metric_name(key), FIGURE, marks_best=True) for key in keys]
    table = Table("recall", "Recall by list length", [MODEL, *columns], rows)
    lead = "Only models that train in epochs have learning curves. Their losses may be of different kinds."
    return Section("Curves", [chart, table], lead)


def _learning(outcomes: Sequence[Outcome], figure: str, title: str) -> Panel:
    curves = [each.epochs[each.epochs["metric"] == figure] for each in outcomes]
    series = [
        Series(outcome.model, curve["epoch"].tolist(), curve["value"].tolist(), colour=number)
        for number, (outcome, curve) in enumerate(zip(outcomes, curves, strict=True))
        if len(curve)
    ]
    # A lone line gets no legend.
    return Panel("lines", f"{title}: {series[0].name}" if len(series) == 1 else title, series, "Epoch")


def slice_tables(outcomes: Sequence[Outcome], reader: OutcomeReader) -> list[Table]:
    users = _slices(
        "user-slices",
        f"Recall@{K} by the items that the user has liked",
        reader.user_bands,
        {each.model: each.by_users for each in outcomes},
        "Each band holds about a third of the test users who have a history.",
    )
    items = _slices(
        "item-slices",
        f"Recall@{K} by the users who have liked the item",
        reader.item_bands,
        {each.model: each.by_items for each in outcomes},
        "The share of a user's test positives in the band that reach their list of the whole catalogue. Rare, "
        "common and popular items each hold about a third of the training positives.",
    )
    return [users, items]


def _slices(name: str, title: str, bands: list[Band], recall: dict[str, dict[str, Estimate]], note: str) -> Table:
    columns = [
        estimate_column(
            band.name, f"{band.name.capitalize()}: {band.low:,}" + f" to {band.high:,}" * (band.high > band.low)
        )
        for band in bands
    ]
    return estimates_table(name, title, columns, recall, note)


def variety_section(outcomes: Sequence[Outcome]) -> Section:
    columns = [
        MODEL,
        Column("coverage", "Coverage", SHARE, marks_best=True),
        Column("novelty", "Novelty (bits)", ".2f", marks_best=True),
        Column("gini", "Gini index", ".3f"),
    ]
    note = (
        "Coverage is the share of the catalogue that is in some list. Novelty is the mean of -log2 of the share of "
        "users who liked a listed item in training. The Gini index is 0 when all items are listed equally often, and "
        "nears 1 when a few take every place."
    )
    rows = [{"model": each.model, **each.variety} for each in outcomes]
    return Section("Coverage and novelty", [Table("variety", f"The test users' top {K}", columns, rows, note)])


def cost_section(outcomes: Sequence[Outcome]) -> Section:
    columns = [
        MODEL,
        Column("epochs", "Epochs", COUNT),
        Column("fit_seconds", "Fitting (s)", ",.2f"),
        Column("evaluation_seconds", "Evaluation (s)", ",.2f"),
        Column("peak_mb", "Peak memory (MB)", COUNT),
    ]
    rows = [{**each.counts, "model": each.model, "epochs": each.epochs["epoch"].nunique() or None} for each in outcomes]
    note = (
        "Wall time. Fitting leaves out graph embeddings and the models that a model is built from. Memory is the "
        "whole process's, with the libraries and the data."
    )
    return Section("Time and memory", [Table("cost", "Per model", columns, rows, note)])
