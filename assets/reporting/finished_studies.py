"""The studies that the report shows: those that finished on today's data."""

from kgrec.assets.reporting.charts import Chart
from kgrec.assets.reporting.page import Block, Hint
from kgrec.assets.reporting.table import Table
from kgrec.assets.storage.store import Output, Store

STUDY_PREFIX = "study-"
TABLE, CHART = "table.json", "chart.json"


def finished_studies(store: Store) -> dict[str, Output]:
    assets = [name for name in store.assets() if name.startswith(STUDY_PREFIX) and store.is_consistent(name)]
    outputs = {name.removeprefix(STUDY_PREFIX): store.require(name) for name in assets}
    return {name: output for name, output in outputs.items() if (output.folder / CHART).exists()}


def stored_table(study: Output) -> Table:
    return Table.from_json((study.folder / TABLE).read_text(encoding="utf-8"))


def study_blocks(study: Output) -> list[Block]:
    return [stored_table(study), Chart.from_json((study.folder / CHART).read_text(encoding="utf-8"))]


def study_command(dataset: str, name: str) -> str:
    return f"kgrec study {dataset} {name} && kgrec run {dataset}"


def study_or_hint(studies: dict[str, Output], dataset: str, name: str, gives: str) -> list[Block]:
    if name in studies:
        return study_blocks(studies[name])
    return [Hint(f"For {gives}, run:", study_command(dataset, name))]
