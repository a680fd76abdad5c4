"""The rules that give each row its part. None depends on the order or partitioning of the rows."""

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from kgrec.assets.splitting.settings import SplitSettings

PARTS = TRAIN, VALID, TEST = "train", "valid", "test"
GATE_SHARE = 0.25
TIME_SAMPLE = 500_000
"""The cut-off dates are exact up to this many positives, and come from a hashed sample beyond."""


def hashed_part(settings: SplitSettings) -> Column:
    return _part_by(_uniform("part", settings.seed), *_shares_before(settings))


def in_gate(seed: int, whole_users: bool) -> Column:
    """With `whole_users`, a user's validation rows are all in the gate or all outside it."""
    keys = ("user",) if whole_users else ("user", "item")
    return (sql.col("part") == VALID) & sql.col("user").isNotNull() & (_uniform("gate", seed, keys) < GATE_SHARE)


def carved_part(settings: SplitSettings) -> Column:
    """For a ready-made split with no validation rows: a hashed share of its training rows becomes them."""
    train, valid, _ = settings.ratios
    carved = (sql.col("part") == TRAIN) & (_uniform("part", settings.seed) < valid / (train + valid))
    return sql.when(carved, VALID).otherwise(sql.col("part"))


def part_ends(rows: DataFrame, positives: int, settings: SplitSettings) -> tuple[int, int, int]:
    """The last moment of a positive in each part. Rows of one moment stay together."""
    time = sql.col("time")
    sample = rows.where((sql.col("label") == 1) & time.isNotNull() & (_uniform("time", 0) < TIME_SAMPLE / positives))
    times = sample.select("time").toArrow()["time"].to_numpy()
    train, valid, test = map(int, np.quantile(times, [*_shares_before(settings), 1], method="inverted_cdf"))
    return train, valid, test


def dated_part(train_end: int, valid_end: int) -> Column:
    """A row with no time is for training."""
    return _part_by(sql.coalesce("time", sql.lit(train_end)), train_end, valid_end)


def last_out_part() -> Column:
    """A user's last positive is for testing and the one before for validation, while one is left to train on.

    Any other row joins the latest positive before it. The file's order breaks ties in time.
    """
    user = Window.partitionBy("user")
    newest_first = user.orderBy(sql.desc("time"), sql.desc("line"))
    liked = sql.col("label") == 1
    total = sql.count_if(liked).over(user)
    later = sql.count_if(liked).over(newest_first.rowsBetween(Window.unboundedPreceding, -1))
    return sql.when((later == 0) & (total > 1), TEST).when((later == 1) & (total > 2), VALID).otherwise(TRAIN)


def _uniform(purpose: str, seed: int, keys: tuple[str, ...] = ("user", "item")) -> Column:
    """A number in [0, 1) that depends on nothing but its arguments and the row's `keys`."""
    hashed = sql.xxhash64(sql.lit(f"{purpose} {seed}"), *keys)
    return sql.shiftrightunsigned(hashed, 11) / float(2**53)


def _shares_before(settings: SplitSettings) -> tuple[float, float]:
    train, valid, test = settings.ratios
    return train / (train + valid + test), (train + valid) / (train + valid + test)


def _part_by(value: Column, train_end: float, valid_end: float) -> Column:
    return sql.when(value <= train_end, TRAIN).when(value <= valid_end, VALID).otherwise(TEST)
