"""The forward test: the outgoing champion, scored on what happened after it was trained. It cannot leak."""

from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.util import hash_array

from kgrec.assets.promotion.change import Change
from kgrec.assets.promotion.crowning import serving
from kgrec.assets.promotion.recipes import family
from kgrec.assets.promotion.standing import FORWARD_TEST
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.summary import Summary
from kgrec.assets.tables import FLOAT, INT, TEXT, table_path
from kgrec.assets.tracking.registry import Registry, TrackedRun
from kgrec.models.data import Interactions, Users
from kgrec.models.data.holdout import Holdout, ask_before, ask_in_time
from kgrec.models.data.queries import Allowed, Lists, Prior
from kgrec.models.data.span import time_span
from kgrec.models.data.vocabulary import UNKNOWN
from kgrec.models.evaluation.estimates import Estimate, mean_over_users
from kgrec.models.evaluation.metrics import parse_ranking_metric
from kgrec.models.evaluation.ranking import full_ranking

HISTORY = pa.schema(
    {
        **dict.fromkeys(("day", "version", "model", "metric"), TEXT),
        "users": INT,
        **dict.fromkeys(("champion", "trending", "margin"), FLOAT),
    }
)
MOST_USERS = 5000
SERIES_TAG = "kgrec.first_day"
"""Marks the MLflow run that holds the series. Its steps are days since this one."""


def read_history(folder: Path) -> pa.Table:
    """One row a day, oldest first."""
    return pq.ParquetFile(table_path(folder, "history")).read()


def run_forward_test(workspace: Workspace, inputs: Inputs, out: Path) -> Summary:
    registry, earlier = workspace.registry, workspace.store.current(FORWARD_TEST)
    days = {row["day"]: row for row in (read_history(earlier.folder).to_pylist() if earlier else [])}
    summary = Summary(0, len(days))
    if (champion := serving(registry)) is not None:
        change = Change(registry.bundle(champion), workspace.dataset(inputs), workspace.settings.ratings.events or {})
        metric = workspace.settings.objective if parse_ranking_metric(workspace.settings.objective) else "ndcg_at_20"
        if (holdout := new_queries(change)) is not None:
            ours, trending = forward_scores(change, holdout, metric)
            row: dict[str, Any] = {
                "day": _day(change).isoformat(),
                "version": str(champion.version),
                "model": change.champion.model.name,
                "metric": metric,
                "users": ours.n,
                "champion": ours.value,
                "trending": trending.value,
                "margin": (ours - trending).margin,
            }
            days[row["day"]] = row
            _log(registry, row)
            note = (
                f"On what {ours.n:,} users did after it was trained, version {champion.version} has {metric} "
                f"{ours.value:.4f}, and trending {trending.value:.4f}."
            )
            summary = Summary(holdout.targets.nnz, len(days), counts=row, notes=[note])
    with table_path(out, "history").open("wb") as file:
        pq.write_table(pa.Table.from_pylist([days[day] for day in sorted(days)], HISTORY), file)
    return summary


def new_queries(change: Change) -> Holdout | None:
    """The users with a new like of an item that the champion knows, asked as the test asks, in its numbers."""
    champion, today = change.champion, change.today
    is_known = change.old_items[today.items] != UNKNOWN
    asked = np.unique(today.users[is_known & change.is_new & (today.weights > 0)])
    asked = np.sort(np.random.default_rng(0).permutation(asked)[:MOST_USERS])
    if not len(asked):
        return None
    places = np.flatnonzero(is_known & np.isin(today.users, asked))
    old_types = list(champion.traits.events)
    types = np.array([old_types.index(name) if name in old_types else 0 for name in change.dataset.traits.events])
    events = Interactions.of(
        np.searchsorted(asked, today.users[places]),
        len(asked),
        change.old_items[today.items[places]],
        today.times[places] if champion.traits.timed else 0,
        types[today.events[places]],
        today.weights[places],
        today.quantities[places],
    )
    numbers, is_new, rules = (
        np.arange(len(asked)),
        change.is_new[places],
        (champion.catalogue.editions, champion.traits.repeats),
    )
    if change.timed:
        holdout = ask_in_time(
            numbers, events, is_new, hash_array(np.array(change.dataset.users.names(asked), object)), *rules
        )
    else:
        holdout = ask_before(numbers, events, is_new, *rules)
    users = replace(holdout.users, rows=change.old_users[asked]).known_to(champion.n_trained_users)
    return replace(holdout, users=users) if holdout.targets.nnz else None


def forward_scores(change: Change, holdout: Holdout, metric: str) -> list[Estimate]:
    """The champion's figure, and trending's: the fitted one that it is built from, or else its own trend."""
    champion, ranked = change.champion, parse_ranking_metric(metric)
    assert ranked is not None

    trend = Prior(champion.trend)

    def by_trend(users: Users, k: int, allowed: Allowed) -> Lists:
        return allowed.best_of_sum(trend, k)

    fitted = family(champion.model).get("trending")
    lists = champion.ranker.retrieve, replace(champion.ranker, model=fitted).retrieve if fitted else by_trend
    rankings = [full_ranking(retrieve, holdout, champion.catalogue.editions, ranked[1]) for retrieve in lists]
    return [mean_over_users(ranking.users, ranking.per_user(*ranked), len(holdout)) for ranking in rankings]


def _day(change: Change) -> date:
    """That of the newest rows, or today if they have no times."""
    now = datetime.now(UTC)
    if not change.timed:
        return now.date()
    newest = time_span(change.today.times[change.is_new])[1] / 1000
    return datetime.fromtimestamp(np.clip(newest, 0, now.timestamp()), UTC).date()


def _log(registry: Registry, row: dict[str, Any]) -> None:
    def series() -> Any:
        return registry.client.search_runs([registry.experiment_id], f"tags.`{SERIES_TAG}` LIKE '%'", max_results=1)

    if not series():
        with registry.tracked("forward test", {}, {SERIES_TAG: row["day"]}):
            pass
    (run,) = series()
    step = (date.fromisoformat(row["day"]) - date.fromisoformat(run.data.tags[SERIES_TAG])).days
    figures = {f"forward_{name}_{row['metric']}": row[name] for name in ("champion", "trending")}
    TrackedRun(registry, run.info.run_id, run.info.artifact_uri).log_metrics(figures, step)
