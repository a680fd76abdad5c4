from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.errors import KgrecError
from tests.support.raw_files import ratings

MOMENTS = [datetime(2024, 3, 25, 13, 45, tzinfo=UTC), datetime(2024, 2, 1, 6, 0, tzinfo=UTC)]


def read(role, cells, **settings):
    content = f"user\titem\t{role}\n" + "".join(f"u\ti\t{cell}\n" for cell in cells)
    column = "rating" if role == "rating" else "time"
    return [value for (value,) in ratings(content, **settings).rows("ratings", column)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4,5", "1.234", "1.234,5"], [4.5, 1234, 1234.5]),
        (["4.5", "1,234", "1,234,567"], [4.5, 1234, 1234567]),
        (["1 234 567", "1e3", "-1", ""], [1234567, 1000, -1, None]),
        (["4.125", "3"], [4.125, 3]),
    ],
)
def test_numbers(cells, expected):
    assert read("rating", cells) == expected


@pytest.mark.parametrize(("cell", "decimal"), [("13,883", "."), ("13.883", ",")])
def test_an_ambiguous_mark_asks_for_the_option(cell, decimal):
    with pytest.raises(KgrecError, match=rf"line 3: .*'{cell}'.*`decimal`"):
        read("rating", ["351", cell])
    assert read("rating", ["351", cell], decimal=decimal) == [351, 13883]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%Y%m%d%H%M%S",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_date_spellings(form):
    assert read("time", [moment.strftime(form) for moment in MOMENTS]) == [m.timestamp() * 1000 for m in MOMENTS]


def test_a_spreadsheets_days_are_dates_only_where_something_says_so():
    assert read("date", [45323]) == read("time", ["20240201"]) == [1706745600000]
    assert read("time", [45323.25]) == [MOMENTS[1].timestamp() * 1000]
    assert read("time", [45323]) == [45323000]


def test_an_ambiguous_date_asks_for_the_option():
    with pytest.raises(KgrecError, match=r"line 2: .*'01/02/2024'.*`day_first`"):
        read("time", ["01/02/2024"])
    assert read("time", ["01/02/2024"], day_first=True) == read("time", ["2024-02-01"])
    assert read("time", ["01/02/2024"], day_first=False) == read("time", ["2024-01-02"])


@pytest.mark.parametrize("cell", ["2024-02-30", "March", "1e400", "2024-02-01 10:00 XYZ"])
def test_what_is_no_date_is_rejected(cell):
    assert read("time", ["2024-02-01", cell]) == [1706745600000]


@given(st.integers(200_000_000, 4_000_000_000), st.sampled_from([1, 10**3, 10**6, 10**9]))
def test_any_unit_of_time_gives_milliseconds(seconds, unit):
    assert read("time", [seconds * unit]) == [seconds * 1000]


@pytest.mark.parametrize(
    "cell",
    [
        "2024/02/01 7:00:00 AM GMT+1",
        "2024/02/01 01:00:00 AM UTC-5",
        "2024-02-01 11:30 UTC+05:30",
        "Thu Feb 01 2024 07:00:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_an_offset_after_gmt_is_ahead_of_it(cell):
    assert read("time", [cell]) == [MOMENTS[1].timestamp() * 1000]


def test_noon_first_leaves_the_afternoon_in_place():
    noon, one = read("time", ["2024/02/01 12:00:00 PM GMT+1", "2024/02/01 01:00:00 PM GMT+1"])
    assert one - noon == 3_600_000


@pytest.mark.parametrize("cell", ["-70000000000", "9e10", "9999-12-31", "0001-01-01T00:00:00Z"])
def test_a_time_far_out_of_range_is_rejected(cell):
    assert read("time", ["1706745600", cell]) == [1706745600000]
