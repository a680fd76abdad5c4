"""The command that answers over HTTP: serve."""

from typing import Annotated

import typer

from kgrec.pipelines.cli.options import Config, Dataset, open_registry


def serve(
    dataset: Dataset,
    alias: Annotated[str, typer.Option("--model", help="The alias to follow.")] = "champion",
    host: Annotated[str, typer.Option(help="The address to listen on. The service has no login.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    poll_seconds: Annotated[float, typer.Option(min=0.1, help="How often to look for a new version.")] = 5,
    config: Config = None,
) -> None:
    """Answer over HTTP from the champion, and follow it when it changes."""
    from kgrec.pipelines.service import serve as start

    start(open_registry(config, dataset).uri, dataset, alias, host, port, poll_seconds)
