"""The stages that stand between the data and every model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from kgrec.assets.promotion.due import Comparisons
from kgrec.assets.promotion.health import check_health, health_holds, health_problem
from kgrec.assets.promotion.standing import COMPARISON, HEALTH
from kgrec.assets.reporting.finished_studies import finished_studies
from kgrec.assets.stages.loading import DATASET_INPUTS
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace


def health_stage(workspace: Workspace) -> Stage:
    return Stage(
        HEALTH,
        "Today's data against the champion's. If it is unhealthy, nothing trains.",
        partial(check_health, workspace),
        code=(check_health.__module__,),
        needs=DATASET_INPUTS,
        settings=workspace.settings.promotion.model_dump(include={"max_fall", "max_rewritten"}),
        still_holds=partial(health_holds, workspace),
        guards={"data_is_healthy": partial(health_problem, workspace.name)},
        kinds=("mlflow",),
    )


def when_due(workspace: Workspace, evaluating: Sequence[Stage]) -> Iterator[Stage]:
    """The stage that decides whether a comparison is due, and then those that wait for one."""
    comparisons = Comparisons(workspace, evaluating, lambda: bool(finished_studies(workspace.store)))
    deciding = {"compare_every_days", "compare_after_change", "compare_under_rows"}
    yield Stage(
        COMPARISON,
        "Whether all models are trained and compared today, or only the champion's recipe is refitted.",
        comparisons.decide,
        code=(Comparisons.__module__,),
        needs=(*DATASET_INPUTS, HEALTH),
        settings=[workspace.settings.promotion.model_dump(include=deciding), workspace.settings.refit],
        sources=comparisons.basis,
        still_holds=comparisons.holds,
        kinds=("mlflow",),
    )
    for stage in evaluating:
        yield replace(stage, after=(COMPARISON,), may_wait=comparisons.may_wait)
