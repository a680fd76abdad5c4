"""Whether lists may hold what their users already had."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from kgrec.assets.splitting.parts import TRAIN
from kgrec.assets.splitting.settings import Repeats
from kgrec.models.data.interactions import DAY

LEAST_SHARE = 0.15
"""People come back for things when this share of what returning users like is a repeat."""
LEAST_LIKES = 20
"""Fewer likes after a first day count as this many, so that one user's repeat decides nothing."""


def decide_repeats(rows: DataFrame, setting: Repeats, is_timed_log: bool) -> tuple[bool, list[str]]:
    """Also a sentence for the run, where the data decided. Training rows alone count. A rating is never a repeat."""
    if setting != "auto" or not is_timed_log:
        return setting is True, []
    likes = rows.where((sql.col("label") == 1) & (sql.col("part") == TRAIN))
    days = likes.where(sql.col("user").isNotNull()).select(
        "user", "item", sql.floor(sql.col("time") / DAY).alias("day")
    )
    pairs = (
        days.dropna()
        .groupBy("user", "item")
        .agg(sql.count_distinct("day").alias("days"), sql.min("day").alias("first"))
    )
    users = pairs.groupBy("user", "first").agg(sql.sum("days").alias("likes"), sql.count("*").alias("firsts"))
    users = users.groupBy("user").agg(
        sql.sum("likes").alias("likes"),
        sql.sum("firsts").alias("firsts"),
        sql.min_by("firsts", "first").alias("opening"),
    )
    totals = users.agg(*map(sql.sum, ("likes", "firsts", "opening"))).collect()[0]
    n_likes, n_firsts, n_opening = (total or 0 for total in totals)
    share = (n_likes - n_firsts) / max(n_likes - n_opening, LEAST_LIKES)
    finding = f"{share:.0%} of what users like after their first day is something that they had on an earlier day"
    if share >= LEAST_SHARE:
        return True, [f"Lists may hold repeats: {finding}. Set repeats = false to leave them out."]
    return False, [f"Lists hold no repeats: {finding}. Set repeats = true to allow them."]
