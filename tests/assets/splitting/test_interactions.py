import pandas as pd
import pytest

from kgrec.assets.splitting.interactions import binarise
from kgrec.assets.splitting.labels import star_threshold, top_rating
from kgrec.assets.splitting.settings import SplitSettings
from kgrec.assets.splitting.splits import split
from kgrec.assets.tables import read_traits
from kgrec.models.errors import KgrecError
from tests.support.stage_outputs import new_folder, sorted_rows, store


@pytest.fixture
def run(spark, tmp_path):
    def run(ratings, threshold=None, links=None, **more):
        source = store(tmp_path, ratings=ratings, catalogue=[(item, "") for item in "abcd"], links=links or [])
        out = new_folder(tmp_path)
        return binarise(spark, source, source, source if links else None, threshold, out, **more), out

    return run


def test_the_latest_rating_of_a_pair_meets_the_threshold(run):
    summary, out = run(
        [
            ("007", "a", 5, 20, None, None, 0),
            ("007", "a", 1, 10, None, None, 1),
            ("007", "b", 5, 10, None, None, 2),
            ("007", "b", 3.5, 10, None, None, 3),
            ("7", "a", 1, None, None, None, 4),
            ("7", "a", 4, None, None, None, 5),
            ("7", "c", None, None, None, None, 6),
        ],
        threshold=4,
    )
    rows = sorted_rows(out, "interactions")[["user", "item", "label"]].to_numpy().tolist()
    assert rows == [["007", "a", 1], ["007", "b", -1], ["7", "a", 1], ["7", "c", -1]]
    assert (summary.rows_in, summary.rows_out, summary.dropped) == (7, 4, {"repeated rating": 3})
    assert (summary.counts["users"], summary.counts["positives"]) == (2, 2)
    assert "no rating" in summary.warnings[0]
    assert {path.suffix for path in out.rglob("*")} == {".parquet", ".json"}


def test_labels_stay_and_unlinked_items_go(run):
    ratings = [("u", "a", None, None, 1), ("u", "b", None, None, 0), ("u", "c", None, None, 1)]
    summary, out = run(ratings, links=[("a", "e1"), ("a", "e2"), ("b", "e1"), ("c", ""), ("d", "e3")])
    assert sorted_rows(out, "interactions")["label"].tolist() == [1, 0]
    assert sorted_rows(out, "catalogue")["item"].tolist() == ["a", "b", "d"]
    assert summary.dropped == {"item with no entity": 1}


@pytest.mark.parametrize(
    ("ratings", "options", "message"),
    [
        ([("u", "a", 5)], {"threshold": 8}, "threshold of 8: the highest is 5"),
        ([("u", "a")], {"threshold": 4}, "no rating column"),
        ([("u", "a", None, None, 0)], {}, "label column"),
        ([("u", "a")], {"links": [("b", "e")]}, "no rating is left"),
        ([("u", "a", 1, 1, None, "train"), ("u", "a", 1, 1, None, "test")], {}, "'u' and item 'a' are in both"),
    ],
)
def test_unusable_ratings_fail_with_the_cause(run, ratings, options, message):
    with pytest.raises(KgrecError, match=message):
        run(ratings, **options)


def event(user, item, time, name=None, quantity=None, session=None):
    return user, item, None, time, None, None, time, name, quantity, session


def kept(out, *columns):
    return sorted_rows(out, "interactions").fillna({"user": ""})[list(columns)].to_numpy().tolist()


def test_every_event_stays_with_its_weight_and_unknown_types_are_named(run):
    log = [
        ("a", "purchase"),
        ("a", "view"),
        ("b", "add_to_cart"),
        ("c", "remove_from_cart"),
        ("d", "poke"),
        ("d", "zap"),
    ]
    summary, out = run([event("u", item, time, name) for time, (item, name) in enumerate(log)], events={"Zap": 2})
    assert kept(out, "item", "label", "weight") == [["a", 1, 5], ["a", 1, 1], ["b", 1, 3], ["d", 1, 2]]
    assert "'poke' (1)" in summary.warnings[0]
    assert read_traits(out).events == {"add_to_cart": 3, "purchase": 5, "view": 1, "zap": 2}


def test_a_log_of_unknown_event_types_asks_for_weights(run):
    with pytest.raises(KgrecError, match=r'ratings.events = \{ "4" = 1 \}'):
        run([event("u", "a", 1, "4")])


