"""Labelled rows: one for each event, and one for each pair of user and item that was rated."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Observation, SparkSession, Window
from pyspark.sql import functions as sql

from kgrec.assets.spark import read_frame, write_frame
from kgrec.assets.splitting.labels import (
    event_type,
    event_weight_of,
    event_weights,
    is_purchase,
    star_threshold,
    top_rating,
)
from kgrec.assets.summary import Summary
from kgrec.assets.tables import distinct_values, open_table, read_table, table_batches, write_table, write_traits
from kgrec.models.data.dataset import LOW_RATING
from kgrec.models.data.events import PLAIN, PURCHASE, RATING, SESSION_PREFIX
from kgrec.models.data.traits import LogTraits
from kgrec.models.errors import KgrecError

PAIR = ("pair", "user", "item")
"""The first is a hash of the others. Spark sorts by a leading number several times faster than by text."""


def binarise(
    spark: SparkSession,
    ratings: Path,
    catalogue: Path,
    links: Path | None,
    threshold: float | None,
    out: Path,
    events: Mapping[str, float] | None = None,
    keep_lines: bool = False,
) -> Summary:
    """Write `interactions` and `catalogue`. With `links`, items that have no entity are left out of both.

    Ratings that later ones replaced go to `earlier_ratings`, if there are any. Without `keep_lines`, the order of the
    file leaves no trace.
    """
    source = open_table(ratings, "ratings")
    has = {name: source.count_rows(pc.field(name).is_valid()) > 0 for name in ("rating", "label", "event", "quantity")}
    if threshold is not None and not has["rating"]:
        raise KgrecError(
            f"ratings.threshold is {threshold:g}, but the ratings have no rating column. "
            "Remove the threshold, or name the column under ratings.columns."
        )
    weights, unknown = event_weights(ratings, events or {})
    top = top_rating(ratings)
    implied = star_threshold(top) if threshold is None and not has["label"] else None
    items_in, items_out = _write_catalogue(catalogue, links, out)

    rows = read_frame(spark, ratings, "ratings")
    if links is not None:
        rows = rows.join(read_frame(spark, out, "catalogue").select("item"), "item", "left_semi")
    rows = rows.withColumn("user", sql.coalesce("user", sql.concat(sql.lit(SESSION_PREFIX), "session")))
    is_rated = source.count_rows(
        pc.field("event").is_null() & (pc.field("rating").is_valid() | pc.field("label").is_valid())
    )
    typed = rows.withColumn("event", event_type(weights, is_rated > 0))
    rows = _merged(typed).withColumn("weight", event_weight_of(weights))
    # Each of these two sorts all rows, and changes none in a log of nothing but likes.
    undoing = pa.array([name for name, weight in weights.items() if weight < 0], pa.string())
    has_returns = source.count_rows(pc.field("event").isin(undoing) | (pc.field("quantity") < 0)) > 0
    has_returns |= any(weights[name] < 0 for name in (PLAIN, PURCHASE, RATING))
    if (has["event"] or has["quantity"]) and has_returns:
        rows = _without_partial_returns(rows, weights)
    rows = rows.withColumn("label", _label(threshold, implied))
    if has["event"] and (has_returns or has["rating"] or has["label"]):
        rows = _without_looks_at_the_disliked(rows)
    observation = Observation()
    write_frame(_stored(rows.observe(observation, *_figures()), keep_lines), out, "interactions")
    seen = observation.get
    _refuse_unusable(seen, implied if threshold is None else threshold)
    if seen["rated again"]:
        earlier = _earlier_ratings(typed).withColumn("weight", event_weight_of(weights))
        write_frame(_stored(earlier.withColumn("label", _label(threshold, implied))), out, "earlier_ratings")

    users, types = (
        distinct_values(batch[name] for batch in table_batches(out, "interactions", [name])).drop_null()
        for name in ("user", "event")
    )
    used = {name: weights[name] for name in sorted(types.to_pylist())}
    write_traits(out, LogTraits(events=used, threshold=implied if threshold is None else threshold, top_rating=top))

    rows_in, kept = source.count_rows(), seen["positives"] + seen["negatives"] + seen["low"]
    dropped = {
        "item with no entity": rows_in - seen["rows"],
        "repeated rating": seen["rows"] - seen["merged"],
        "no sign of taste, as is a partial return": seen["merged"] - kept,
    }
    warnings, notes = [], []
    if threshold is not None and has["label"]:
        warnings.append("The ratings have a label column, which wins over ratings.threshold.")
    elif threshold is not None and seen["unrated"]:
        warnings.append(f"{seen['unrated']:,} rows have no rating, and count as under the threshold.")
    if unknown:
        listed = ", ".join(f"'{name}' ({count:,})" for name, count in list(unknown.items())[:5])
        warnings.append(f"Events of unknown types were ignored: {listed}. Give them weights under ratings.events.")
    if implied is not None:
        notes.append(f"The ratings look like stars, so {implied:g} or more is a like. ratings.threshold changes that.")
    if has["event"]:
        notes.append(f"Event weights: {', '.join(f'{name} {weight:g}' for name, weight in used.items())}.")
    return Summary(
        rows_in,
        kept,
        dropped={reason: count for reason, count in dropped.items() if count},
        counts={
            "users": len(users),
            "items": items_out,
            "items with no entity left out": items_in - items_out,
            "positives": seen["positives"],
            "labelled negatives": seen["negatives"],
            "under the threshold": seen["low"] - seen["returns"],
            "returns and dislikes": seen["returns"],
            "rows with no user or session": seen["anonymous"],
        },
        warnings=warnings,
        notes=notes,
    )


def _write_catalogue(catalogue: Path, links: Path | None, out: Path) -> tuple[int, int]:
    items = kept = read_table(catalogue, "catalogue")
    if links is not None:
        linked = open_table(links, "links").to_table(["item"], pc.field("entity") != "")
        kept = items.filter(pc.is_in(items["item"], linked["item"]))
    write_table(out, "catalogue", kept)
    return len(items), len(kept)


def _merged(rows: DataFrame) -> DataFrame:
    """The latest of a pair's ratings, and one row for the lines of one event. Anonymous rows all stay."""
    rating = sql.col("event") == RATING
    occasion = sql.when(sql.col("user").isNull(), sql.col("line")).when(~rating, sql.col("time")).alias("occasion")
    # Few rows repeat, so combining them before the shuffle would only add a sort.
    return (
        rows.withColumn("pair", sql.xxhash64("user", "item"))
        .repartition("pair")
        .groupBy(*PAIR, "event", occasion)
        .agg(
            sql.max(sql.struct("time", "line", "rating", "label")).alias("latest"),
            sql.sum("quantity").alias("quantity"),
            sql.min("part").alias("part"),
            sql.max("part").alias("other_part"),
            sql.count("*").alias("rows"),
        )
        .select(*PAIR, "event", "quantity", "part", "other_part", "rows", "latest.*")
    )


