"""The stages from embeddings to the champion."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from kgrec.assets.promotion.champion import champion_holds, choose_champion
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.tables import read_table
from kgrec.assets.training.embedding import embed, embedding_asset
from kgrec.assets.training.leaderboard import gather_metrics, leaderboard
from kgrec.assets.training.loading import DATASET_INPUTS, GRAPH_INPUTS
from kgrec.assets.training.train import model_inputs, train_model
from kgrec.models.contract import Model
from kgrec.models.embeddings.settings import EmbeddingSettings


def modelling_stages(workspace: Workspace) -> Iterator[Stage]:
    settings = workspace.settings
    models = _with_parts(workspace, settings.models)
    for name in settings.params.keys() - models.keys():
        workspace.project.model(workspace.name, name)  # A mistyped key is an error even in a model that is not run.
    wanted = (model.wanted_embedding() for model in models.values())
    embeddings = {embedding_asset(embedding): embedding for embedding in wanted if embedding}

    for name, embedding in embeddings.items():
        yield _embedding_stage(workspace, name, embedding)
    for model in models.values():
        yield _model_stage(workspace, model)
    yield Stage(
        "metrics",
        "Every model's click and full-ranking metrics.",
        lambda inputs, out: gather_metrics([inputs[name] for name in settings.models], out),
        code=(gather_metrics.__module__,),
        needs=tuple(settings.models),
        metadata=lambda output: {
            f"{part} metrics": leaderboard(read_table(output.folder, "metrics"), part, settings.objective)
            for part in ("test", "valid", "gate")
        },
        kinds=("parquet",),
    )
    yield Stage(
        "champion",
        "The best model on the gate rows, refitted on all rows, and promoted if it is no worse than the champion.",
        partial(choose_champion, workspace),
        code=(choose_champion.__module__,),
        needs=(*DATASET_INPUTS, *embeddings, *models, "metrics"),
        settings=settings.model_dump(
            mode="json", include={"refit": True, "promotion": {"tolerance", "standard_errors", "min_rows"}}
        ),
        still_holds=lambda output: champion_holds(workspace.registry, output),
        kinds=("mlflow",),
    )


def _with_parts(workspace: Workspace, names: Any) -> dict[str, Model[Any]]:
    """The named models, each after the models that it is built from."""
    models: dict[str, Model[Any]] = {}
    for name in names:
        model = workspace.project.model(workspace.name, name)
        models |= _with_parts(workspace, model.submodel_names) | {name: model}
    return models


def _embedding_stage(workspace: Workspace, name: str, embedding: EmbeddingSettings) -> Stage:
    return Stage(
        name,
        "Vectors for the graph's entities and relations, with filtered link-prediction metrics.",
        partial(embed, workspace, embedding),
        code=(embed.__module__,),
        needs=GRAPH_INPUTS,
        settings=[embedding.model_dump(mode="json"), workspace.settings.seed, workspace.settings.keep_unlinked],
        preview="metrics",
        kinds=("pytorch",),
    )


def _model_stage(workspace: Workspace, model: Model[Any]) -> Stage:
    return Stage(
        model.name,
        f"The {model.name} model: trained, evaluated, and registered in MLflow.",
        partial(train_model, workspace, model.name),
        code=(train_model.__module__, type(model).__module__),
        needs=model_inputs(model),
        settings=[
            model.settings.model_dump(mode="json"),
            workspace.settings.model_dump(include={"objective", "seed", "keep_unlinked"}),
        ],
        still_holds=lambda output: workspace.registry.has(output.summary.counts),
        metadata=lambda output: {
            "test metrics": leaderboard(read_table(output.folder, "metrics"), "test", workspace.settings.objective)
        },
        kinds=("pytorch", "mlflow"),
    )
