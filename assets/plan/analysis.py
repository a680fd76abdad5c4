"""The stages that say how good the models are: the studies and the report."""

from collections.abc import Iterator
from functools import partial

from kgrec.assets.promotion.standing import FORWARD_TEST
from kgrec.assets.reporting.finished_studies import STUDY_PREFIX, finished_studies
from kgrec.assets.reporting.page import PAGE, templates
from kgrec.assets.reporting.report import shown_outputs, write_report
from kgrec.assets.stages.loading import DATASET_INPUTS
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.studies.definitions import STUDIES
from kgrec.assets.studies.running import distinct_fits, run_study
from kgrec.models.errors import KgrecError, unknown_name


def analysis_stages(workspace: Workspace) -> Iterator[Stage]:
    settings = workspace.settings
    for name in dict.fromkeys(settings.studies):
        yield _study_stage(workspace, name)
    graph_fits = list(distinct_fits(workspace, STUDIES["graph"].trials(workspace)))
    yield Stage(
        "report",
        "One page with the leaderboard, the tests, the slices, the data's story and the finished studies.",
        partial(write_report, workspace, graph_fits),
        code=(write_report.__module__,),
        needs=("ratings", *DATASET_INPUTS, *settings.models, FORWARD_TEST, "champion"),
        settings=[settings.model_dump(include={"models", "objective", "published"}), graph_fits, templates()],
        sources=partial(_shown_in_report, workspace.store),
        still_holds=partial(_is_in_mlflow, workspace),
        metadata=lambda output: {"file": output.folder / PAGE},
    )


def _is_in_mlflow(workspace: Workspace, output: Output) -> bool:
    return workspace.registry.has_run(output.summary.counts["mlflow run"])


def _shown_in_report(store: Store) -> dict[str, str]:
    """The funnel can change while the splits do not, and a study is shown without being needed."""
    outputs = shown_outputs(store) | finished_studies(store)
    return {name: output.fingerprint for name, output in outputs.items()}


def _study_stage(workspace: Workspace, name: str) -> Stage:
    if name not in STUDIES:
        raise KgrecError(unknown_name("study", name, STUDIES))
    study, settings = STUDIES[name], workspace.settings
    fits = distinct_fits(workspace, study.trials(workspace))
    return Stage(
        STUDY_PREFIX + name,
        f"{study.description}.",
        partial(run_study, workspace, name, study),
        code=(run_study.__module__, "kgrec.assets.studies.definitions"),
        needs=DATASET_INPUTS,
        settings=[list(fits), study.seeds(settings), settings.published, settings.keep_unlinked, settings.test_users],
        still_holds=partial(_is_in_mlflow, workspace),
        kinds=("pytorch", "mlflow"),
    )
