"""One labelled row for each pair of user and item."""

from pathlib import Path

import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as sql

from kgrec.assets.spark import read_frame, write_frame
from kgrec.assets.summary import Summary
from kgrec.assets.tables import open_table, read_table, write_table
from kgrec.models.data.dataset import LOW_RATING
from kgrec.models.errors import KgrecError


def binarise(
    spark: SparkSession,
    ratings: Path,
    catalogue: Path,
    links: Path | None,
    threshold: float | None,
    out: Path,
) -> Summary:
    """Write `interactions` and `catalogue`. With `links`, items that have no entity are left out of both."""
    source = open_table(ratings, "ratings")
    if threshold is not None and not source.count_rows(pc.field("rating").is_valid()):
        raise KgrecError(
            f"ratings.threshold is {threshold:g}, but the ratings have no rating column. "
            "Remove the threshold, or name the column under ratings.columns."
        )
    items_in, items_out = _write_catalogue(catalogue, links, out)

    rows = read_frame(spark, ratings, "ratings")
    if links is not None:
        rows = rows.join(read_frame(spark, out, "catalogue").select("item"), "item", "left_semi")
    observation = Observation()
    pairs = _latest_of_each_pair(rows).withColumn("label", _label(threshold))
    write_frame(pairs.observe(observation, *_figures()), out, "interactions")
    seen = observation.get
    _refuse_unusable(seen, threshold)

    users = read_frame(spark, out, "interactions").select("user").distinct().count()
    rows_in = source.count_rows()
    dropped = {"item with no entity": rows_in - seen["rows"], "repeated rating": seen["rows"] - seen["pairs"]}
    warnings = []
    if threshold is not None and source.count_rows(pc.field("label").is_valid()):
        warnings.append("The ratings have a label column, which wins over ratings.threshold.")
    elif threshold is not None and seen["unrated"]:
        warnings.append(f"{seen['unrated']:,} rows have no rating, and count as under the threshold.")
    return Summary(
        rows_in,
        seen["pairs"],
        dropped={reason: count for reason, count in dropped.items() if count},
        counts={
            "users": users,
            "items": items_out,
            "items with no entity left out": items_in - items_out,
            "positives": seen["positives"],
            "labelled negatives": seen["negatives"],
            "under the threshold": seen["pairs"] - seen["positives"] - seen["negatives"],
        },
        warnings=warnings,
    )


def _write_catalogue(catalogue: Path, links: Path | None, out: Path) -> tuple[int, int]:
    items = kept = read_table(catalogue, "catalogue")
    if links is not None:
        linked = open_table(links, "links").to_table(["item"], pc.field("entity") != "")
        kept = items.filter(pc.is_in(items["item"], linked["item"]))
    write_table(out, "catalogue", kept)
    return len(items), len(kept)


def _latest_of_each_pair(rows: DataFrame) -> DataFrame:
    # Few pairs repeat, so combining them before the shuffle would only add a sort.
    return (
        rows.repartition("user", "item")
        .groupBy("user", "item")
        .agg(
            sql.max(sql.struct("time", "line", "rating", "label")).alias("latest"),
            sql.min("part").alias("part"),
            sql.max("part").alias("other_part"),
            sql.count("*").alias("rows"),
        )
        .select("user", "item", "part", "other_part", "rows", "latest.*")
    )


def _label(threshold: float | None) -> Column:
    liked = sql.lit(True) if threshold is None else sql.col("rating") >= threshold
    return sql.coalesce("label", sql.when(liked, 1).otherwise(LOW_RATING))


def _figures() -> list[Column]:
    in_two_parts = sql.col("part") != sql.col("other_part")
    return [
        sql.sum("rows").alias("rows"),
        sql.count("*").alias("pairs"),
        sql.count_if(sql.col("label") == 1).alias("positives"),
        sql.count_if(sql.col("label") == 0).alias("negatives"),
        sql.count_if(sql.col("rating").isNull()).alias("unrated"),
        sql.max("rating").alias("highest"),
        sql.count_if(in_two_parts).alias("clashes"),
        sql.min(sql.when(in_two_parts, sql.array("user", "item", "part", "other_part"))).alias("clash"),
    ]


def _refuse_unusable(seen: dict, threshold: float | None) -> None:
    if not seen["pairs"]:
        raise KgrecError(
            "no rating is left: none is of an item with an entity. "
            "Check that the link table and the ratings use the same item ids."
        )
    if seen["clashes"]:
        user, item, part, other_part = seen["clash"]
        raise KgrecError(
            f"user '{user}' and item '{item}' are in both the {part} and the {other_part} file "
            f"(pairs in two parts: {seen['clashes']:,}). Keep each pair in one file."
        )
    if seen["positives"]:
        return
    if threshold is None or seen["negatives"] or seen["highest"] is None:
        raise KgrecError("no row of the ratings is a positive. Check the label column: 1 marks a positive.")
    raise KgrecError(
        f"no rating reaches the threshold of {threshold:g}: the highest is {seen['highest']:g}. "
        "Lower ratings.threshold."
    )
