"""The stages that read the user's files."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kgrec.assets.erasure.forgotten import Forgotten
from kgrec.assets.erasure.intake import take_in
from kgrec.assets.events.log import EventLog
from kgrec.assets.events.merging import append_events
from kgrec.assets.graph.facts import read_graph
from kgrec.assets.ingestion.given_links import read_links
from kgrec.assets.ingestion.items import read_items
from kgrec.assets.ingestion.ratings import read_ratings
from kgrec.assets.java import require_java
from kgrec.assets.stages.stage import Inputs, Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.summary import Summary


def source_stages(workspace: Workspace) -> Iterator[Stage]:
    settings, stage = workspace.settings, partial(_source_stage, workspace)
    yield _ratings_stage(workspace)
    if settings.items:
        yield stage("items", "Titles, years and attributes from the item file.", settings.items, read_items, "items")
    if settings.links:
        yield stage("link-table", "Your own links from items to entities.", settings.links, read_links, "given_links")
    if settings.graph:
        description = "The graph's edges, names, types and years, with mediator nodes collapsed."
        yield stage("facts", description, settings.graph, read_graph, "edges", spark=workspace.spark)


def _ratings_stage(workspace: Workspace) -> Stage:
    project, name, settings = workspace.project, workspace.name, workspace.settings
    description = "The ratings and the posted events as typed rows, less those of forgotten users."
    files = _source_stage(
        workspace, "ratings", description, settings.ratings, read_ratings, "ratings", describe=not settings.items
    )
    return replace(
        files,
        compute=lambda inputs, out: take_in(workspace.registry, out, files.compute(inputs, out)),
        code=(*files.code, append_events.__module__),
        logs=lambda: [EventLog(project, name).digest(), Forgotten(project, name).ids.digest()],
    )


def _source_stage(
    workspace: Workspace,
    name: str,
    description: str,
    source: Any,
    read: Callable[..., Summary],
    table: str,
    **more: Any,
) -> Stage:
    def compute(inputs: Inputs, out: Path) -> Summary:
        require_java()  # Spark comes next, and a dump can take an hour to read.
        return read(source, workspace.files(source), out, **more)

    return Stage(
        name,
        description,
        compute,
        code=(read.__module__,),
        settings=[source.model_dump(mode="json", exclude=set(source.NOT_FOR_READING)), more.get("describe")],
        sources=lambda: workspace.file_digests(source),
        preview=table,
        kinds=("parquet",),
    )
