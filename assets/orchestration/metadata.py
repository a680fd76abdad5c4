"""What the Dagster UI shows beside an asset."""

import math
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import dagster as dg
import pyarrow as pa

from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output
from kgrec.assets.tables import SCHEMAS, table_batches
from kgrec.assets.tracking.pages import mlflow_address, report_page, run_page

PREVIEW_ROWS = 10
PERSONAL_COLUMNS = ("user", "session")


def asset_metadata(workspace: Workspace, stage: Stage, output: Output, computed: bool) -> dict[str, Any]:
    summary, made = output.summary, datetime.fromtimestamp(output.folder.stat().st_mtime, UTC)
    standing = "Kept from earlier data until a comparison is due" if output.kept_for else "Up to date"
    metadata: dict[str, Any] = {
        "status": "Computed by this run." if computed else f"{standing}. Last computed {made:%Y-%m-%d %H:%M} UTC.",
        **_links(workspace, stage, output),
        **stage.metadata(output),
        "recomputed": computed,
        **({"seconds": round(output.seconds, 2)} if computed else {}),
        "rows in": summary.rows_in,
        "dagster/row_count": summary.rows_out,
        **{f"dropped: {reason}": count for reason, count in summary.dropped.items()},
        **{key: value for key, value in summary.counts.items() if key != "mlflow run"},
        "folder": output.folder,
    }
    if stage.preview:
        schema = SCHEMAS[stage.preview]
        metadata["dagster/column_schema"] = _schema(schema)
        first_rows = islice(table_batches(output.folder, stage.preview, size=PREVIEW_ROWS), 1)
        preview = pa.Table.from_batches((rows.cast(schema) for rows in first_rows), schema)
        # `kgrec forget` does not reach Dagster's database, so nothing there may name a person.
        metadata["preview"] = preview.select([name for name in schema.names if name not in PERSONAL_COLUMNS])
    return {key: _table(value) if isinstance(value, pa.Table) else _finite(value) for key, value in metadata.items()}


def _links(workspace: Workspace, stage: Stage, output: Output) -> dict[str, dg.UrlMetadataValue]:
    if (run_id := output.summary.counts.get("mlflow run")) is None:
        return {}
    registry = workspace.registry
    pages = {"report": report_page(registry, run_id)} if stage.name == "report" else {}
    pages["mlflow run"] = run_page(registry, run_id)
    return {name: dg.MetadataValue.url(f"{mlflow_address(registry)}/{page}") for name, page in pages.items()}


def _schema(schema: pa.Schema) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(field.name, str(field.type)) for field in schema])


def _table(table: pa.Table) -> dg.MetadataValue[Any]:
    """Records and not Markdown, so that a title stays text."""
    records = [dg.TableRecord({key: _finite(value) for key, value in row.items()}) for row in table.to_pylist()]
    return dg.MetadataValue.table(records, _schema(table.schema))


def _finite(value: Any) -> Any:
    """The UI reads JSON, which has no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
