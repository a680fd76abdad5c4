"""From a study's results to its table and its plot."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kgrec.assets.reporting.charts import Chart, Panel, Series
from kgrec.assets.reporting.published import PUBLISHED_COLUMNS
from kgrec.assets.reporting.table import CHANGE, FIGURE, Column, Row, Table, metric_name
from kgrec.assets.studies.study import Study, Trial
from kgrec.assets.studies.trials import TrialResult
from kgrec.models.evaluation.estimates import CONFIDENCE, Estimate, margin, verdict

MOST_PANELS = 3


def trial_row(trial: Trial, results: Sequence[TrialResult], against: Sequence[TrialResult] | None) -> Row:
    """Means over seeds, with standard deviations where there are several."""
    row: Row = {**trial.labels, **trial.published, "valid": float(np.mean([result.valid for result in results]))}
    for metric in results[0].test:
        values = [result.test[metric] for result in results]
        row |= {metric: float(np.mean(values)), f"{metric}_sd": math.sqrt(_variance(values)) if values[1:] else None}
    if against is not None:
        difference, half_width = compare(*([r.objective for r in side if r.objective] for side in (results, against)))
        row |= {"difference": difference, "margin": half_width}
        is_clear = abs(difference) > half_width
        row["verdict"] = verdict(difference, is_clear) + (" on this seed" if is_clear and len(results) == 1 else "")
    return row


def compare(first: Sequence[Estimate], second: Sequence[Estimate]) -> tuple[float, float]:
    """The mean difference over seeds, and half its interval.

    The variance has a term for the test users and one for the seeds, each paired. Its degrees of freedom are
    Satterthwaite's.
    """
    by_seed = [one - other for one, other in zip(first, second, strict=True)]
    values = [each.value for each in by_seed]
    difference = Estimate(float(np.mean(values)), np.mean([each.influence for each in by_seed], 0), by_seed[0].n)
    terms = [(difference.variance, difference.n - 1)]
    if len(values) > 1:
        terms.append((_variance(values) / len(values), len(values) - 1))
    variance = sum(term for term, _ in terms)
    if not variance > 0:
        return difference.value, variance
    return difference.value, margin(variance, variance**2 / sum(term**2 / freedom for term, freedom in terms))


def study_table(
    name: str, study: Study, trials: Sequence[Trial], rows: list[Row], objective: str, n_seeds: int
) -> Table:
    columns = [Column(key, _heading(key)) for key in trials[0].labels]
    columns.append(Column("valid", f"Validation {metric_name(objective)}", FIGURE))
    columns += [
        Column(metric, metric_name(metric), FIGURE, f"{metric}_sd" if n_seeds > 1 else None)
        for metric in study.shown_metrics(objective)
    ]
    note = "Test figures, of one seed."
    if n_seeds > 1:
        note = f"Test figures: the mean ± the standard deviation over {n_seeds} seeds."
    if study.against:
        columns += [Column("difference", "Difference", CHANGE, "margin"), Column("verdict", "Verdict")]
        counted = "test users and seeds" if n_seeds > 1 else "test users, but not over seeds"
        note += (
            f" The difference is in {metric_name(objective)}, from {study.against}, ± half its {CONFIDENCE:.0%} "
            f"interval over {counted}. It is not adjusted for the number of rows."
        )
    if any(trial.published for trial in trials):
        columns += PUBLISHED_COLUMNS
    return Table(f"study-{name}", study.description, columns, rows, f"{study.note} {note}".strip())


def study_chart(study: Study, trials: Sequence[Trial], rows: list[Row], objective: str) -> Chart:
    *grouping, axis = reversed(trials[0].labels) if study.plot == "dots" else trials[0].labels
    if study.plot == "curves":
        cutoffs = [metric.rpartition("_")[2] for metric in study.metrics]
        curves = [Series(row[axis], cutoffs, [row[m] for m in study.metrics], colour=n) for n, row in enumerate(rows)]
        return Chart(study.description, [Panel("lines", "Test Recall@K", curves, "K")])

    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(", ".join(str(row[key]) for key in grouping), []).append(row)
    panels = []
    for metric in study.shown_metrics(objective)[: 2 if study.plot == "grid" else MOST_PANELS]:
        series = [
            Series(
                name,
                [str(row[axis]) for row in group],
                [row[metric] for row in group],
                [row[f"{metric}_sd"] for row in group] if group[0][f"{metric}_sd"] is not None else None,
                colour,
            )
            for colour, (name, group) in enumerate(groups.items())
        ]
        panel = Panel(study.plot, metric_name(metric), series, "" if study.plot == "dots" else _heading(axis))
        panels.append(replace(panel, y_label=_heading(grouping[0])) if study.plot == "grid" else panel)
    return Chart(study.description, panels)


def _variance(values: Sequence[float]) -> float:
    return float(np.var(values, ddof=1))


def _heading(key: str) -> str:
    return key.replace("_", " ").capitalize()
