"""The checks of a day's data, as plain functions of a champion's bundle and today's rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.assets.promotion.change import Change, _counterparts
from kgrec.assets.promotion.continuity import LINK_RATE, Past
from kgrec.assets.promotion.forward import new_queries
from kgrec.assets.promotion.health import findings
from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.models.bundle import Bundle
from kgrec.models.data import LogTraits, Pairs
from kgrec.models.data.catalogue import build_catalogue
from kgrec.models.data.dataset import LOW_RATING, Details, build_dataset
from kgrec.models.data.interactions import DAY

ITEMS = np.array([str(number) for number in range(100, 700)])
APPEAL = 1 / (np.arange(len(ITEMS)) + 5.0)
JUNK = ITEMS[-10:]
WEIGHTS = {"purchase": 5.0, "view": 1.0}
TODAY = 60


def visits(days, users=range(800), per_day=150, seed=0):
    random, n = np.random.default_rng(seed), len(days) * per_day
    return pd.DataFrame(
        {
            "user": random.choice(users, n).astype(str),
            "item": random.choice(ITEMS, n, p=APPEAL / APPEAL.sum()),
            "day": np.repeat(days, per_day) + random.random(n),
            "event": random.choice(2, n, p=[0.2, 0.8]),
            "stars": random.integers(2, 6, n),
        }
    )


def purchases(users, baskets):
    rows = [(str(user), item) for user, basket in zip(users, baskets, strict=True) for item in basket]
    return pd.DataFrame(rows, columns=["user", "item"]).assign(day=TODAY + 0.9, event=0, stars=5)


def dataset_of(log, described=ITEMS, timed=True, threshold=3, weights=WEIGHTS, in_stock=ITEMS, titles=None):
    ids = np.union1d(ITEMS, log["item"].to_numpy(str))
    titles = np.where(np.isin(ids, described), [f"Thing {each}" for each in ids] if titles is None else titles, "")
    links = pd.DataFrame({"item": ids, "entity": "", "title": titles, "name": ""})
    triples = pd.DataFrame({"head": described, "relation": "brand", "tail": "acme", "head_is_item": True})
    catalogue = build_catalogue(links, triples, pd.DataFrame({"entity": ["acme"], "name": ["Acme"]}))
    catalogue = replace(catalogue, attributes=pa.table({"available": np.isin(ids, in_stock)}))
    users, user_ids = pd.factorize(log["user"])
    is_like, events = log["stars"].to_numpy() >= threshold, log["event"].to_numpy(np.int16)
    pairs = Pairs(users, catalogue.items.numbers(log["item"]), np.where(is_like, 1, LOW_RATING))
    times = ((19_000 + log["day"].to_numpy()) * DAY * timed).astype(np.int64)
    signed = np.where(is_like, np.array(list(weights.values()))[events], -1).astype(np.float32)
    details, parts = Details(times, events, signed, np.ones(len(log), np.float32)), np.zeros(len(log))
    traits = LogTraits("time" if timed else "random", timed, True, weights, threshold)
    return build_dataset(list(user_ids), catalogue, pairs, log["stars"].to_numpy(), parts, details, traits)


def champion_of(log, **options):
    data = dataset_of(log, **options)
    trend, end = data.latest
    return Bundle(None, None, data.catalogue, data.users, 0, data.history(), data.traits, trend, None, end)


def judge(champion, today, past=None, link_rate=0.0, given=None, **options):
    change = Change(champion, dataset_of(today, **options), given or {})
    return findings(change, past or Past({}), link_rate, PromotionSettings())


def refusals(*arguments, **options):
    return {finding.name for finding in judge(*arguments, **options) if finding.problem}


def randomised(log, share, seed=0):
    random = np.random.default_rng(seed)
    return log.assign(item=np.where(random.random(len(log)) < share, random.choice(ITEMS, len(log)), log["item"]))


PAST, NEWEST = visits(range(TODAY)), visits([TODAY], seed=1)
LOG, NEWCOMERS = pd.concat([PAST, NEWEST]), range(1000, 1500)
CHAMPION, RANDOM = champion_of(PAST), np.random.default_rng(0)

HEALTHY = {
    "the same rows": PAST,
    "a new day": LOG,
    "a quiet weekend": pd.concat([PAST, NEWEST[:5]]),
    "fivefold growth": pd.concat([PAST, visits(range(TODAY, 300), range(5000), seed=2)]),
    "a sale": pd.concat([LOG, purchases(range(600), [RANDOM.choice(ITEMS[300:340], 3) for _ in range(600)])]),
    "a backfill": pd.concat([LOG, visits(range(-100, TODAY), seed=3)]),
    "a rolling window": LOG[LOG["day"] >= 1],
    "a window after a month's pause": pd.concat([PAST[PAST["day"] >= 30], visits(range(TODAY, 90), seed=4)]),
    "a few deleted users": LOG[LOG["user"].astype(int) >= 20],
    "another time zone": LOG.assign(day=LOG["day"] - 0.3),
    "new items": pd.concat([LOG, NEWEST.assign(item="9" + NEWEST["item"])]),
    "bestsellers": pd.concat([LOG, purchases(range(500), [JUNK] * 500)]),
    "a bestseller that draws newcomers": pd.concat([LOG, purchases(NEWCOMERS, [JUNK[:1]] * 500)]),
    "breaking news, read by passers-by": pd.concat(
        [PAST, purchases(range(1000, 4000), RANDOM.choice(JUNK[:4], (3000, 1), p=[0.85, 0.05, 0.05, 0.05]))]
    ),
    "a surge of new customers": pd.concat([LOG, visits([TODAY], NEWCOMERS, 5000, seed=5)]),
    "only new customers": pd.concat([PAST, visits([TODAY], NEWCOMERS, 2000, seed=6)]),
}
CORRUPT = {
    "sorted by user and cut": (LOG.sort_values("user")[: len(LOG) * 3 // 4], "users lost"),
    "sorted by item and cut": (LOG.sort_values("item")[: len(LOG) * 3 // 4], "rows lost"),
    "newest first, and cut": (LOG[len(LOG) // 4 :], "rows lost"),
    "only the newest day": (NEWEST, "rows lost"),
    "the last days missing": (LOG[LOG["day"] < TODAY - 2], "newest rows lost"),
    "most ids gain .0": (LOG.assign(user=LOG["user"].mask(LOG["user"] > "2", LOG["user"] + ".0")), "users lost"),
    "new ids gain .0": (pd.concat([PAST, NEWEST.assign(user=NEWEST["user"] + ".0")]), "user ids respelled"),
    "12% random items": (randomised(LOG, 0.12), "rows rewritten"),
    "stars upside down": (LOG.assign(stars=7 - LOG["stars"]), "rows rewritten"),
    "the time of loading for a date": (LOG.assign(day=TODAY + 0.5), "times changed"),
    "random new items": (pd.concat([PAST, randomised(NEWEST, 1)]), "new rows astray"),
    "renamed new items": (pd.concat([PAST, NEWEST.assign(item="sku" + NEWEST["item"])]), "new rows astray"),
    "new accounts buy junk": (pd.concat([LOG, purchases(NEWCOMERS, [JUNK] * 500)]), "top ten pushed"),
    "and nobody else comes": (pd.concat([PAST, purchases(NEWCOMERS, [JUNK] * 500)]), "top ten pushed"),
    "each a part of it": (
        pd.concat([LOG, purchases(NEWCOMERS, [RANDOM.choice(ITEMS[-30:], 8, replace=False) for _ in NEWCOMERS])]),
        "top ten pushed",
    ),
}


@pytest.mark.parametrize("case", HEALTHY)
def test_healthy_rows_pass(case):
    assert not refusals(CHAMPION, HEALTHY[case])


@pytest.mark.parametrize("case", CORRUPT)
def test_corrupt_rows_are_refused(case):
    today, finding = CORRUPT[case]
    assert finding in refusals(CHAMPION, today)


@pytest.mark.parametrize("timed", [True, False], ids=["today has times", "neither has"])
def test_a_champion_with_no_times_still_guards(timed):
    champion = champion_of(PAST, timed=False)
    for case in ("a new day", "a rolling window", "a backfill", "bestsellers", "a surge of new customers"):
        assert not refusals(champion, HEALTHY[case], timed=timed), case
    for case in ("sorted by user and cut", "12% random items", "new accounts buy junk"):
        assert CORRUPT[case][1] in refusals(champion, CORRUPT[case][0], timed=timed), case


def test_a_small_first_run_holds_nothing_back():
    assert not refusals(champion_of(PAST[:500]), LOG)


def test_another_threshold_or_weight_is_no_loss():
    assert not refusals(CHAMPION, LOG, threshold=5)
    bought = LOG[LOG["event"] == 0]
    assert not refusals(CHAMPION, bought, weights={"purchase": 2.0}, given={"view": 0})
    assert "view events lost" in refusals(CHAMPION, bought, weights={"purchase": 2.0})


def test_a_replaced_rating_that_a_moving_boundary_keeps_or_drops_is_no_change():
    rated, options = PAST.drop_duplicates(["user", "item"]).assign(event=0), {"weights": {"rating": 1.0}}
    again = rated[rated["day"] > 30]
    replaced = again.assign(day=again["day"] - 20, stars=7 - again["stars"])
    replaced.iloc[::3, replaced.columns.get_loc("stars")] = 5
    champion = champion_of(pd.concat([rated, replaced[::2]]), **options)
    newest = rated[:100].assign(day=TODAY + 0.5, stars=2)
    found = judge(champion, pd.concat([rated, replaced[1::2], newest]), **options)
    assert not any(each.share for each in found if each.name.startswith(("rows", "times")))
    assert "rows rewritten" in refusals(champion, rated.assign(stars=7 - rated["stars"]), **options)
    assert "times changed" in refusals(champion, rated.assign(day=TODAY + 0.5), **options)


def test_a_catalogue_may_change_but_not_break():
    assert not refusals(CHAMPION, LOG, in_stock=ITEMS[::2], described=ITEMS[:450])
    assert {"titles lost", "facts lost"} == refusals(CHAMPION, LOG, described=ITEMS[:10])
    assert {"stock lost"} == refusals(CHAMPION, LOG, in_stock=[])
    assert {"titles changed"} == refusals(CHAMPION, LOG, titles=[f"Thing {each}" for each in np.roll(ITEMS, 1)])


def test_events_posted_beside_an_old_log_blind_no_check():
    posted = visits([1800], per_day=15, seed=3)
    log = pd.concat([PAST, posted])
    assert not refusals(CHAMPION, log)
    assert "rows lost" in refusals(CHAMPION, log[log["day"] >= 45])
    assert "titles lost" in refusals(CHAMPION, log, described=np.union1d(ITEMS[:9], posted["item"]))

    champion, today = champion_of(log), pd.concat([log, NEWEST])
    assert not refusals(champion, today)
    assert "new rows astray" in refusals(champion, pd.concat([log, randomised(NEWEST, 1)]))
    assert "newest rows lost" in refusals(champion, log[~log["day"].between(TODAY - 2, TODAY)])
    change = Change(champion, dataset_of(today), {})
    assert change.is_new.sum() == len(NEWEST)
    assert new_queries(change) is not None


def test_ids_that_the_release_stored_with_a_point_are_todays():
    assert not refusals(champion_of(PAST.assign(user=PAST["user"] + ".0"), timed=False), LOG)


@pytest.mark.parametrize("n_users", range(2, 10))
def test_one_user_may_leave_however_few_there_are(n_users):
    log = visits(range(TODAY), range(n_users - 1), per_day=5)
    assert not refusals(champion_of(log), log, Past({}, departed=1))
    assert "users lost" in refusals(champion_of(log), log, Past({}, departed=2))


def test_links_may_be_diluted_but_not_lost():
    past, grown = Past({LINK_RATE: 0.9}), pd.concat([LOG, purchases([1], [np.char.add("9", ITEMS)])])
    assert not refusals(CHAMPION, grown, past, link_rate=0.45)
    assert refusals(CHAMPION, LOG, past, link_rate=0.45) == {"links lost"}


@pytest.mark.parametrize(
    ("harm", "finding"),
    [
        (lambda log, day: randomised(log, 0.02, day), "rows rewritten"),
        (lambda log, day: log.sample(frac=0.95, random_state=day), "rows lost over time"),
        (lambda log, day: log[log["user"].astype(int) >= 32 * (day + 1)], "users lost over time"),
    ],
)
def test_slow_harm_cannot_walk_the_baseline(harm, finding):
    log, past, days = PAST, Past({}), []
    for day in range(3):
        champion, log = champion_of(log), harm(log, day)
        found = judge(champion, log, past)
        past = Past({each.name: each.share for each in found})
        days.append({each.name for each in found if each.problem})
    assert not days[0]
    assert finding in days[2]


def test_growth_makes_up_for_daily_deletions():
    log, past = PAST, Past({})
    for day in range(12):
        champion, arrivals = champion_of(log), visits([TODAY + day], range(1000 + 15 * day, 1015 + 15 * day), seed=day)
        log = pd.concat([log[log["user"].astype(int) >= 10 * (day + 1)], arrivals])
        found = judge(champion, log, past)
        assert not [each.problem for each in found if each.problem]
        past = Past({each.name: each.share for each in found})


@given(st.lists(st.integers(-2, 5)), st.lists(st.integers(-2, 5)))
def test_each_event_has_its_own_counterpart_while_any_is_left(keys, others):
    places = {value: [place for place, other in enumerate(others) if other == value] for value in keys}
    expected = [places[value].pop(0) if places[value] else -1 for value in keys]
    assert _counterparts(np.array(keys, int), np.array(others, int)).tolist() == expected
