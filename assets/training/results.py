"""Writing one model's held-out results as tables, with the users' and items' own ids."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from kgrec.assets.tables import SCHEMAS, table_writer, write_table
from kgrec.models.arrays import Array
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.protocol import Evaluation
from kgrec.models.numerics.topk import NO_ITEM

ROWS_PER_WRITE = 1 << 20
UNSAMPLED = "test users left out of the sample"


def write_test_results(out: Path, model: str, dataset: Dataset, test: Evaluation) -> None:
    pairs, ranking = test.pairs, test.ranking
    _write_rows(
        out, "predictions", dataset, pairs.users, pairs.items, model, label=pairs.labels, score=test.probabilities
    )
    is_listed = ranking.items != NO_ITEM
    ranks = np.broadcast_to(np.arange(1, is_listed.shape[1] + 1, dtype=np.int32), is_listed.shape)[is_listed]
    users = np.repeat(ranking.users, is_listed.sum(1))
    _write_rows(out, "rankings", dataset, users, ranking.items[is_listed], model, rank=ranks)


def write_epochs(out: Path, model: str, epochs: Sequence[tuple[int, dict[str, float]]]) -> None:
    rows = [(model, epoch, metric, value) for epoch, figures in epochs for metric, value in figures.items()]
    write_table(out, "epochs", pd.DataFrame(rows, columns=SCHEMAS["epochs"].names) if rows else None)


def protocol_counts(dataset: Dataset) -> dict[str, int]:
    """What a reader of the metrics should know about the test rows."""
    test = dataset.holdout(Part.TEST)
    left_out = (dataset.parts == Part.TEST) & (dataset.rows.labels >= 0) & (dataset.rows.users >= dataset.n_warm_users)
    cold = 0 if dataset.traits.sequential else len(dataset.users) - dataset.n_warm_users
    return {
        "test rows": len(test.pairs),
        "test users": len(test),
        UNSAMPLED: len(dataset.users_of(Part.TEST)) - len(test),
        "test users with no history": int((test.users.events.sizes == 0).sum()),
        "users with no training positive, left out": cold,
        "test rows of those users": int(left_out.sum()) if cold else 0,
        "test positives that no list could hold": test.n_unreachable,
    }


def protocol_warnings(counts: dict[str, int]) -> list[str]:
    kept, left_out = counts["test rows"], counts["test rows of those users"]
    if left_out <= kept or counts[UNSAMPLED]:
        return []
    return [f"Its metrics cover {kept:,} of {kept + left_out:,} test rows. The rest are of users new since training."]


def sample_notes(counts: Mapping[str, int]) -> list[str]:
    if not (unsampled := counts.get(UNSAMPLED)):
        return []
    asked = counts["test users"]
    return [f'Test figures are of a sample: {asked:,} of {asked + unsampled:,} users. test_users = "all" asks all.']


def _write_rows(
    out: Path, table: str, dataset: Dataset, users: Array, items: Array, model: str = "", **columns: Array
) -> None:
    schema = SCHEMAS[table]
    user_ids, item_ids = pa.array(dataset.users.ids), pa.array(dataset.catalogue.items.ids)
    with table_writer(out, table) as writer:
        for start in range(0, len(users), ROWS_PER_WRITE):
            span = slice(start, start + ROWS_PER_WRITE)
            named = {"user": user_ids.take(users[span]), "item": item_ids.take(items[span])}
            rows = {"model": pa.repeat(model, len(named["user"])), **named}
            rows |= {name: column[span] for name, column in columns.items()}
            writer.write_table(pa.table(rows).select(schema.names).cast(schema))
