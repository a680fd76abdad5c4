import pyarrow as pa
import pytest

from kgrec.assets.events.merging import append_events, within_window
from kgrec.assets.tables import SCHEMAS, read_table, write_table
from kgrec.models.data.interactions import DAY

NOON, HOUR = 100 * DAY + DAY // 2, DAY // 24
POSTED = {"user": "u", "item": "i", "event": "view", "time": NOON}


def appended(folder, row, posted=POSTED):
    write_table(folder, "ratings", pa.Table.from_pylist([POSTED | row | {"line": 1}], SCHEMAS["ratings"]))
    count = append_events(folder, pa.Table.from_pylist([posted], SCHEMAS["ratings"]), first_line=2)
    rows = read_table(folder, "ratings").to_pylist()[1:]
    assert len(rows) == count
    return rows


@pytest.mark.parametrize(
    "row",
    [{}, {"time": NOON - 40_000}, {"time": 100 * DAY}, {"time": None}, {"event": None}, {"part": "test", "time": 1}],
)
def test_an_event_that_the_export_holds_counts_once(tmp_path, row):
    assert appended(tmp_path, row) == []


def test_so_does_an_anonymous_visitors(tmp_path):
    assert appended(tmp_path, {"user": None, "session": "s"}, POSTED | {"user": "session:s"}) == []


@pytest.mark.parametrize(
    "row", [{"time": NOON - HOUR}, {"time": 99 * DAY}, {"event": "purchase"}, {"user": "v"}, {"item": "j"}]
)
def test_any_other_event_is_added(tmp_path, row):
    assert [(each["time"], each["line"]) for each in appended(tmp_path, row)] == [(NOON, 2)]


def test_an_event_takes_the_form_of_the_files_rows(tmp_path):
    (row,) = appended(tmp_path, {"item": "j", "time": None, "part": "test"})
    assert (row["time"], row["part"]) == (None, "train")


@pytest.mark.parametrize("time", [None, 100 * DAY])
@pytest.mark.parametrize(
    ("row", "posted", "is_new"),
    [
        ({"rating": 5}, {"event": "rating", "rating": 1}, True),
        ({"rating": 5}, {"event": "rating", "rating": 5}, False),
        ({"rating": 5}, {"event": "dislike"}, True),
        ({}, {"event": "dislike"}, True),
        ({"quantity": 1}, {"event": "return", "quantity": -1}, True),
        ({"quantity": -1}, {"event": "return", "quantity": -1}, False),
        ({"quantity": 1}, {"event": "purchase"}, False),
        ({"rating": 5, "part": "train"}, {"event": "rating", "rating": 1}, True),
        ({"rating": 5, "part": "test"}, {"event": "rating", "rating": 1}, False),
    ],
)
def test_a_change_of_mind_is_no_repeat(tmp_path, time, row, posted, is_new):
    assert len(appended(tmp_path, {"event": None, "time": time} | row, POSTED | posted)) == is_new


def table(*rows):
    return pa.Table.from_pylist([POSTED | row for row in rows], SCHEMAS["ratings"])


def test_nor_is_a_change_back(tmp_path):
    write_table(tmp_path, "ratings", table({"event": None, "time": None, "rating": 5}))
    assert append_events(tmp_path, table(*({"event": "rating", "rating": stars} for stars in (5, 1, 5))), 2) == 2
    assert read_table(tmp_path, "ratings")["rating"].to_pylist() == [5, 1, 5]


def test_events_leave_with_the_files_window(tmp_path):
    write_table(tmp_path, "ratings", table({"time": 0}, *({"time": day * DAY} for day in range(50, 100))))
    posted = table({"time": 49 * DAY}, {"time": 50 * DAY}, {})
    assert within_window(tmp_path, posted) == posted[1:]
    assert append_events(tmp_path, posted[:0], 52) == 0
