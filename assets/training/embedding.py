"""Training a graph embedding once, for all the models that ask for it."""

from pathlib import Path

import numpy as np

from kgrec.assets.stages.loading import load_catalogue
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import value_digest
from kgrec.assets.summary import Summary
from kgrec.assets.tables import write_table
from kgrec.assets.training.leaderboard import write_metrics
from kgrec.models.embeddings.settings import Embeddings, EmbeddingSettings
from kgrec.models.embeddings.training import embed_graph

VECTORS = "vectors.npz"


def embedding_asset(settings: EmbeddingSettings) -> str:
    """A name such as embeddings-transe-200, with a hash of any further settings."""
    further = settings.model_dump(mode="json", exclude_defaults=True, exclude={"method", "dim"})
    return f"embeddings-{settings.method}-{settings.dim}" + (f"-{value_digest(further)[:6]}" if further else "")


def embed(workspace: Workspace, settings: EmbeddingSettings, inputs: Inputs, out: Path) -> Summary:
    name, dataset = embedding_asset(settings), workspace.settings
    graph = load_catalogue(inputs, dataset.keep_unlinked).graph
    params = {**settings.model_dump(mode="json"), "seed": dataset.seed}
    with workspace.registry.tracked(name, params, workspace.data_tags(inputs)) as run:
        embeddings = embed_graph(graph, settings, dataset.seed, dataset.device, run.log_epoch)
        run.log_metrics(embeddings.metrics)
    np.savez(out / VECTORS, nodes=embeddings.nodes, relations=embeddings.relations)
    write_metrics(out, name, {"valid": embeddings.metrics})
    counts = {"nodes": graph.n_nodes, "relations": graph.n_relations, **embeddings.metrics}
    return Summary(len(graph.triples), len(graph.triples), counts=counts)


def skip_embedding(out: Path) -> Summary:
    write_table(out, "metrics")
    return Summary(0, 0, notes=["Not trained: none of the models reads it under this split."])


def stored_embeddings(settings: EmbeddingSettings, inputs: Inputs) -> Embeddings | None:
    if embedding_asset(settings) not in inputs or not (inputs[embedding_asset(settings)] / VECTORS).exists():
        return None
    with np.load(inputs[embedding_asset(settings)] / VECTORS) as vectors:
        return Embeddings(vectors["nodes"], vectors["relations"])
