"""The stages between the files and the models: links, the subgraph and the splits."""

from collections.abc import Iterator

from kgrec.assets.graph.subgraph import extract_subgraph
from kgrec.assets.linking.catalogue import gather_catalogue
from kgrec.assets.linking.links import link_items
from kgrec.assets.splitting.interactions import binarise
from kgrec.assets.splitting.splits import split
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace

ON_SPARK = ("spark", "parquet")


def preparation_stages(workspace: Workspace) -> Iterator[Stage]:
    settings, graph, spark = workspace.settings, workspace.settings.graph, workspace.spark
    items = ("items",) if settings.items else ()
    link_table = ("link-table",) if settings.links else ()
    facts = ("facts",) if graph else ()
    types, earliest_year = (graph.types, graph.earliest_year) if graph else (None, None)
    threshold, events = settings.ratings.threshold, settings.ratings.events
    keep_lines = settings.split.method == "leave-last-out"

    yield Stage(
        "catalogue",
        "Every item in the ratings, the item file or the link table.",
        lambda inputs, out: gather_catalogue(inputs["ratings"], inputs.get("items"), inputs.get("link-table"), out),
        code=(gather_catalogue.__module__,),
        needs=("ratings", *items, *link_table),
        preview="catalogue",
        kinds=("parquet",),
    )
    yield Stage(
        "links",
        "Each item's entity, with a status, a score and the runner-up.",
        lambda inputs, out: link_items(
            spark,
            inputs["catalogue"],
            inputs.get("items"),
            inputs.get("facts"),
            inputs.get("link-table"),
            settings.linking,
            types,
            earliest_year,
            out,
        ),
        code=(link_items.__module__,),
        needs=("catalogue", *items, *facts, *link_table),
        settings=[settings.linking.model_dump(mode="json"), types, earliest_year],
        preview="links",
        kinds=ON_SPARK,
    )
    yield Stage(
        "triples",
        "The part of the graph around the items, and the catalogue's attributes.",
        lambda inputs, out: extract_subgraph(
            spark(), inputs["links"], inputs.get("facts"), inputs.get("items"), graph, out
        ),
        code=(extract_subgraph.__module__,),
        needs=("links", *facts, *items),
        settings=graph and graph.model_dump(mode="json", exclude={"path"}),
        preview="triples",
        kinds=ON_SPARK,
    )
    yield Stage(
        "interactions",
        "One row per event or rating, with its weight and its label.",
        lambda inputs, out: binarise(
            spark(), inputs["ratings"], inputs["catalogue"], inputs.get("links"), threshold, out, events, keep_lines
        ),
        code=(binarise.__module__,),
        needs=("ratings", "catalogue", *(() if settings.keep_unlinked else ("links",))),
        settings=[threshold, events, keep_lines],
        preview="interactions",
        kinds=ON_SPARK,
    )
    yield Stage(
        "splits",
        "Positives and sampled negatives, divided into training, validation and test.",
        lambda inputs, out: split(spark(), inputs["interactions"], settings.split, out, settings.repeats),
        code=(split.__module__,),
        needs=("interactions",),
        settings=[settings.split.model_dump(mode="json"), settings.repeats],
        preview="splits",
        kinds=ON_SPARK,
    )
