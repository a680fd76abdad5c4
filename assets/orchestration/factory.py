"""One Dagster asset per stage, keyed <dataset>/<stage>."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from kgrec.assets.orchestration.metadata import asset_metadata
from kgrec.assets.orchestration.resource import RunPlans, plain_failures
from kgrec.assets.orchestration.source_files import files_keys
from kgrec.assets.orchestration.unchanged import CODE_VERSION_TAG, is_on_record, observed
from kgrec.assets.plan.graph import Plan, stages_until
from kgrec.assets.stages.stage import Stage, materialise, require_sound
from kgrec.assets.storage.store import Output, Store
from kgrec.models.errors import KgrecError
from kgrec.models.system.progress import log, progress_bar, remark
from kgrec.models.system.text import printable

NO_WARNINGS = "no_warnings"


def dataset_assets(dataset: str, plan: Plan) -> list[dg.AssetsDefinition]:
    return [_asset(dataset, stage, plan) for stage in plan.values()]


def _asset(dataset: str, declared: Stage, declared_plan: Plan) -> dg.AssetsDefinition:
    key = dg.AssetKey([dataset, declared.name])
    checks = [dg.AssetCheckSpec(name, asset=key, blocking=True) for name in declared.guards]
    declared_upstream = stages_until(declared_plan, [declared.name])

    @dg.asset(
        key=key,
        deps=[
            *(dg.AssetKey([dataset, name]) for name in (*declared.needs, *declared.after)),
            *files_keys(dataset, declared.name),
        ],
        description=declared.description,
        group_name=dataset.replace("-", "_"),
        kinds=set(declared.kinds),
        code_version=declared.recipe,  # With the settings in it, so that changing one shows as "Unsynced".
        check_specs=[dg.AssetCheckSpec(NO_WARNINGS, asset=key), *checks],
    )
    def stage_asset(
        context: dg.AssetExecutionContext, project: dg.ResourceParam[RunPlans]
    ) -> Iterator[dg.MaterializeResult | dg.AssetObservation]:
        with plain_failures(), _logging_to(context):
            workspace, plan = project.of(dataset)
            if declared.name not in plan:
                unused = dg.AssetCheckResult(check_name=NO_WARNINGS, passed=True)
                yield from observed(context, {"status": "Not computed: these settings do not use it."}, [unused])
                return
            for name in stages_until(plan, [declared.name])[:-1]:
                # Today's settings may need a stage, such as another embedding, that the loaded graph does not.
                if name not in declared_upstream:
                    _materialise_aloud(dataset, plan[name], workspace.store)
                require_sound(plan[name], workspace.store)
            stage = plan[declared.name]
            output, computed = _materialise_aloud(dataset, stage, workspace.store)
            problems = {name: guard(output) for name, guard in stage.guards.items()}
            metadata, results = asset_metadata(workspace, stage, output, computed), [*_check_results(output, problems)]
            if not computed and is_on_record(context, output):
                yield from observed(context, metadata, results)
            else:
                yield dg.MaterializeResult(
                    data_version=dg.DataVersion(output.digest),
                    metadata=metadata,
                    check_results=results,
                    tags={CODE_VERSION_TAG: stage.recipe},  # A run's overrides make it differ from the declared one.
                )
            if any(problems.values()):
                # Dagster's own error would name only the check, and leave the cause on another page.
                raise KgrecError("\n".join(filter(None, problems.values())))

    return stage_asset


def _materialise_aloud(dataset: str, stage: Stage, store: Store) -> tuple[Output, bool]:
    label = f"{dataset}/{stage.name}"
    with progress_bar(label):
        output, computed = materialise(stage, store)
    outcome = f"{output.seconds:6.1f} s" if computed else "kept" if output.kept_for else "up to date"
    remark(f"{label:<{len(dataset) + 26}} {outcome}", None if computed else "dim")
    for note in output.summary.notes:
        remark(f"  {note}", "dim")
    for warning in output.summary.warnings:
        remark(f"  {warning}", "yellow")
    return output, computed


def _check_results(output: Output, problems: dict[str, str | None]) -> Iterator[dg.AssetCheckResult]:
    warnings = output.summary.warnings
    yield dg.AssetCheckResult(
        check_name=NO_WARNINGS,
        passed=not warnings,
        severity=dg.AssetCheckSeverity.WARN,
        description="\n\n".join(map(as_code, warnings)) or None,
    )
    for name, problem in problems.items():
        yield dg.AssetCheckResult(check_name=name, passed=problem is None, description=problem and as_code(problem))


def as_code(text: str) -> str:
    """Dagster reads a description as Markdown. Inside a code span, nothing is markup."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(printable(text).split())} {fence}"


class _StepLog(logging.Handler):
    def __init__(self, context: dg.AssetExecutionContext) -> None:
        super().__init__()
        self.step_log = context.log

    def emit(self, record: logging.LogRecord) -> None:
        self.step_log.log(record.levelno, record.getMessage())


@contextmanager
def _logging_to(context: dg.AssetExecutionContext) -> Iterator[None]:
    """Remarks and progress show in the run's log, and not a second time on the terminal."""
    handler = _StepLog(context)
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.propagate = True
        log.setLevel(logging.NOTSET)
