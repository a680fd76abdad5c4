"""The leaderboard, and the paired tests against the best baseline."""

import math
from collections.abc import Sequence

from kgrec.assets.reporting.charts import Chart, Panel, Series
from kgrec.assets.reporting.outcomes import KNOWN_AUC, K, Outcome
from kgrec.assets.reporting.page import Section
from kgrec.assets.reporting.table import CHANGE, FIGURE, Column, Row, Table, metric_name
from kgrec.models.evaluation.estimates import CONFIDENCE, Estimate, holm, verdict

MODEL = Column("model", "Model")
INTERVAL = f"± is half the {CONFIDENCE:.0%} interval over test users."


def estimate_column(key: str, heading: str) -> Column:
    return Column(key, heading, FIGURE, margin=f"{key}_margin", marks_best=True)


def estimate_cells(estimates: dict[str, Estimate]) -> Row:
    values = {key: each.value for key, each in estimates.items()}
    return values | {f"{key}_margin": each.margin for key, each in estimates.items()}


def estimates_table(
    name: str, title: str, columns: list[Column], by_model: dict[str, dict[str, Estimate]], note: str
) -> Table:
    """A row for each model. Each column is a figure over its own group of users."""
    rows = [{"model": model, **estimate_cells(estimates)} for model, estimates in by_model.items()]
    first = next(iter(by_model.values()))
    sizes = ", ".join(f"{first[column.key].n:,}" for column in columns)
    return Table(name, title, [MODEL, *columns], rows, f"{note} Users in each column: {sizes or 'none'}. {INTERVAL}")


def best_first(outcomes: Sequence[Outcome], part: str, objective: str) -> list[Outcome]:
    figures = {outcome.model: outcome.metrics[part, objective] for outcome in outcomes}
    return sorted(
        outcomes, key=lambda outcome: math.inf if math.isnan(figures[outcome.model]) else -figures[outcome.model]
    )


def leaderboard_section(outcomes: Sequence[Outcome], objective: str, unseen_share: float) -> Section:
    """`unseen_share` is that of the test positives whose items no model has seen, where it distorts AUC."""
    columns = [estimate_column(metric, metric_name(metric)) for metric in outcomes[0].estimates]
    rows = [
        {"model": each.model, "graph": "yes" if each.uses_graph else "no", **estimate_cells(each.estimates)}
        for each in outcomes
    ]
    note = (
        f"{INTERVAL} It leaves out the spread between training seeds. AUC and F1 are over all test rows, with one "
        "sampled negative per positive unless the data brings its own. Lists rank the whole catalogue."
    )
    auc = KNOWN_AUC if unseen_share else "auc"
    table = Table("leaderboard", "Test metrics", [MODEL, Column("graph", "Graph"), *columns], rows, note)
    panels = [_dots(outcomes, metric) for metric in dict.fromkeys([objective, auc, f"recall_at_{K}"])]
    chart = Chart("Each model's test figures with their intervals", panels)
    lead = f"The best test {metric_name(objective)} first. The test chooses nothing, so the winner need not lead it."
    if unseen_share:
        lead += (
            f" Judge by the lists here, and not by AUC or F1: {unseen_share:.0%} of the test positives are items that "
            "nobody had liked when the models were fitted. Models score those under the sampled negatives, which can "
            "take AUC below a half. The last column leaves such items out."
        )
    tests = paired_tests(outcomes, objective, with_auc=not unseen_share)
    return Section("Leaderboard", [table, chart, *([tests] if tests.rows else [])], lead)


def _dots(outcomes: Sequence[Outcome], metric: str) -> Panel:
    series = []
    for name, uses_graph, colour in (("uses the graph", True, 0), ("no graph", False, 4)):
        chosen = [each.estimates[metric] if each.uses_graph == uses_graph else None for each in outcomes]
        if any(chosen):
            values = [each.value if each else math.nan for each in chosen]
            margins = [each.margin if each else math.nan for each in chosen]
            series.append(Series(name, [each.model for each in outcomes], values, margins, colour))
    return Panel("dots", metric_name(metric), series)


def paired_tests(outcomes: Sequence[Outcome], objective: str, with_auc: bool = True) -> Table:
    """On each metric, each model that can read a graph against the baseline that does best on it in validation."""
    baselines = [each for each in outcomes if each.is_baseline]
    others = [each for each in outcomes if not each.is_baseline]
    rows: list[Row] = []
    if baselines and others:
        for metric in dict.fromkeys([objective, *["auc"] * with_auc, f"ndcg_at_{K}"]):
            rows += _tests(others, best_first(baselines, "valid", metric)[0], metric)
    columns = [
        Column("metric", "Metric"),
        MODEL,
        Column("against", "Against"),
        Column("difference", "Difference", CHANGE, margin="margin"),
        Column("relative", "Relative", "+.1%"),
        Column("p", "p", ".2g"),
        Column("verdict", "Verdict"),
    ]
    note = (
        "A baseline is a model that never reads a graph, and each metric's best is chosen in validation. These are "
        "different models, so a gain here says nothing about the graph. Tests are paired by user, and p is "
        f"Holm-adjusted over the models of each metric. {INTERVAL}"
    )
    return Table("paired-tests", "Paired tests against the best baseline", columns, rows, note)


def _tests(outcomes: Sequence[Outcome], baseline: Outcome, metric: str) -> list[Row]:
    base = baseline.estimates[metric]
    differences = [each.estimates[metric] - base for each in outcomes]
    return [
        {
            "metric": metric_name(metric),
            "model": outcome.model,
            "against": baseline.model,
            "difference": difference.value,
            "margin": difference.margin,
            "relative": difference.value / base.value if base.value else None,
            "p": p,
            "verdict": verdict(difference.value, p < 1 - CONFIDENCE),
        }
        for outcome, difference, p in zip(outcomes, differences, holm([d.p_value for d in differences]), strict=True)
    ]
