"""The stage that stands between the data and every model."""

from functools import partial

from kgrec.assets.promotion.health import check_health, health_holds, health_problem
from kgrec.assets.promotion.standing import HEALTH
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
