import pyarrow as pa
import pytest

from kgrec.assets.events.merging import append_events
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