def _earlier_ratings(rows: DataFrame) -> DataFrame:
    """Each rating that a later one replaced, with the time of that one."""
    in_order = Window.partitionBy("user", "item").orderBy("time", "line")
    rows = rows.where((sql.col("event") == RATING) & sql.col("user").isNotNull())
    rows = rows.withColumn("replaced", sql.lead("time").over(in_order))
    return rows.where(sql.col("replaced").isNotNull() & ~sql.col("replaced").eqNullSafe(sql.col("time")))


def _stored(rows: DataFrame, keep_lines: bool = False) -> DataFrame:
    rows = rows.where(sql.col("label").isNotNull())
    rows = rows.withColumn("weight", sql.when(sql.col("label") == 1, sql.col("weight")).otherwise(-1))
    return rows if keep_lines else rows.withColumn("line", sql.lit(None))


def _without_partial_returns(rows: DataFrame, types: Iterable[str]) -> DataFrame:
    """A return undoes a like only if it leaves the user with none of the item. Any other gets the weight 0."""
    weight, quantity = sql.col("weight"), sql.col("quantity")
    change = sql.when(weight < 0, -sql.abs(quantity)).when(is_purchase(sql.col("event"), types), quantity)
    in_hand = sql.sum(change).over(Window.partitionBy(*PAIR).orderBy("time"))
    is_partial = (weight < 0) & (quantity.isNotNull() & (in_hand > 0) | sql.col("user").isNull())
    return rows.withColumn("weight", sql.when(is_partial, 0.0).otherwise(weight))


def _without_looks_at_the_disliked(rows: DataFrame) -> DataFrame:
    """A mere view undoes no low rating or return: one that follows a standing dislike loses its label."""
    label = sql.col("label")
    is_look = (label == 1) & (sql.col("weight") <= 1) & ~sql.col("event").isin(RATING, PLAIN)
    earlier = Window.partitionBy(*PAIR).orderBy("time", is_look, sql.desc("label"))
    verdict = sql.last(sql.when(~is_look, label), ignorenulls=True).over(earlier)
    return rows.withColumn(
        "label", sql.when(is_look & (verdict < 1) & sql.col("user").isNotNull(), None).otherwise(label)
    )


def _label(threshold: float | None, implied: float | None) -> Column:
    """Null for a row that says nothing. Under a threshold that the user gave, an empty rating is too low."""
    rating, weight = sql.col("rating"), sql.col("weight")
    if threshold is not None:
        is_low = (rating < threshold) | (rating.isNull() & (sql.col("event") == RATING))
    else:
        is_low = sql.lit(False) if implied is None else rating < implied
    return sql.when(weight != 0, sql.coalesce("label", sql.when(is_low | (weight < 0), LOW_RATING).otherwise(1)))


def _figures() -> list[Column]:
    in_two_parts, label = sql.col("part") != sql.col("other_part"), sql.col("label")
    is_rated_again = (sql.col("rows") > 1) & (sql.col("event") == RATING) & sql.col("time").isNotNull()
    return [
        sql.coalesce(sql.sum("rows"), sql.lit(0)).alias("rows"),
        sql.count("*").alias("merged"),
        sql.count_if(is_rated_again).alias("rated again"),
        sql.count_if(label == 1).alias("positives"),
        sql.count_if(label == 0).alias("negatives"),
        sql.count_if(label == LOW_RATING).alias("low"),
        sql.count_if((label == LOW_RATING) & (sql.col("weight") < 0)).alias("returns"),
        sql.count_if((label == 1) & sql.col("user").isNull()).alias("anonymous"),
        sql.count_if(sql.col("rating").isNull() & (sql.col("event") == RATING)).alias("unrated"),
        sql.max("rating").alias("highest"),
        sql.count_if(in_two_parts).alias("clashes"),
        sql.min(sql.when(in_two_parts, sql.array("user", "item", "part", "other_part"))).alias("clash"),
    ]


def _refuse_unusable(seen: dict, threshold: float | None) -> None:
    if not seen["rows"]:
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
        raise KgrecError(
            "no row of the ratings is a positive. Check the label column, where 1 marks one, and ratings.events."
        )
    raise KgrecError(
        f"no rating reaches the threshold of {threshold:g}: the highest is {seen['highest']:g}. "
        "Lower ratings.threshold."
    )
