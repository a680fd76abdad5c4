"""Fitting a model outside the pipeline, with whatever it is built from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData
from kgrec.models.zoo import new_model


def fit_model(
    name: str,
    settings: dict[str, Any] | None,
    data: TrainingData,
    run: Run,
    part_settings: Mapping[str, dict[str, Any]] | None = None,
) -> Model[Any]:
    """Fit the embeddings and parts that `run` does not bring, and then the model."""
    model = new_model(name, settings)
    wanted = model.wanted_embedding()
    if wanted is not None and run.embeddings is None:
        from kgrec.models.embeddings.training import embed_graph  # Most models never pay for this import.

        run = replace(run, embeddings=embed_graph(data.graph, wanted, run.seed, run.device))
    parts = dict(run.parts)
    for part in model.submodel_names:
        if part not in parts:
            alone = Run(seed=run.seed, device=run.device, objective=run.objective)
            parts[part] = fit_model(part, (part_settings or {}).get(part), data, alone, part_settings)
    model.fit(data, replace(run, parts=parts))
    return model
