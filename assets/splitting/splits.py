"""Training, validation and test rows, with their stored negatives."""

from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from kgrec.assets.spark import read_frame, write_frame
from kgrec.assets.splitting.negatives import sample_negatives
from kgrec.assets.splitting.parts import (
    PARTS,
    TRAIN,
    VALID,
    carved_part,
    dated_part,
    hashed_part,
    in_gate,
    last_out_part,
)
from kgrec.assets.splitting.settings import SplitSettings
from kgrec.assets.summary import Summary
from kgrec.assets.tables import open_table, read_table, write_table
from kgrec.models.data.dataset import LOW_RATING
from kgrec.models.errors import KgrecError

LABEL, PART = pc.field("label"), pc.field("part")


def split(spark: SparkSession, interactions: Path, settings: SplitSettings, out: Path) -> Summary:
    """Write `splits` and `low_ratings`."""
    source = open_table(interactions, "interactions")
    method = "ready-made" if source.count_rows(PART.is_valid()) else settings.method
    rows = read_frame(spark, interactions, "interactions")
    part, notes = _part_rule(method, rows, source, settings)
    rows = rows.withColumn("part", part)

    low = source.count_rows(LABEL == LOW_RATING)
    if settings.low_ratings == "negative":
        if not low:
            raise KgrecError(
                'split.low_ratings is "negative", but no rating is under the threshold. '
                'Raise ratings.threshold, or set split.low_ratings = "drop".'
            )
        rows, low, to_sample = rows.withColumn("label", sql.greatest("label", sql.lit(0))), 0, []
    else:
        to_sample = _parts_without_negatives(method, source)

    labelled = rows.where(sql.col("label") != LOW_RATING)
    if to_sample:
        items = read_table(interactions, "catalogue")["item"].combine_chunks()
        negatives = sample_negatives(rows, items, to_sample, settings.seed).withColumn("label", sql.lit(0))
        if method == "random":
            negatives = negatives.withColumn("part", part)
        labelled = labelled.unionByName(negatives, allowMissingColumns=True)
    write_frame(labelled.withColumn("gate", in_gate(settings.seed)), out, "splits")
    if low:
        write_frame(rows.where(sql.col("label") == LOW_RATING), out, "low_ratings")
    else:
        write_table(out, "low_ratings")

    figures = _figures(read_frame(spark, out, "splits"))
    _refuse_empty_parts(figures, method)
    rows_in, rows_out = source.count_rows(), figures["positives"] + figures["negatives"]
    sampled = rows_out - (rows_in - low)
    unmatched = sum(figures[f"{name} positives"] for name in to_sample) - sampled
    return Summary(
        rows_in,
        rows_out,
        dropped={"under the threshold": low} if low else {},
        counts={
            "method": method,
            **notes,
            **figures,
            "sampled negatives": sampled,
            "positives with no unrated item left": unmatched,
        },
    )


def _part_rule(
    method: str, rows: DataFrame, source: ds.Dataset, settings: SplitSettings
) -> tuple[Column, dict[str, str]]:
    if method == "random":
        return hashed_part(settings), {}
    if method == "ready-made":
        if source.count_rows(PART == VALID):
            return sql.col("part"), {}
        return carved_part(settings), {"validation": "carved from training"}
    if undated := source.count_rows(pc.field("time").is_null()):
        raise KgrecError(
            f'split.method "{method}" needs a time on every rating, and {undated:,} have none. '
            'Name the time column under ratings.columns, or set split.method = "random".'
        )
    if method == "time":
        return dated_part(rows, source.count_rows(LABEL == 1), settings)
    return last_out_part(settings.seed), {}


def _parts_without_negatives(method: str, source: ds.Dataset) -> list[str]:
    """Ready-made files may label some parts and not others."""
    if method != "ready-made":
        return [] if source.count_rows(LABEL == 0) else list(PARTS)
    origin = {part: part if source.count_rows(part == PART) else TRAIN for part in PARTS}
    return [part for part in PARTS if not source.count_rows((LABEL == 0) & (origin[part] == PART))]


def _figures(splits: DataFrame) -> dict[str, Any]:
    liked = sql.col("label") == 1
    conditions = {
        "positives": liked,
        "negatives": ~liked,
        **{f"{part} rows": sql.col("part") == part for part in PARTS},
        **{f"{part} positives": liked & (sql.col("part") == part) for part in PARTS},
        "gate rows": sql.col("gate"),
    }
    users = splits.groupBy("user").agg(*(sql.count_if(test).alias(name) for name, test in conditions.items()))
    totals = users.agg(
        sql.count("*").alias("users"),
        sql.count_if(sql.col("train positives") == 0).alias("users with no training positive"),
        *(sql.sum(name).alias(name) for name in conditions),
    )
    return totals.collect()[0].asDict()


def _refuse_empty_parts(figures: dict[str, Any], method: str) -> None:
    remedies = {
        "random": "Supply more ratings, or change split.ratios.",
        "time": 'Too many ratings share one time: change split.ratios, or set split.method = "random".',
        "leave-last-out": 'It needs users with three positives: set split.method = "random".',
        "ready-made": "Check that part's file, and ratings.threshold.",
    }
    for part in PARTS:
        if not figures[f"{part} positives"]:
            raise KgrecError(f"the {part} part of the {method} split has no positive. {remedies[method]}")
    if not figures["negatives"]:
        raise KgrecError(
            "there are no negatives, because every user with a positive has rated every item. "
            'List more items in the item file, or set a threshold and split.low_ratings = "negative".'
        )
