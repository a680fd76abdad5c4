"""The stages that decide what is served."""

from collections.abc import Iterator
from functools import partial

from kgrec.assets.plan.modelling import embedding_stages
from kgrec.assets.promotion.champion import champion_holds, choose_champion
from kgrec.assets.promotion.forward import read_history, run_forward_test
from kgrec.assets.promotion.recipes import incumbent_holds, model_overrides, train_incumbent
from kgrec.assets.promotion.standing import COMPARISON, FORWARD_TEST, HEALTH, INCUMBENT
from kgrec.assets.stages.loading import DATASET_INPUTS
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.tracking.registry import CHAMPION

DAYS_SHOWN = 30


def promotion_stages(workspace: Workspace) -> Iterator[Stage]:
    settings, overrides = workspace.settings, model_overrides(workspace)
    fitted = (*DATASET_INPUTS, HEALTH, COMPARISON, *embedding_stages(workspace), *settings.models)
    yield Stage(
        FORWARD_TEST,
        "The outgoing champion and trending, scored on what happened after it was trained.",
        partial(run_forward_test, workspace),
        code=(run_forward_test.__module__,),
        needs=(*DATASET_INPUTS, HEALTH),
        metadata=lambda output: {"days": read_history(output.folder)[-DAYS_SHOWN:]},
        kinds=("mlflow",),
    )
    yield Stage(
        INCUMBENT,
        "The champion's model and settings, trained on today's data if no other asset does that.",
        partial(train_incumbent, workspace, overrides),
        code=(train_incumbent.__module__,),
        needs=fitted,
        settings=[overrides, settings.promotion.accepts_any_recipe],
        still_holds=partial(incumbent_holds, workspace),
        kinds=("pytorch", "mlflow"),
    )
    yield Stage(
        CHAMPION,
        "The version that serves: the champion's recipe or a clearly better one, refitted on all of today's rows.",
        partial(choose_champion, workspace, overrides),
        code=(choose_champion.__module__,),
        needs=(*fitted, "metrics", FORWARD_TEST, INCUMBENT),
        settings=[overrides, settings.model_dump(mode="json", include={"refit", "promotion", "rules"})],
        still_holds=partial(champion_holds, workspace.registry),
        guards={"lists_are_sound": lambda output: output.summary.counts.get("problem")},
        kinds=("mlflow",),
    )
