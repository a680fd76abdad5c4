"""The stages from embeddings to the metrics of every model."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from kgrec.assets.plan.health import health_stage, when_due
from kgrec.assets.promotion.standing import HEALTH
from kgrec.assets.stages.loading import DATASET_INPUTS, GRAPH_INPUTS, load_dataset
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.tables import read_table, read_traits
from kgrec.assets.training.embedding import embed, embedding_asset, skip_embedding
from kgrec.assets.training.leaderboard import gather_metrics, leaderboard
from kgrec.assets.training.train import train_model
from kgrec.models.contract import Model
from kgrec.models.embeddings.settings import EmbeddingSettings


def modelling_stages(workspace: Workspace) -> Iterator[Stage]:
    settings = workspace.settings
    models = _with_submodels(workspace, settings.models)
    for name in settings.params.keys() - models.keys():
        workspace.project.model(workspace.name, name)  # A mistyped key is an error even in a model that is not run.
    yield health_stage(workspace)
    embeddings = [_embedding_stage(workspace, *each) for each in _embeddings(models.values()).items()]
    trained = [_model_stage(workspace, name) for name in models if name in settings.models]
    yield from when_due(workspace, [*embeddings, *trained])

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


def _with_submodels(workspace: Workspace, names: Iterable[str]) -> dict[str, Model[Any]]:
    """The named models, each after the models that it may be built from."""
    models: dict[str, Model[Any]] = {}
    for name in names:
        model = workspace.project.model(workspace.name, name)
        models |= _with_submodels(workspace, model.submodel_names) | {name: model}
    return models


def embedding_stages(workspace: Workspace) -> list[str]:
    return list(_embeddings(_with_submodels(workspace, workspace.settings.models).values()))


def _embeddings(models: Iterable[Model[Any]]) -> dict[str, EmbeddingSettings]:
    """By the names of their assets."""
    wanted = (model.wanted_embedding() for model in models)
    return {embedding_asset(embedding): embedding for embedding in wanted if embedding}


def _embedding_stage(workspace: Workspace, name: str, embedding: EmbeddingSettings) -> Stage:
    is_read = partial(_is_read, workspace, name)
    return Stage(
        name,
        "Vectors for the graph's entities and relations, with filtered link-prediction metrics.",
        lambda inputs, out: embed(workspace, embedding, inputs, out) if is_read() else skip_embedding(out),
        code=(embed.__module__, "kgrec.models.embeddings.training"),
        needs=GRAPH_INPUTS,
        settings=[embedding.model_dump(mode="json"), workspace.settings.seed, workspace.settings.keep_unlinked],
        sources=is_read,
        preview="metrics",
        kinds=("pytorch",),
    )


def _is_read(workspace: Workspace, embedding: str) -> bool:
    """Where the rows are not split yet, it may be."""
    if not workspace.store.is_consistent("splits"):
        return True
    traits, models = read_traits(workspace.store.require("splits").folder), workspace.settings.models
    readers = [name for name in models if workspace.project.model(workspace.name, name).reads_embeddings(traits)]
    return embedding in _embeddings(_with_submodels(workspace, readers).values())


def _model_stage(workspace: Workspace, name: str) -> Stage:
    """A sub-model that is in `models` is taken from its asset. Any other is fitted in this stage."""
    family = _with_submodels(workspace, [name])
    return Stage(
        name,
        f"The {name} model: trained, evaluated, and registered in MLflow.",
        partial(train_model, workspace, name),
        code=(train_model.__module__, load_dataset.__module__, *(type(each).__module__ for each in family.values())),
        needs=(
            *DATASET_INPUTS,
            HEALTH,
            *_embeddings(family.values()),
            *(each for each in family if each != name and each in workspace.settings.models),
        ),
        settings=[
            {each: model.settings.model_dump(mode="json") for each, model in family.items()},
            workspace.settings.model_dump(include={"objective", "seed", "keep_unlinked", "test_users"}),
        ],
        still_holds=lambda output: workspace.registry.has(output.summary.counts),
        metadata=lambda output: {
            "test metrics": leaderboard(read_table(output.folder, "metrics"), "test", workspace.settings.objective)
        },
        kinds=("pytorch", "mlflow"),
    )
