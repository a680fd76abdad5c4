"""Commands that make and show results: run, show, tune and study."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from kgrec.models.errors import KgrecError
from kgrec.pipelines.cli.options import Config, Dataset, Format, Formats, Overrides, open_project, open_registry

if TYPE_CHECKING:
    from kgrec.assets.project import Project

ROWS_ON_SCREEN = 50


def run(
    dataset: Annotated[str | None, typer.Argument(help="A dataset's name.  [default: all of them]")] = None,
    until: Annotated[list[str] | None, typer.Option(metavar="ASSET", help="Stop after this asset.")] = None,
    overrides: Overrides = None,
    config: Config = None,
) -> None:
    """Materialise what is out of date, and print the metric table."""
    problems = []
    for name in [dataset] if dataset else open_project(config).settings.datasets:
        try:
            _run_one(open_project(config, overrides, name), name, until or [], overrides or [])
        except KgrecError as error:
            problems.append(str(error))
    if problems:
        raise KgrecError("\n".join(dict.fromkeys(problems)))


def _run_one(project: "Project", dataset: str, until: list[str], overrides: list[str]) -> None:
    from kgrec.assets.spark import stop_spark
    from kgrec.pipelines.head_start import give_spark_a_head_start

    if not until:
        give_spark_a_head_start(project, dataset)
    from kgrec.pipelines.cli.outcome import print_outcome
    from kgrec.pipelines.running import run_dataset

    try:
        result = run_dataset(project, dataset, until, overrides)
    finally:
        stop_spark()  # It was sized for this dataset.
    print_outcome(project, dataset, result.materialised)
    result.raise_for_failure()


def show(
    dataset: Dataset,
    table: Annotated[
        str,
        typer.Argument(
            help="metrics, links, splits, triples, predictions, rankings, rejects, funnel, versions, embeddings, "
            "epochs, or a parsed source: ratings, items, attributes, edges, names."
        ),
    ],
    form: Formats = Format.TABLE,
    limit: Annotated[int | None, typer.Option(min=0, help="The most rows to print.")] = None,
    config: Config = None,
) -> None:
    """Print a stored table."""
    from kgrec.assets.views import stored_table
    from kgrec.pipelines.cli.printing import print_rows, remark

    if table == "versions":
        from kgrec.assets.tracking.versions import versions_table

        return print_rows(versions_table(open_registry(config, dataset)), form, limit)
    rows, count = stored_table(open_project(config), dataset, table)
    if form == Format.TABLE and limit is None and table != "metrics" and count > ROWS_ON_SCREEN:
        limit = ROWS_ON_SCREEN
        remark(f"The first {limit} of {count:,} rows. For more, use --limit or --format csv.")
    return print_rows(rows, form, limit)


def tune(
    dataset: Dataset,
    model: Annotated[str, typer.Argument(help="The model to tune.")],
    minutes: Annotated[float, typer.Option(min=0, help="The time budget.")] = 10,
    trials: Annotated[int | None, typer.Option(min=1, help="Stop after this many trials.")] = None,
    overrides: Overrides = None,
    config: Config = None,
) -> None:
    """Search a model's settings on validation. Later runs use the best."""
    from kgrec.assets.locking import home_lock
    from kgrec.assets.promotion.standing import HEALTH
    from kgrec.assets.stages.workspace import Workspace
    from kgrec.assets.tuning.tune import tune as search
    from kgrec.models.zoo import model_name
    from kgrec.pipelines.running import run_dataset

    project = open_project(config, overrides, dataset)
    model = project.model(dataset, model_name(model)).name
    run_dataset(project, dataset, [HEALTH], overrides or []).raise_for_failure()
    workspace = Workspace(project, dataset)
    with home_lock(project.home):
        result = search(workspace, model, workspace.stored_inputs(), minutes, trials)
    print(result)


def study(
    dataset: Dataset,
    name: Annotated[str | None, typer.Argument(help="The study. Leave it out to list them.")] = None,
    form: Formats = Format.TABLE,
    overrides: Overrides = None,
    config: Config = None,
) -> None:
    """Run one of the papers' studies, or ask whether the graph helps."""
    import pyarrow as pa
    import pyarrow.csv

    from kgrec.assets.reporting.finished_studies import STUDY_PREFIX
    from kgrec.assets.storage.store import Store
    from kgrec.assets.studies.definitions import STUDIES
    from kgrec.pipelines.cli.printing import print_rows, remark
    from kgrec.pipelines.running import run_dataset

    if name is None:
        listed = [{"study": key, "description": each.description} for key, each in STUDIES.items()]
        return print_rows(pa.Table.from_pylist(listed), form)
    overrides = [*(overrides or []), f"studies={json.dumps([name])}"]
    project = open_project(config, overrides, dataset)
    run_dataset(project, dataset, [STUDY_PREFIX + name], overrides).raise_for_failure()
    folder = Store(project.tables(dataset)).require(STUDY_PREFIX + name).folder
    print_rows(pyarrow.csv.read_csv(folder / "table.csv"), form)
    return remark(f"Plot: {folder / 'plot.png'}")
