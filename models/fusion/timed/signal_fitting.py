"""Fitting the signals to one past. Each has a closed form, so this is quick enough to repeat for several."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array, vstack

from kgrec.models.arrays import Array, entry_rows, unit_rows
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.interactions import DAY
from kgrec.models.data.trends import Timeline
from kgrec.models.data.words import item_texts, word_vectors
from kgrec.models.fusion.facts import GraphFeatures
from kgrec.models.fusion.nominees import affordable_rank
from kgrec.models.fusion.scaling import TINY, growing_penalty, pattern, row_sizes, scaled
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.timed.history import Occasions
from kgrec.models.fusion.timed.signals import ITEM_STATISTICS, TimedSignals
from kgrec.models.numerics.products import product_at
from kgrec.models.numerics.regression import item_regression
from kgrec.models.numerics.spectrum import leading_directions
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.weights import ItemWeights, entries_per_row, row_spans, strongest_of_product

AFTER = {step: 0.7 ** (step - 1) for step in range(1, 9)}
"""What an occasion weighs, by how many steps it lies after another."""
WITH_OR_BEFORE = {0: 1.0} | {-step: weight for step, weight in AFTER.items()}
SOON_AFTER = dict.fromkeys((1, 2, 3), 1.0)
MOST_NEIGHBOURS = 300
LEAST_EVIDENCE = 3
"""Added to an item's count of transitions, so that a rare item says little."""


@dataclass(frozen=True, eq=False)
class Contents:
    """What is known of the items without any events."""

    facts: csr_array
    words: csr_array
    prices: Array
    """[n_items]: the log of the price over the median one. 0 where there is none."""

    @classmethod
    def of(cls, catalogue: Catalogue, facts: GraphFeatures) -> "Contents":
        return cls(facts.vectors, word_vectors(item_texts(catalogue)), _log_prices(catalogue))


def fit_signals(
    occasions: Occasions, timeline: Timeline, half_life: float, contents: Contents, settings: FusionSettings, seed: int
) -> TimedSignals:
    events, n_items, room = occasions.events, occasions.n_items, settings.weights_mb / 4
    usual_weight = float(events.weights.mean())
    liked, baskets = events.matrix(n_items), occasions.baskets(np.sqrt(events.weights / usual_weight))
    counts, sizes = liked.sum(0), row_sizes(liked)

    freshness = np.exp2(np.minimum(events.times - timeline.end, 0) / (half_life * DAY))
    lately = events.matrix(n_items, freshness).sqrt()
    transitions = {
        "follows": _transitions(baskets, baskets, room, partial(occasions.around, weights=AFTER)),
        "precedes": _transitions(baskets, baskets, room, partial(occasions.around, weights=WITH_OR_BEFORE)),
        "vogue": _transitions(scaled(liked, rows=sizes**-0.5), scaled(lately, rows=sizes**-0.25), room),
    }

    # EASE, with each fact as one more user who likes the items that have it.
    by_user = scaled(liked, rows=sizes**-0.25)
    rows = vstack([by_user, contents.facts.T * np.float32(settings.graph_weight**0.5 / 2)], format="csr")
    rows.eliminate_zeros()
    penalty = growing_penalty(settings.regularisation or np.sqrt(by_user.power(2).sum()) / 4, counts)
    regression = item_regression(rows, settings.memory_mb, rough=True).solve(penalty, 2 * room)

    rank, first_likes = affordable_rank(settings.rank, n_items), np.full(n_items, timeline.times[-1])
    np.minimum.at(first_likes, timeline.items, timeline.times)
    statistics = _popularity_statistics(occasions, timeline, first_likes, freshness) | _habit_statistics(
        occasions, liked
    )
    statistics |= {"price": contents.prices, "facts": np.log1p(np.diff(contents.facts.indptr))}
    return TimedSignals(
        {"regression": regression.rounded()}
        | {name: ItemWeights(np.arange(n_items), each) for name, each in transitions.items()},
        _tables(rows, transitions["follows"], counts, contents.facts, rank, np.random.default_rng(seed)),
        {"facts": contents.facts, "words": contents.words},
        np.stack([statistics[name] for name in ITEM_STATISTICS], 1, dtype=np.float32),
        first_likes,
        timeline,
        half_life,
        usual_weight,
        occasions.singly,
    )


