"""Commands for a running installation: ui, promote, prune and forget."""

from typing import Annotated

import typer

from kgrec.models.errors import KgrecError
from kgrec.pipelines.cli.options import Config, Dataset, open_project, open_registry


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="Dagster's port.")] = 3000,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535, help="MLflow's port.")] = 5000,
    config: Config = None,
) -> None:
    """Start Dagster, with its schedules, and MLflow on loopback. Ctrl-C stops both."""
    from kgrec.pipelines.ui import run_ui

    run_ui(open_project(config), port, mlflow_port)


def promote(
    dataset: Dataset,
    version: Annotated[str | None, typer.Argument(help="A version number, or an alias such as challenger.")] = None,
    rollback: Annotated[bool, typer.Option("--rollback", help="Go back to the champion before this one.")] = False,
    unpin: Annotated[bool, typer.Option("--unpin", help="Let retraining replace the champion again.")] = False,
    config: Config = None,
) -> None:
    """Set or roll back the champion, and pin it until --unpin."""
    from kgrec.assets.promotion import manual
    from kgrec.assets.tracking.registry import PREVIOUS

    if (version and rollback) or not (version or rollback or unpin):
        raise KgrecError(f"Give a version, --rollback or --unpin. List the versions: kgrec show {dataset} versions")
    registry = open_registry(config, dataset)
    number = manual.promote(registry, PREVIOUS if rollback else version or "champion", pinned=not unpin)
    until = "Retraining may replace it." if unpin else f"It is pinned until: kgrec promote {dataset} --unpin"
    print(f"Version {number} is the champion of {dataset}. {until}")


def prune(
    dataset: Dataset,
    keep: Annotated[int, typer.Option(min=0, help="How many of the newest versions to keep as well.")] = 10,
    config: Config = None,
) -> None:
    """Delete old versions and tables, but none with an alias or in use."""
    from kgrec.assets.pruning import prune_dataset

    versions, outputs = prune_dataset(open_registry(config, dataset), keep)
    print(f"Removed {len(versions)} versions and {outputs} old outputs of {dataset}.")


def forget(
    dataset: Dataset,
    users: Annotated[list[str], typer.Argument(metavar="USER...", help="Ids, as the ratings spell them.")],
    config: Config = None,
) -> None:
    """Erase users from every version, table and log, and keep them out of later runs."""
    from kgrec.assets.erasure.forgetting import forget as erase
    from kgrec.models.system.progress import remark

    if options := [user for user in users if user.startswith("--")]:
        raise KgrecError(f"kgrec forget has no option {options[0]}. Give it a dataset, ids and, if need be, --config.")
    erased, asked = erase(open_registry(config, dataset), users), {user.strip() for user in users}
    if unknown := sorted(asked - erased.users):
        remark(f"Nothing was stored under {', '.join(map(repr, unknown))}. If that is a surprise, check the spelling.")
    print(
        f"Erased {len(erased.users)} of {len(asked)} users from {dataset}, and rewrote {erased.n_versions} "
        "versions. Later runs leave them all out."
    )
