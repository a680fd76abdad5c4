"""A project whose data assets hold a planted data set, so that the later stages run without files or Spark."""

import numpy as np
import pandas as pd

from kgrec.assets.plan.analysis import analysis_stages
from kgrec.assets.plan.graph import stages_until
from kgrec.assets.plan.modelling import modelling_stages
from kgrec.assets.plan.promotion import promotion_stages
from kgrec.assets.project import load_project
from kgrec.assets.stages.stage import Stage, materialise
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.summary import Summary
from kgrec.assets.tables import write_table, write_traits
from kgrec.models.data.dataset import LOW_RATING, Part


def stored_workspace(folder, dataset, *overrides, title="Film {}", name="films"):
    config = folder / "kgrec.toml"
    config.write_text(f'[datasets.{name}]\nratings = {{ path = "ratings.csv" }}\n')
    workspace = Workspace(load_project(config, overrides), name)
    for asset, tables in _tables(dataset, title).items():
        content = [rows.to_json() for rows in tables.values()]
        stage = Stage(
            asset,
            "",
            lambda inputs, out, tables=tables: _write(out, tables, dataset),
            code=(),
            sources=lambda content=content: content,
        )
        materialise(stage, workspace.store)
    return workspace


def bring_up(workspace, name):
    """Materialise a stage after those that it needs. Returns its output, and whether it was computed."""
    stages = {
        stage.name: stage for make in (modelling_stages, promotion_stages, analysis_stages) for stage in make(workspace)
    }
    needed = [stages[each] for each in stages_until(stages, [name])]
    return [materialise(stage, workspace.store) for stage in needed][-1]


def nested_runs(workspace, parent):
    registry = workspace.registry
    return registry.client.search_runs([registry.experiment_id], f"tags.mlflow.parentRunId = '{parent}'")


def _write(out, tables, dataset):
    write_traits(out, dataset.traits)
    for name, rows in tables.items():
        write_table(out, name, rows if len(rows) else None)
    return Summary(len(rows), len(rows))


def _tables(dataset, title):
    catalogue, rows = dataset.catalogue, dataset.rows
    nodes, graph = np.array(catalogue.node_ids), catalogue.graph
    heads, relations, tails = graph.triples.T
    linked = np.isin(np.arange(graph.n_items), heads)
    links = pd.DataFrame({"item": catalogue.items.ids, "title": [title.format(i) for i in range(graph.n_items)]})
    links = links.assign(entity=np.where(linked, links["item"], ""), status=np.where(linked, "matched", "no match"))
    links = links.assign(score=0.9, name=links["title"], entity_year=1985, runner_up="m,0" + links["item"])
    links = links.assign(runner_up_name=links["title"], runner_up_year=2009, runner_up_score=0.1)
    triples = {"head": nodes[heads], "relation": np.array(catalogue.relations)[relations], "tail": nodes[tails]}
    splits = {
        "user": np.array([*dataset.users.ids, None])[rows.users],
        "item": nodes[rows.items],
        "label": rows.labels,
        "part": np.array(["train", "valid", "valid", "test"])[dataset.parts],
        "rating": dataset.ratings,
        "time": dataset.details.times,
        "event": np.array(list(dataset.traits.events))[dataset.details.events],
        "weight": dataset.details.weights,
        "gate": dataset.parts == Part.GATE,
    }
    is_low = rows.labels == LOW_RATING
    return {
        "ratings": {"ratings": pd.DataFrame(splits)[dataset.details.weights != 0]},
        "catalogue": {"catalogue": links[["item", "title"]].assign(year=1984)},
        "links": {"links": links},
        "triples": {"entities": pd.DataFrame(), "triples": pd.DataFrame(triples).assign(head_is_item=False)},
        "interactions": {"interactions": pd.DataFrame(splits)},
        "splits": {"low_ratings": pd.DataFrame(splits)[is_low], "splits": pd.DataFrame(splits)[~is_low]},
    }