def test_a_whole_return_is_a_dislike_and_anonymous_rows_use_their_session(run):
    _, out = run(
        [
            *(event("u", "a", time, quantity=count) for time, count in [(1, 2), (1, 4), (2, -6)]),
            *(event("u", "b", time, quantity=count) for time, count in [(1, 6), (2, -1)]),
            event(None, "c", 3, quantity=1, session="s1"),
            event(None, "d", 4, quantity=1),
            event(None, "d", 5, quantity=-1),
        ]
    )
    assert sorted(kept(out, "user", "item", "label", "event", "quantity")) == [
        ["", "d", 1, "purchase", 1],
        ["session:s1", "c", 1, "purchase", 1],
        ["u", "a", -1, "return", -6],
        ["u", "a", 1, "purchase", 6],
        ["u", "b", 1, "purchase", 6],
    ]


@pytest.mark.parametrize(
    ("values", "threshold"),
    [
        ([1, 3, 4, 5, 5], 3.5),
        ([0.5, 4.5, 5], 3.5),
        ([2, 7, 10], 7),
        ([0, 1], 0.7),
        ([1, 1, 2, 5], None),
        ([3, 250], None),
    ],
)
def test_stars_get_a_threshold_and_counts_do_not(tmp_path, values, threshold):
    assert star_threshold(top_rating(store(tmp_path, ratings=[("u", "a", value) for value in values]))) == threshold


def test_one_star_is_no_like_by_default(run):
    summary, out = run([("u", "a", 1), ("u", "b", 5), ("u", "c", 5), ("u", "d", None)])
    assert kept(out, "label") == [[-1], [1], [1], [1]]
    assert "3.5 or more is a like" in summary.notes[0]


@pytest.mark.parametrize("stray", [4.2, 10, 80])
def test_a_stray_rating_moves_no_threshold(tmp_path, stray):
    ratings = [("u", "a", value) for value in [*[1, 3, 4, 4, 5] * 40, stray]]
    assert star_threshold(top_rating(store(tmp_path, ratings=ratings))) == 3.5


def test_a_posted_rating_leaves_a_plain_log_as_it_is(run):
    _, out = run([event("u", "a", 1), event("u", "a", 2), ("u", "b", 5, 3, None, None, 3, "rating")])
    assert kept(out, "item", "event") == [["a", "interaction"], ["a", "interaction"], ["b", "rating"]]


def test_only_a_purchases_quantity_counts_and_a_view_undoes_no_dislike(run):
    log = [("a", "cart", 1), ("a", "purchase", 1), ("a", "refund", 1), ("a", "view", 0), ("b", "view", 0)]
    log += [("b", "remove_from_cart", -1), ("c", "dislike", None), ("c", "cart", None), ("c", "view", None)]
    _, out = run([event("u", item, time, name, quantity) for time, (item, name, quantity) in enumerate(log)])
    assert [row[1:] for row in sorted(kept(out, "time", "item", "event", "label"))] == [
        *(["a", "cart", 1], ["a", "purchase", 1], ["a", "refund", -1], ["b", "view", 1]),
        *(["c", "dislike", -1], ["c", "cart", 1], ["c", "view", 1]),
    ]


def test_rating_again_in_the_test_period_changes_no_earlier_part(spark, tmp_path):
    def parts(*last):
        ratings = [(f"u{time % 5}", f"i{time}", 1 if time == 1 else 5, time) for time in range(40)]
        ratings += [("u2", "i2", 4, 3), *((user, item, stars, 50) for user, item, stars in last)]
        source = store(tmp_path, ratings=ratings, catalogue=[(f"i{number}", "") for number in range(99)])
        binarise(spark, source, source, None, 4, labelled := new_folder(tmp_path))
        summary = split(spark, labelled, SplitSettings(), out := new_folder(tmp_path))
        rows = pd.concat([sorted_rows(out, "splits"), sorted_rows(out, "low_ratings")]).dropna(subset="rating")
        assert summary.rows_in == len(rows)
        return rows[["part", "user", "item", "rating", "time"]].to_numpy().tolist()

    new, again = parts(("u0", "i90", 1), ("u1", "i91", 5)), parts(("u0", "i0", 1), ("u1", "i1", 5))
    assert [row for row in new if row[0] != "test"] == [row for row in again if row[0] != "test"]
    assert sorted(row for row in again if row[2] in ("i0", "i1", "i2")) == [
        *(["test", "u0", "i0", 1, 50], ["test", "u1", "i1", 5, 50]),
        *(["train", "u0", "i0", 5, 0], ["train", "u1", "i1", 1, 1], ["train", "u2", "i2", 4, 3]),
    ]
