"""Stored negatives: for each positive, an item that its user never rated."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from kgrec.assets.splitting.item_order import ItemOrder

ROWS_PER_BATCH = 1 << 16


def sample_negatives(rows: DataFrame, items: pa.Array, parts: Sequence[str], seed: int) -> DataFrame:
    """User, item and part: a row for each pair that is liked in one of `parts`, served in turn while items last."""
    place = sql.array_position(sql.array(*map(sql.lit, parts)), sql.col("part"))
    wanted = sql.when(sql.col("label") == 1, place).otherwise(0).cast("byte").alias("wanted")
    shared = rows.sparkSession.sparkContext.broadcast((items, ItemOrder(items.to_pylist(), seed)))

    def sample(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if filled := [batch for batch in batches if len(batch)]:
            yield from _negatives_of(pa.Table.from_batches(filled), *shared.value, parts).to_batches(ROWS_PER_BATCH)

    by_user = rows.select("user", "item", wanted).repartition("user")
    return by_user.mapInArrow(sample, "user string, item string, part string")


def _negatives_of(rows: pa.Table, items: pa.Array, order: ItemOrder, parts: Sequence[str]) -> pa.Table:
    """`rows` are all those of some users. `wanted` is a like's place in `parts`, from 1, and otherwise 0."""
    users, kinds = rows["user"].combine_chunks().dictionary_encode(), len(parts) + 1
    pairs = users.indices.to_numpy().astype(np.int64) * len(items) + pc.index_in(rows["item"], items).to_numpy()
    keys = np.sort(pairs * kinds + rows["wanted"].to_numpy())
    pairs, wanted = np.divmod(keys[np.diff(keys, prepend=-1) > 0], kinds)
    owners, rated = np.divmod(pairs, len(items))
    n_users = len(users.dictionary)
    counts = np.bincount(owners * kinds + wanted, minlength=n_users * kinds).reshape(n_users, kinds)
    ends = np.cumsum(counts[:, 1:], axis=1)  # [users, parts]
    rated_by_user = np.split(rated, np.cumsum(counts.sum(1))[:-1])
    chosen = [
        order.first_unrated(*request)
        for request in zip(users.dictionary.to_pylist(), rated_by_user, ends[:, -1].tolist(), strict=True)
    ]
    sizes = np.array([len(numbers) for numbers in chosen])
    per_part = np.diff(np.minimum(ends, sizes[:, None]), axis=1, prepend=0)
    return pa.table(
        {
            "user": users.dictionary.take(np.repeat(np.arange(n_users), sizes)),
            "item": items.take(np.concatenate(chosen)),
            "part": pa.array(parts).take(np.repeat(np.tile(range(len(parts)), n_users), per_part.ravel())),
        }
    )
