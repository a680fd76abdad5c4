"""Bundles to answer from, and a registry to hold them."""

from dataclasses import replace
from functools import cache

import numpy as np

from kgrec.assets.project import load_project
from kgrec.models.contract import Run
from kgrec.models.data import Interactions
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import bundle_of, planted_dataset

SETTINGS = {"transe-cf": {"neighbours": 10, "dim": 16}}
"""Lists short enough that the graph's places count among 120 items."""


@cache
def served_bundle(name="ease"):
    """The planted users, then two that training never met: 007 has likes and a low rating, 42 only the latter."""
    dataset = planted_dataset()
    bundle = bundle_of(fit_model(name, SETTINGS.get(name), dataset.training, Run()), dataset)
    late = Interactions.of(np.array([0, 0, 0, 1]), 2, np.array([1, 7, 13, 66]), weights=np.array([1, 1, -1, -1]))
    history = Interactions.stacked([bundle.history, late])
    return replace(bundle, users=Vocabulary([*bundle.users.ids, "007", "42"]), history=history)


def with_titles(bundle, titles):
    names = [titles.get(node, name) for node, name in enumerate(bundle.catalogue.node_names)]
    return replace(bundle, catalogue=replace(bundle.catalogue, node_names=names))


@cache
def registry_in(folder):
    """The tracking URI of a store where `films` has version 1 (ease, the champion) and 2 (popularity)."""
    from kgrec.models.registry import open_client, save_pyfunc

    home = folder / "my home [1]"
    uri = f"sqlite:///{home}/mlflow.db"
    client = open_client(uri)
    experiment = client.create_experiment("films", (home / "artifacts").as_uri())
    client.create_registered_model("films")
    for name in ("ease", "popularity"):
        served_bundle(name).save(home / name / "bundle")
        save_pyfunc(home / name / "bundle", home / name / "model")
        run = client.create_run(experiment).info
        client.log_artifacts(run.run_id, str(home / name / "model"), "model")
        source = f"{run.artifact_uri}/model" if name == "ease" else f"runs:/{run.run_id}/model"
        version = client.create_model_version("films", source, run.run_id)
        client.set_registered_model_alias("films", name, version.version)
    client.set_registered_model_alias("films", "champion", "1")
    return uri


def films_project(folder, store):
    (folder / "kgrec.toml").write_text(
        f'tracking_uri = "{store}"\n[datasets.films]\nratings = {{ path = "ratings.csv" }}'
    )
    return load_project(folder / "kgrec.toml")
