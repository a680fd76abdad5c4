"""Telling Dagster that a step had nothing to do, so that its asset keeps the date on which it was computed."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from kgrec.assets.orchestration.source_files import DATA_VERSION_TAG
from kgrec.assets.storage.store import Output

CODE_VERSION_TAG = "dagster/code_version"
NO_MATERIALISATION = {"__source_asset_observation__": True}
"""A step with no result would skip its children. With this key, Dagster's own, a result records nothing."""


def is_on_record(context: dg.AssetExecutionContext, output: Output) -> bool:
    """Whether Dagster's last materialisation is this output, from today's inputs. If not, it would stay "Unsynced"."""
    key = context.asset_key
    # An output that is kept from earlier data is rightly shown as out of step with today's.
    parents = () if output.kept_for else context.assets_def.asset_deps[key]
    events = context.instance.get_latest_materialization_events([key, *parents])
    tags = {each: event.asset_materialization.tags or {} for each, event in events.items() if event}
    expected = {DATA_VERSION_TAG: output.digest, CODE_VERSION_TAG: output.recipe}
    for parent in parents:
        version = tags.get(parent, {}).get(DATA_VERSION_TAG, "INITIAL")
        expected[f"dagster/input_data_version/{parent.to_user_string()}"] = version
    return expected.items() <= tags.get(key, {}).items()


def observed(
    context: dg.AssetExecutionContext, metadata: dict[str, Any], checks: Sequence[dg.AssetCheckResult]
) -> Iterator[dg.AssetObservation | dg.MaterializeResult]:
    _withdraw_from_run(context)
    yield dg.AssetObservation(context.asset_key, metadata["status"], metadata)
    yield dg.MaterializeResult(metadata=NO_MATERIALISATION, check_results=checks)


def _withdraw_from_run(context: dg.AssetExecutionContext) -> None:
    """The UI shows an asset as running, or as failed, with the last run that planned it. A plan of no run ends that."""
    planned = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED
    for entry in context.instance.all_logs(context.run.run_id, of_type=planned):
        if (event := entry.get_dagster_event()).asset_key == context.asset_key:
            context.instance.report_dagster_event(event, run_id="")
