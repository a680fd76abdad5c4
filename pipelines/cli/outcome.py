"""What `kgrec run` prints when it ends."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.project import Project
from kgrec.assets.promotion.due import UNTIL, figures_note
from kgrec.assets.storage.store import Store
from kgrec.assets.tables import read_table
from kgrec.assets.tracking.registry import CHAMPION, Registry
from kgrec.assets.training.leaderboard import leaderboard
from kgrec.assets.views import funnel
from kgrec.pipelines.cli.options import Format
from kgrec.pipelines.cli.printing import print_rows, remark


def print_outcome(project: Project, dataset: str, materialised: Collection[str]) -> None:
    settings, store = project.dataset(dataset), Store(project.tables(dataset))
    models = [name for name in settings.models if name in materialised]
    if not models:
        if len(rows := funnel(store, materialised)):
            print_rows(rows, Format.TABLE, title=f"{dataset}: rows")
        return
    metrics = pa.concat_tables(read_table(store.require(name).folder, "metrics") for name in models)
    table = leaderboard(metrics, "test", settings.objective)
    short_names = [name.replace("_at_", "@").replace("f_measure", "f") for name in table.column_names]
    print_rows(table.rename_columns(short_names), Format.TABLE, title=f"{dataset}: test metrics")
    if "auc" in table.column_names and (pc.max(table["auc"]).as_py() or 1) < 0.5:
        remark("Judge by the lists. AUC falls under a half where most test items are newer than the models.")
    if CHAMPION in materialised and UNTIL in (compared := store.require(CHAMPION).summary.counts):
        remark(figures_note(compared))
    if CHAMPION in materialised and (champion := Registry(project, dataset).aliased(CHAMPION)):
        model, rows = champion.tags["kgrec.model"], champion.tags["kgrec.fitted_on"]
        remark(f"\nChampion: {model}, fitted on {rows}. It is version {champion.version}, models:/{dataset}@champion.")
    if "report" in materialised:
        remark(f"Report: {store.require('report').folder / 'report.html'}")
