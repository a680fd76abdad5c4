"""A time split must not let a later rating erase an earlier part's: each part keeps a pair's latest rating in it."""

from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from kgrec.assets.spark import read_frame
from kgrec.assets.tables import table_path


def earlier_ratings(spark: SparkSession, interactions: Path) -> DataFrame | None:
    has_any = table_path(interactions, "earlier_ratings").exists()
    return read_frame(spark, interactions, "earlier_ratings") if has_any else None


def standing_at_their_parts_end(earlier: DataFrame, part: Column) -> DataFrame:
    """Those that only a later part replaces. `part` gives a row's part from its `time`."""
    when_replaced = earlier.withColumn("part", part).withColumnsRenamed({"time": "given"})
    standing = when_replaced.withColumnRenamed("replaced", "time").where(sql.col("part") != part)
    return standing.drop("time").withColumnRenamed("given", "time")
