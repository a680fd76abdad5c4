"""The leaderboard, and the paired tests against the best model that uses no graph."""

import math
from collections.abc import Sequence

from kgrec.assets.reporting.charts import Chart, Panel, Series
from kgrec.assets.reporting.outcomes import K, Outcome
from kgrec.assets.reporting.page import Headline, Hint, Picture, Section
from kgrec.assets.reporting.table import CHANGE, FIGURE, Column, Row, Table, metric_name
from kgrec.models.evaluation.estimates import CONFIDENCE, Estimate, holm, verdict

MODEL = Column("model", "Model")
INTERVAL = f"± is half the {CONFIDENCE:.0%} interval over test users."


def estimate_column(key: str, heading: str) -> Column:
    return Column(key, heading, FIGURE, margin=f"{key}_margin", marks_best=True)


def estimate_cells(estimates: dict[str, Estimate]) -> Row:
    values = {key: each.value for key, each in estimates.items()}
    return values | {f"{key}_margin": each.margin for key, each in estimates.items()}


def best_first(outcomes: Sequence[Outcome], part: str, objective: str) -> list[Outcome]:
    figures = {outcome.model: outcome.metrics[part, objective] for outcome in outcomes}
    return sorted(
        outcomes, key=lambda outcome: math.inf if math.isnan(figures[outcome.model]) else -figures[outcome.model]
    )


def leaderboard_section(outcomes: Sequence[Outcome], objective: str) -> Section:
    columns = [estimate_column(metric, metric_name(metric)) for metric in outcomes[0].estimates]
    rows = [
        {"model": each.model, "graph": "yes" if each.uses_graph else "no", **estimate_cells(each.estimates)}
        for each in outcomes
    ]
    note = (
        f"{INTERVAL} It leaves out the spread between training seeds. AUC and F1 are over all test rows, with one "
        "sampled negative per positive unless the data brings its own. Lists rank the whole catalogue, less the "
        "user's training and validation positives."
    )
    table = Table("leaderboard", "Test metrics", [MODEL, Column("graph", "Graph"), *columns], rows, note)
    panels = [_dots(outcomes, metric) for metric in dict.fromkeys([objective, "auc", f"recall_at_{K}"])]
    chart = Chart("Each model's test figures with their intervals", panels)
    lead = f"Models fitted on the training rows, best test {metric_name(objective)} first."
    return Section("Leaderboard", [table, Picture.of(chart)], lead)


def _dots(outcomes: Sequence[Outcome], metric: str) -> Panel:
    series = []
    for name, uses_graph, colour in (("uses the graph", True, 0), ("no graph", False, 4)):
        chosen = [each.estimates[metric] if each.uses_graph == uses_graph else None for each in outcomes]
        if any(chosen):
            values = [each.value if each else math.nan for each in chosen]
            margins = [each.margin if each else math.nan for each in chosen]
            series.append(Series(name, [each.model for each in outcomes], values, margins, colour))
    return Panel("dots", metric_name(metric), series)


class PairedTests:
    """On each metric, each graph model against the graph-free one that does best on it in validation."""

    def __init__(self, outcomes: Sequence[Outcome], objective: str) -> None:
        with_graph = [each for each in outcomes if each.uses_graph]
        without = [each for each in outcomes if not each.uses_graph]
        self.rows: list[Row] = []
        if with_graph and without:
            self.challenger = best_first(with_graph, "valid", objective)[0].model
            for metric in dict.fromkeys([objective, "auc", f"ndcg_at_{K}"]):
                self.rows += _tests(with_graph, best_first(without, "valid", metric)[0], metric)

    def headline(self) -> Headline:
        label = "Graph model against no graph"
        if not self.rows:
            return Headline(label, "Not compared", "That takes a model of each kind.")
        row = next(row for row in self.rows if row["model"] == self.challenger)
        detail = (
            f"{self.challenger} against {row['against']}, the best of each kind on validation: "
            f"{row['difference']:+.4f} ± {row['margin']:.4f} {row['metric']}."
        )
        return Headline(label, row["verdict"].capitalize(), detail)

    def block(self, dataset: str) -> Table | Hint:
        if not self.rows:
            text = "Paired tests need a model that uses the graph and one that does not. For instance:"
            return Hint(text, f"""kgrec run {dataset} --set 'models=["ease", "prkg-di"]'""")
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
            "On each metric, the model to beat is the graph-free one that does best in validation. "
            f"Tests are paired by user, and p is Holm-adjusted over the models of each metric. {INTERVAL} "
            "A better model may owe its gain to something other than the graph: the graph study tells them apart."
        )
        return Table("paired-tests", "Paired tests against the best graph-free model", columns, self.rows, note)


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
