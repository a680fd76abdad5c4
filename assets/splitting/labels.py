"""What a row of the ratings means: its event type, its weight, and the rating from which it is a like."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as sql

from kgrec.assets.tables import table_batches
from kgrec.models.data.events import PLAIN, PURCHASE, RATING, RETURN, event_verb, event_weight
from kgrec.models.errors import KgrecError

LONGEST_SCALE = 10
LIKED_SHARE = 0.7
"""Of the highest rating: 3.5 of five stars, and 7 of ten."""
STRAY_SHARE = 0.01
MOST_EVENT_TYPES = 1000


def top_rating(ratings: Path) -> float | None:
    """The highest of ratings that are stars. None for counts such as plays, which are likes however small.

    The scale is that of the bulk, so that a few stray values move nothing.
    """
    counts: Counter = Counter()
    for batch in table_batches(ratings, "ratings", ["rating"]):
        values = batch["rating"].drop_null().to_numpy()
        stars = np.where((np.abs(values) <= LONGEST_SCALE) & (2 * values % 1 == 0), values, np.inf)
        counts.update(dict(zip(*(each.tolist() for each in np.unique(stars, return_counts=True)), strict=True)))
    strays, highest = STRAY_SHARE * counts.total(), 0.0
    for highest in sorted(counts, reverse=True):
        if (strays := strays - counts[highest]) < 0:
            break
    if not 0 < highest <= LONGEST_SCALE:
        return None
    are_counts = min(counts) == 1 and highest > 1 and counts[1] > max(counts[n] for n in counts if n > 1)
    return None if are_counts else highest


def star_threshold(top: float | None) -> float | None:
    return None if top is None else round(LIKED_SHARE * top, 2)


def event_weights(ratings: Path, given: Mapping[str, float]) -> tuple[dict[str, float], dict[str, int]]:
    """The weight of each event type that rows may have, and the number of rows of each unknown type."""
    counts = _event_counts(ratings)
    weights = {name: event_weight(name, given) for name in (*counts, PLAIN, PURCHASE, RATING, RETURN)}
    unknown = {name: count for name, count in counts.most_common() if weights[name] is None}
    if counts and sum(unknown.values()) > counts.total() / 2:
        listed = ", ".join(f'"{name}" = 1' for name in list(unknown)[:5])
        raise KgrecError(
            f"most rows have an event type that kgrec does not know. Give each a weight, as in "
            f"ratings.events = {{ {listed} }}: higher for a stronger like, 0 to ignore it, and -1 to undo a like."
        )
    return {name: float(weight or 0) for name, weight in weights.items()}, unknown


def event_type(weights: Mapping[str, float], is_rated: bool) -> Column:
    """A row's own type, or one that its other columns imply. `is_rated` says that rows with no type are ratings."""
    quantity = sql.col("quantity")
    implied = sql.when(quantity.isNotNull(), PURCHASE).otherwise(RATING if is_rated else PLAIN)
    stated = sql.coalesce("event", implied)
    return sql.when((quantity < 0) & is_purchase(stated, weights), RETURN).otherwise(stated)


def event_weight_of(weights: Mapping[str, float]) -> Column:
    table, event = sql.create_map(*(sql.lit(each) for pair in weights.items() for each in pair)), sql.col("event")
    return sql.when((sql.col("quantity") == 0) & is_purchase(event, weights), 0.0).otherwise(table[event])


def is_purchase(event: Column, names: Iterable[str]) -> Column:
    """Only a purchase's quantity says what the user holds. A view's or a cart's is whatever the export put there."""
    return event.isin([name for name in names if event_verb(name) == event_verb(PURCHASE)])


def _event_counts(ratings: Path) -> Counter:
    counts: Counter = Counter()
    for batch in table_batches(ratings, "ratings", ["event"]):
        found = pc.value_counts(batch["event"].drop_null())
        counts.update(dict(zip(found.field("values").to_pylist(), found.field("counts").to_pylist(), strict=True)))
        if len(counts) > MOST_EVENT_TYPES:
            raise KgrecError(
                f"the event column holds over {MOST_EVENT_TYPES:,} different values, so they are no event types. "
                "Name another column under ratings.columns."
            )
    return counts
