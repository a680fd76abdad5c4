import random

import pandas as pd
import pytest

from kgrec.assets.splitting.settings import SplitSettings
from kgrec.assets.splitting.splits import split
from kgrec.assets.tables import read_traits
from kgrec.models.data.interactions import DAY
from kgrec.models.errors import KgrecError
from tests.support.stage_outputs import new_folder, random_ratings, sorted_rows, store

PAIR = ["user", "item"]
ROWS = list(
    {
        (user, item): (user, item, 1 if rating > 2 else -1, None, rating, time, "rating", 1, None, line)
        for user, item, rating, time, _, _, line in random_ratings(3000)
    }.values()
)


@pytest.fixture
def run(spark, tmp_path):
    def run(rows=ROWS, n_items=400, method="random", **settings):
        source = store(tmp_path, interactions=rows, catalogue=[(f"i{number}",) for number in range(n_items)])
        out = new_folder(tmp_path)
        summary = split(spark, source, SplitSettings(method=method, **settings), out)
        return summary, sorted_rows(out, "splits"), sorted_rows(out, "low_ratings")

    return run


def is_balanced(splits, by):
    return (splits.groupby(by)["label"].mean() == 0.5).all()


def test_a_random_split_follows_the_protocol(run):
    summary, splits, low = run()
    everything = pd.concat([splits, low])
    assert not everything.duplicated(PAIR).any()
    assert everything["rating"].notna().sum() == len(ROWS)
    assert splits.loc[splits["label"] == 0, "rating"].isna().all()
    assert is_balanced(splits, "user")
    for table in (splits, low):
        shares = table["part"].value_counts(normalize=True).to_dict()
        assert shares == pytest.approx({"train": 0.6, "valid": 0.2, "test": 0.2}, abs=0.04)
    gates = splits.groupby("part")["gate"].mean().to_dict()
    assert gates == {"train": 0, "valid": pytest.approx(0.25, abs=0.05), "test": 0}
    assert (summary.rows_out, summary.dropped) == (len(splits), {"under the threshold": len(low)})


@pytest.mark.parametrize("method", ["random", "time", "leave-last-out"])
def test_partitions_and_row_order_leave_no_trace(run, spark, method):
    _, splits, low = run(method=method)
    many = {
        "spark.sql.shuffle.partitions": "16",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "2",
    }
    before = {key: spark.conf.get(key) for key in many}
    try:
        for key, value in many.items():
            spark.conf.set(key, value)
        _, other_splits, other_low = run(random.Random(0).sample(ROWS, len(ROWS)), method=method)
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)
    assert splits.equals(other_splits)
    assert low.equals(other_low)


def test_rows_stay_put_when_ratings_and_items_arrive_and_move_with_the_seed(run):
    _, early, _ = run(ROWS[:2000])
    _, late, low = run(n_items=420)
    both = early.merge(pd.concat([late, low]), on=PAIR)
    assert (both["part_x"] == both["part_y"]).all()
    assert len(both) > 0.99 * len(early)
    reseeded = early.merge(run(ROWS[:2000], seed=1)[1], on=PAIR)
    assert (reseeded["part_x"] == reseeded["part_y"]).mean() < 0.5


def test_a_time_split_cuts_all_users_at_two_dates(run):
    _, splits, low = run(method="time", ratios=(8, 1, 1))
    times = pd.concat([splits, low]).groupby("part")["time"]
    assert times.max()["train"] < times.min()["valid"] <= times.max()["valid"] < times.min()["test"]
    assert (splits["part"] == "train").mean() == pytest.approx(0.8, abs=0.005)
    assert is_balanced(splits, ["user", "part"])


def test_leave_last_out_keeps_a_positive_to_train_on(run):
    labels = {"long": [1, 1, -1, 1, -1, 1, -1], "one": [1], "two": [1, 1]}
    rows = [(user, f"i{at}", label, None, 1, at) for user in labels for at, label in enumerate(labels[user])]
    _, splits, low = run(rows, method="leave-last-out")
    assert splits[splits["label"] == 1].groupby("user")["part"].agg(list).to_dict() == {
        "long": ["train", "train", "valid", "test"],
        "one": ["train"],
        "two": ["train", "test"],
    }
    assert low["part"].tolist() == ["train", "valid", "test"]
    assert is_balanced(splits, ["user", "part"])