def _transitions(
    sources: csr_array,
    targets: csr_array,
    megabytes: float,
    moved: Callable[[csr_array], csr_array] = lambda rows: rows,
) -> csr_array:
    """[n_items, n_items]: of all that `targets` holds in the rows where `sources` has an item, each other's share.

    `moved` puts other rows in the place of those.
    """
    by_item, sizes, n_items = sources.T.tocsr(), targets.sum(1), sources.shape[1]
    k = min(MOST_NEIGHBOURS, entries_per_row(n_items, megabytes))

    def shares(span: slice) -> csr_array:
        rows = moved(by_item[span])
        found = strongest_of_product(rows, targets, k, own=span.start + np.arange(rows.shape[0]))
        return scaled(found, rows=1 / (np.maximum(rows @ sizes - _own_sums(rows, targets, span), 0) + LEAST_EVIDENCE))

    return vstack(in_threads(shares, row_spans(n_items)), format="csr")


def _own_sums(rows: csr_array, targets: csr_array, items: slice) -> Array:
    """Each of those items' own entry in its row of `rows @ targets`."""
    return product_at(rows, targets, items.start + np.arange(rows.shape[0])[:, None])[:, 0]


def _tables(
    rows: csr_array, follows: csr_array, counts: Array, facts: csr_array, rank: int, random: np.random.Generator
) -> dict[str, Array]:
    """Low-rank places of each item: among tastes, and as the start and the end of a step, itself and by its facts."""
    vectors, strengths = leading_directions(scaled(rows, columns=(counts + 2) ** -0.4), rank, random)
    flows = scaled(follows, rows=np.sqrt(counts + 1), columns=(counts + 2) ** -0.25)
    ends = leading_directions(flows, rank // 2, random)[0] if flows.nnz else np.zeros((len(counts), 1), np.float32)
    tables = {"taste": unit_rows(vectors * strengths**0.5), "from": unit_rows(flows @ ends), "to": unit_rows(ends)}
    averaging = scaled(facts, columns=1 / (facts.sum(0) + TINY)).T
    return tables | {f"facts {end}": unit_rows(facts @ (averaging @ tables[end])) for end in ("from", "to")}


def _popularity_statistics(
    occasions: Occasions, timeline: Timeline, first_likes: Array, freshness: Array
) -> dict[str, Array]:
    n_items, last_likes = occasions.n_items, np.full(occasions.n_items, timeline.times[0])
    np.maximum.at(last_likes, timeline.items, timeline.times)

    def log_share(weights: Array) -> Array:
        picks = np.bincount(occasions.events.items, weights / np.sqrt(occasions.sizes), n_items)
        return np.log(picks * n_items / (picks.sum() + TINY) + 0.05)

    ages = np.log1p((timeline.times - first_likes[timeline.items]) / DAY)
    return {
        "never liked": np.bincount(timeline.items, minlength=n_items) == 0,
        "picked": log_share(freshness**0.25),
        "picked lately": log_share(freshness**2),
        "idle": np.log1p(np.maximum(timeline.end - last_likes, 0) / DAY),
        "lifetime": _lift(timeline.items, ages, n_items),
    }


def _habit_statistics(occasions: Occasions, liked: csr_array) -> dict[str, Array]:
    events, n_items, fans = occasions.events, occasions.n_items, liked.sum(0)
    baskets = pattern(occasions.baskets(np.ones(len(events.items))))
    by_item = baskets.T.tocsr()

    def returns(span: slice) -> Array:
        ahead = occasions.around(by_item[span], SOON_AFTER)
        return np.stack([_own_sums(ahead, baskets, span), ahead.sum(1)])

    again, chances = np.hstack(in_threads(returns, row_spans(n_items)))
    usual = (again.sum() + 1) / (chances.sum() + 1)
    return {
        "popularity": np.log((fans + 1) / (fans.mean() + 1)),
        "repeat rate": np.log((baskets.sum(0) + 3) / (fans + 3)),
        "loyalty": np.log((again / usual + 20) / (chances + 20)),
        "fans' activity": _lift(liked.indices, np.log(row_sizes(liked))[entry_rows(liked)], n_items),
        "strength": _lift(events.items, np.log(events.weights), n_items),
        "quantity": _lift(events.items, np.log(events.quantities), n_items),
    }


def _lift(items: Array, values: Array, n_items: int) -> Array:
    """[n_items]: how far each item's values lie over the mean, shrunk where they are few."""
    return np.bincount(items, values - values.mean(dtype=np.float64), n_items) / (
        np.bincount(items, minlength=n_items) + 2
    )


def _log_prices(catalogue: Catalogue) -> Array:
    """From the first numeric column with "price" in its name."""
    if (attributes := catalogue.attributes) is not None:
        for name in (name for name in attributes.column_names if "price" in name.lower()):
            values = attributes[name].to_numpy()
            if values.dtype.kind in "iuf" and (known := np.isfinite(values) & (values > 0)).any():
                return np.log(np.where(known, values / np.median(values[known]), 1))
    return np.zeros(len(catalogue.items))
