"""Training, validation and test rows, with their stored negatives."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from kgrec.assets.spark import read_frame, together, write_frame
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
    part_ends,
)
from kgrec.assets.splitting.repeats import decide_repeats
from kgrec.assets.splitting.reratings import earlier_ratings, standing_at_their_parts_end
from kgrec.assets.splitting.settings import Repeats, SplitSettings
from kgrec.assets.summary import Summary
from kgrec.assets.tables import (
    distinct_values,
    open_table,
    read_table,
    read_traits,
    table_batches,
    write_table,
    write_traits,
)
from kgrec.models.data.dataset import LOW_RATING
from kgrec.models.data.events import RATING
from kgrec.models.data.traits import SplitMethod
from kgrec.models.errors import KgrecError

LABEL, PART, TIME = pc.field("label"), pc.field("part"), pc.field("time")
CARVED = "validation"


def split(
    spark: SparkSession, interactions: Path, settings: SplitSettings, out: Path, repeats: Repeats = "auto"
) -> Summary:
    """Write `splits`, `low_ratings` and the data's traits."""
    source = open_table(interactions, "interactions")
    rows = read_frame(spark, interactions, "interactions")
    timed = source.count_rows(TIME.is_valid()) > source.count_rows() / 2
    earlier = earlier_ratings(spark, interactions)
    ever_given = rows if earlier is None else rows.unionByName(earlier, allowMissingColumns=True)
    method, part, note, facts = _part_rule(ever_given, source, settings, timed)
    # Anonymous rows make no history. Only dates can hold them out.
    rows = rows.withColumn(
        "part", part if method == "time" else sql.when(sql.col("user").isNull(), TRAIN).otherwise(part)
    )
    rows_in, low = source.count_rows(), source.count_rows(LABEL == LOW_RATING)
    if earlier is not None and method == "time":
        standing = standing_at_their_parts_end(earlier, part)
        n_standing, n_low = standing.agg(sql.count("*"), sql.count_if(sql.col("label") == LOW_RATING)).collect()[0]
        rows, rows_in, low = rows.unionByName(standing), rows_in + n_standing, low + n_low
        note += f" Ratings that stay although a later part replaces them: {n_standing:,}." if n_standing else ""
    gate = in_gate(settings.seed, whole_users=method in ("time", "leave-last-out"))
    has_events = source.count_rows(pc.field("event") != RATING) > 0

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
        pairs = rows.where(sql.col("user").isNotNull()).select("user", "item", "label", "part")
        negatives = sample_negatives(pairs, items, to_sample, settings.seed)
        negatives = negatives.withColumn("label", sql.lit(0))
        if method == "random":
            negatives = negatives.withColumn("part", part)
        labelled = labelled.unionByName(negatives, allowMissingColumns=True)
    lows = rows.where(sql.col("label") == LOW_RATING).withColumn("gate", gate)
    together(
        partial(write_frame, labelled.withColumn("gate", gate), out, "splits"),
        partial(write_frame, lows, out, "low_ratings") if low else partial(write_table, out, "low_ratings"),
    )

    figures = _figures(out)
    _refuse_empty_parts(figures, method)
    repeats, repeat_notes = decide_repeats(out, repeats, timed and has_events)
    write_traits(
        out, replace(read_traits(interactions), split=method, timed=timed, repeats=repeats, carved=CARVED in facts)
    )
    rows_out = figures["positives"] + figures["negatives"]
    sampled = rows_out - (rows_in - low)
    unmatched = sum(figures[f"{name} positives"] for name in to_sample) - sampled
    shortfall = "positives with no negative of their own" if has_events else "positives with no unrated item left"
    return Summary(
        rows_in,
        rows_out,
        dropped={"under the threshold": low} if low else {},
        counts={
            "method": method,
            **facts,
            "repeats": repeats,
            **figures,
            "sampled negatives": sampled,
            shortfall: unmatched,
        },
        notes=[note, *repeat_notes],
    )


def _part_rule(
    rows: DataFrame, source: ds.Dataset, settings: SplitSettings, timed: bool
) -> tuple[SplitMethod, Column, str, dict[str, str]]:
    """The method, each row's part, a sentence that says both, and facts for the summary."""
    if source.count_rows(PART == VALID):
        return "ready-made", sql.col("part"), "The split is ready-made.", {}
    if source.count_rows(PART.is_valid()):
        note = "The split is ready-made, and validation is carved from training."
        return "ready-made", carved_part(settings), note, {CARVED: "carved from training"}
    if settings.method == "random":
        return "random", hashed_part(settings), "Split at random.", {}

    undated = source.count_rows(TIME.is_null())
    if settings.method and undated:
        raise KgrecError(
            f'split.method "{settings.method}" needs a time on every rating, and {undated:,} have none. '
            'Name the time column under ratings.columns, or set split.method = "random".'
        )
    if settings.method == "leave-last-out":
        return "leave-last-out", last_out_part(), "Split by each user's last two positives.", {}
    if not timed or not (positives := source.count_rows((LABEL == 1) & TIME.is_valid())):
        return "random", hashed_part(settings), "Split at random, since the rows have no times.", {}

    train_end, valid_end, end = part_ends(rows, positives, settings)
    if settings.method is None and not train_end < valid_end < end:
        return "random", hashed_part(settings), "Split at random, since too many rows share one time.", {}
    train, valid = (f"{np.datetime64(last // 1000, 's')}+00:00" for last in (train_end, valid_end))
    note = f"Split by time: training ends at {train[:19]} and validation at {valid[:19]}, UTC."
    note += f" The {undated:,} rows with no time are for training." if undated else ""
    return "time", dated_part(train_end, valid_end), note, {"train ends": train, "valid ends": valid}


def _parts_without_negatives(method: str, source: ds.Dataset) -> list[str]:
    """Ready-made files may label some parts and not others."""
    if method != "ready-made":
        return [] if source.count_rows(LABEL == 0) else list(PARTS)
    origin = {part: part if source.count_rows(part == PART) else TRAIN for part in PARTS}
    return [part for part in PARTS if not source.count_rows((LABEL == 0) & (origin[part] == PART))]


def _figures(out: Path) -> dict[str, Any]:
    liked = LABEL == 1
    conditions = {
        "positives": liked,
        "negatives": ~liked,
        **{f"{part} rows": part == PART for part in PARTS},
        **{f"{part} positives": liked & (part == PART) for part in PARTS},
        "gate rows": pc.field("gate"),
    }
    counts, users, warm = dict.fromkeys(conditions, 0), [], []
    for batch in table_batches(out, "splits", ["user", "label", "part", "gate"]):
        kinds = pa.table(batch).group_by(["label", "part", "gate"]).aggregate([([], "count_all")])
        for name, condition in conditions.items():
            counts[name] += sum(kinds.filter(condition)["count_all"].to_pylist())
        users.append(batch["user"].unique())
        warm.append(pa.table(batch).filter(conditions["train positives"])["user"].unique())
    everyone = distinct_values(users)
    n_cold = len(everyone) - len(distinct_values(warm))
    return {"users": len(everyone.drop_null()), "users with no training positive": n_cold, **counts}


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