def test_supplied_rows_never_move_and_missing_validation_is_carved(run, tmp_path):
    rows = [(user, item, 1, "test" if time % 5 == 0 else "train") for user, item, _, _, _, time, *_ in ROWS]
    rows.append(("newcomer", "i1", 1, "test"))
    summary, splits, _ = run(rows)
    supplied = pd.DataFrame(rows, columns=[*PAIR, "liked", "given"]).merge(splits)
    assert set(zip(supplied["given"], supplied["part"], strict=True)) == {
        ("test", "test"),
        ("train", "train"),
        ("train", "valid"),
    }
    assert len(supplied) == len(rows)
    assert any(read_traits(file.parent).carved for file in tmp_path.rglob("*.json"))
    assert is_balanced(splits, ["user", "part"])
    assert summary.counts["users with no training positive"] == 1


def test_only_parts_without_labelled_negatives_get_sampled_ones(run):
    rows = [("u", "i0", 1, "train"), ("u", "i1", 1, "valid"), ("u", "i2", 1, "test")]
    _, splits, _ = run([*rows, ("u", "i3", 0, "test"), ("u", "i4", 0, "test")])
    assert splits[splits["label"] == 0].groupby("part").size().to_dict() == {"train": 1, "valid": 1, "test": 2}


def test_labelled_rows_get_no_more_negatives(run):
    summary, splits, _ = run([(user, item, max(label, 0)) for user, item, label, *_ in ROWS])
    assert (len(splits), summary.counts["sampled negatives"]) == (len(ROWS), 0)


def test_low_ratings_can_be_the_negatives(run):
    _, splits, low = run(low_ratings="negative")
    assert (len(splits), len(low)) == (len(ROWS), 0)
    assert ((splits["rating"] > 2) == splits["label"]).all()


def test_heavy_users_get_the_negatives_that_are_left(run):
    sizes = {"all": 60_000, "most": 50_000, "some": 20_000}
    rows = [(user, f"i{number}", 1) for user, size in sizes.items() for number in range(size)]
    summary, splits, _ = run(rows, n_items=60_000)
    assert splits[splits["label"] == 0].groupby("user").size().to_dict() == {"most": 10_000, "some": 20_000}
    assert not splits.duplicated(PAIR).any()
    assert summary.counts["positives with no unrated item left"] == 100_000


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([("u", "i0", 1)], {"method": "time"}, "needs a time on every rating"),
        ([("u", "i0", 1)], {"low_ratings": "negative"}, "no rating is under the threshold"),
        ([(*row[:5], 7) for row in ROWS], {"method": "time"}, "valid part .* share one time"),
        ([("u", f"i{number}", 1) for number in range(400)], {}, "rated every item"),
    ],
)
def test_impossible_splits_fail_with_the_cause(run, rows, settings, message):
    with pytest.raises(KgrecError, match=message):
        run(rows, **settings)


def log(days_and_items, event="purchase"):
    rows = [(f"u{user}", f"i{item}", day * DAY + user) for day, item in days_and_items for user in range(8)]
    return [(user, item, 1, None, None, time, event, 1) for user, item, time in rows]


def test_by_default_rows_with_times_are_split_by_time_and_the_run_says_so(run):
    summary, splits, _ = run(
        [*log((day, day) for day in range(20)), (None, "i1", 1, None, None, 0, "purchase", 1)], method=None
    )
    assert (summary.counts["method"], summary.counts["repeats"]) == ("time", False)
    assert summary.notes[0].startswith("Split by time: training ends at 1970-01-12")
    assert (splits[splits["part"] == "valid"].groupby("user")["gate"].nunique() == 1).all()
    assert splits["user"].isna().sum() == 1


@pytest.mark.parametrize("time", [None, 5])
def test_by_default_rows_with_no_times_or_one_are_split_at_random(run, time):
    summary, _, _ = run([(*row[:5], time) for row in ROWS], method=None)
    assert summary.notes[0].startswith("Split at random, since")


def test_lists_hold_repeats_where_people_come_back(run):
    summary, splits, _ = run(log((day, day % 3) for day in range(20)), method=None)
    assert summary.counts["repeats"]
    assert summary.notes[1].startswith("Lists may hold repeats: 82%")
    assert splits["label"].sum() == 8 * 20


def test_the_files_order_breaks_ties_under_leave_last_out(run):
    rows = [("u", f"i{item}", 1, None, None, 0, "rating", 1, None, line) for line, item in enumerate([7, 9, 3, 5])]
    _, splits, _ = run(rows, method="leave-last-out")
    assert splits[splits["label"] == 1].sort_values("line")["part"].tolist() == ["train", "train", "valid", "test"]


def test_a_time_before_the_year_one_does_not_stop_a_time_split(run):
    summary, _, _ = run([(*row[:5], row[5] - 7 * 10**13) for row in ROWS], method="time")
    assert summary.counts["train ends"].startswith("-")
