"""One Dagster asset per stage, keyed <dataset>/<stage>."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from kgrec.assets.orchestration.metadata import asset_metadata
from kgrec.assets.orchestration.resource import RunPlans
from kgrec.assets.plan.graph import Plan, stages_until
from kgrec.assets.stages.stage import Stage, materialise, require_sound
from kgrec.assets.storage.store import Output, Store
from kgrec.models.errors import user_message
from kgrec.models.system.progress import console, progress_bar

NO_WARNINGS = "no_warnings"


def dataset_assets(dataset: str, plan: Plan) -> list[dg.AssetsDefinition]:
    return [_asset(dataset, stage, plan) for stage in plan.values()]


def _asset(dataset: str, declared: Stage, declared_plan: Plan) -> dg.AssetsDefinition:
    key = dg.AssetKey([dataset, declared.name])
    checks = [dg.AssetCheckSpec(name, asset=key, blocking=True) for name in declared.guards]
    declared_upstream = stages_until(declared_plan, [declared.name])

    @dg.asset(
        key=key,
        deps=[dg.AssetKey([dataset, name]) for name in declared.needs],
        description=declared.description,
        group_name=dataset.replace("-", "_"),
        kinds=set(declared.kinds),
        code_version=declared.code_version,
        check_specs=[dg.AssetCheckSpec(NO_WARNINGS, asset=key), *checks],
    )
    def stage_asset(project: dg.ResourceParam[RunPlans]) -> dg.MaterializeResult:
        with _plain_failures():
            workspace, plan = project.of(dataset)
            if declared.name not in plan:
                unused = dg.AssetCheckResult(check_name=NO_WARNINGS, passed=True)
                return dg.MaterializeResult(metadata={"skipped": "unused under these settings"}, check_results=[unused])
            for name in stages_until(plan, [declared.name])[:-1]:
                # Today's settings may need a stage, such as another embedding, that the loaded graph does not.
                if name not in declared_upstream:
                    _materialise_aloud(dataset, plan[name], workspace.store)
                require_sound(plan[name], workspace.store)
            stage = plan[declared.name]
            output, computed = _materialise_aloud(dataset, stage, workspace.store)
            return dg.MaterializeResult(
                data_version=dg.DataVersion(output.digest),
                metadata=asset_metadata(stage, output, computed),
                check_results=list(_check_results(stage, output)),
            )

    return stage_asset


def _materialise_aloud(dataset: str, stage: Stage, store: Store) -> tuple[Output, bool]:
    label = f"{dataset}/{stage.name}"
    with progress_bar(label):
        output, computed = materialise(stage, store)
    outcome = f"{output.seconds:6.1f} s" if computed else "up to date"
    console.print(f"{label:<{len(dataset) + 26}} {outcome}", style=None if computed else "dim", markup=False)
    for note in output.summary.notes:
        console.print(f"  {note}", style="dim", markup=False, soft_wrap=True)
    for warning in output.summary.warnings:
        console.print(f"  {warning}", style="yellow", markup=False, soft_wrap=True)
    return output, computed


def _check_results(stage: Stage, output: Output) -> Iterator[dg.AssetCheckResult]:
    warnings = output.summary.warnings
    yield dg.AssetCheckResult(
        check_name=NO_WARNINGS,
        passed=not warnings,
        severity=dg.AssetCheckSeverity.WARN,
        description=" ".join(warnings) or None,
    )
    for name, guard in stage.guards.items():
        problem = guard(output)
        yield dg.AssetCheckResult(check_name=name, passed=problem is None, description=problem)


@contextmanager
def _plain_failures() -> Iterator[None]:
    """What the user can correct becomes a failure with one message. Anything else is a fault, with its traceback."""
    try:
        yield
    except Exception as error:
        if (message := user_message(error)) is None:
            raise
        raise dg.Failure(message, allow_retries=False) from None
