"""What a row of the ratings means: its event type, its weight, and the rating from which it is a like."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as sql

from kgrec.assets.tables import table_batches
from kgrec.models.data.events import PLAIN, PURCHASE, RATING, RETURN, event_weight
from kgrec.models.errors import KgrecError

LONGEST_SCALE = 10
LIKED_SHARE = 0.7
"""Of the highest rating: 3.5 of five stars, and 7 of ten."""
MOST_EVENT_TYPES = 1000


def star_threshold(ratings: Path) -> float | None:
    """The threshold for ratings that are stars. None for counts such as plays, which are likes however small."""
    counts = _value_counts(ratings, "rating", most=4 * LONGEST_SCALE + 1)
    if not counts or not 0 < max(counts) <= LONGEST_SCALE or any(2 * value % 1 for value in counts):
        return None
    are_counts = min(counts) == 1 and len(counts) > 1 and counts[1] > max(counts[n] for n in counts if n > 1)
    return None if are_counts else round(LIKED_SHARE * max(counts), 2)


def event_weights(ratings: Path, given: Mapping[str, float]) -> tuple[dict[str, float], dict[str, int]]:
    """The weight of each event type that rows may have, and the number of rows of each unknown type."""
    counts = _value_counts(ratings, "event", MOST_EVENT_TYPES)
    if counts is None:
        raise KgrecError(
            f"the event column holds over {MOST_EVENT_TYPES:,} different values, so they are no event types. "
            "Name another column under ratings.columns."
        )
    weights = {name: event_weight(name, given) for name in (*counts, PLAIN, PURCHASE, RATING, RETURN)}
    unknown = {name: count for name, count in counts.most_common() if weights[name] is None}
    if counts and sum(unknown.values()) > counts.total() / 2:
        listed = ", ".join(f'"{name}" = 1' for name in list(unknown)[:5])
        raise KgrecError(
            f"most rows have an event type that kgrec does not know. Give each a weight, as in "
            f"ratings.events = {{ {listed} }}: higher for a stronger like, 0 to ignore it, and -1 to undo a like."
        )
    return {name: float(weight or 0) for name, weight in weights.items()}, unknown


def event_type(is_rated: bool) -> Column:
    """A row's own type, or one that its other columns imply. `is_rated` says that some row has a rating or a label."""
    quantity = sql.col("quantity")
    implied = sql.when(quantity.isNotNull(), PURCHASE).otherwise(RATING if is_rated else PLAIN)
    return sql.when(quantity < 0, RETURN).otherwise(sql.coalesce("event", implied))


def event_weight_of(weights: Mapping[str, float]) -> Column:
    table = sql.create_map(*(sql.lit(each) for pair in weights.items() for each in pair))
    return sql.when(sql.col("quantity") == 0, 0.0).otherwise(table[sql.col("event")])


def _value_counts(ratings: Path, column: str, most: int) -> Counter | None:
    """None where there are more than `most` values."""
    counts: Counter = Counter()
    for batch in table_batches(ratings, "ratings", [column]):
        found = pc.value_counts(batch[column].drop_null())
        if len(found) > most:
            return None
        counts.update(dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)))
    return counts if len(counts) <= most else None
