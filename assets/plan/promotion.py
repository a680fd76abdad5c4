"""The stages that decide what is served."""

from collections.abc import Iterator
from functools import partial

from kgrec.assets.plan.modelling import embedding_stages
from kgrec.assets.promotion.champion import champion_holds, choose_champion
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.training.loading import DATASET_INPUTS


def promotion_stages(workspace: Workspace) -> Iterator[Stage]:
    settings, embeddings = workspace.settings, embedding_stages(workspace)
    yield Stage(
        "champion",
        "The best model on the gate rows, refitted on all rows, and promoted if it is no worse than the champion.",
        partial(choose_champion, workspace),
        code=(choose_champion.__module__,),
        needs=(*DATASET_INPUTS, *embeddings, *settings.models, "metrics"),
        settings=settings.model_dump(
            mode="json", include={"refit": True, "promotion": {"tolerance", "standard_errors", "min_rows"}}
        ),
        still_holds=lambda output: champion_holds(workspace.registry, output),
        kinds=("mlflow",),
    )
