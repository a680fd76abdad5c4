"""The command that answers over HTTP: serve."""

from typing import Annotated

import typer

from kgrec.pipelines.cli.options import Config, Dataset, open_project


def serve(
    dataset: Dataset,
    alias: Annotated[str, typer.Option("--model", help="The alias to follow.")] = "champion",
    host: Annotated[str, typer.Option(help="The address to listen on. Beyond loopback, set a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=0, max=256, help="Processes that share the model. 0 is one a core.")] = 1,
    token: Annotated[str | None, typer.Option(envvar="KGREC_TOKEN", help="The secret that callers must send.")] = None,
    poll_seconds: Annotated[float, typer.Option(min=0.1, help="How often to look for a new version or file.")] = 5,
    config: Config = None,
) -> None:
    """Answer over HTTP from the champion, and follow it and the item file when they change."""
    from kgrec.models.system.limits import usable_cores
    from kgrec.pipelines.service import serve as start

    project = open_project(config, only=dataset)
    start(project, dataset, alias, host, port, poll_seconds, workers or usable_cores(), token)
