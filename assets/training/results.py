"""Writing one model's held-out results as tables, with the users' and items' own ids."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from kgrec.assets.tables import SCHEMAS, table_writer, write_table
from kgrec.models.arrays import Array
from kgrec.models.data import Pairs
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.protocol import Evaluation
from kgrec.models.numerics.topk import NO_ITEM

ROWS_PER_WRITE = 1 << 20


def write_test_results(out: Path, model: str, dataset: Dataset, test: Evaluation) -> None:
    pairs, ranking = test.pairs, test.ranking
    _write_rows(
        out, "predictions", dataset, pairs.users, pairs.items, model, label=pairs.labels, score=test.probabilities
    )
    lists, places = np.nonzero(ranking.items != NO_ITEM)
    _write_rows(out, "rankings", dataset, ranking.users[lists], ranking.items[lists, places], model, rank=places + 1)


def write_gate(out: Path, dataset: Dataset, gate: Pairs) -> None:
    _write_rows(out, "gate", dataset, gate.users, gate.items, label=gate.labels)


def write_epochs(out: Path, model: str, epochs: Sequence[tuple[int, dict[str, float]]]) -> None:
    rows = [(model, epoch, metric, value) for epoch, figures in epochs for metric, value in figures.items()]
    write_table(out, "epochs", pd.DataFrame(rows, columns=SCHEMAS["epochs"].names) if rows else None)


def protocol_counts(dataset: Dataset) -> dict[str, int]:
    """What a reader of the metrics should know about the test rows."""
    test, editions = dataset.pairs(Part.TEST), dataset.catalogue.graph.editions
    train = dataset.pairs(Part.TRAIN)
    train = train.where(train.labels == 1)

    def works(pairs: Pairs) -> Array:
        return pairs.users.astype(np.int64) * len(editions) + editions[pairs.items]

    has_sibling = np.bincount(editions)[editions] > 1
    siblings = np.isin(works(test.where(has_sibling[test.items])), works(train.where(has_sibling[train.items])))
    return {
        "test rows": len(test),
        "users with no training positive, left out": len(dataset.users) - dataset.n_warm_users,
        "test rows of those users": int(((dataset.parts == Part.TEST) & (dataset.rows.labels >= 0)).sum()) - len(test),
        "test rows with another edition in training": int(siblings.sum()),
    }


def protocol_warnings(counts: dict[str, int]) -> list[str]:
    kept, left_out = counts["test rows"], counts["test rows of those users"]
    if left_out <= kept:
        return []
    return [f"Its metrics cover {kept:,} of {kept + left_out:,} test rows. The rest are of users new since training."]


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
