import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.assets.erasure.deletions import deleted_users
from kgrec.assets.erasure.hashed import HashedIds
from kgrec.models.data.interactions import DAY

REGULARS = [(f"regular {user}", day) for user in range(100) for day in range(1, 31)]
VISITORS = [(f"visitor {day}.{n}", day) for day in range(1, 31) for n in range(4)]


def deleted(before, today):
    """A row is a user and a day, which also names its item."""
    tables = (
        pa.table(
            {
                "user": [user for user, _ in rows],
                "item": [str(day) for _, day in rows],
                "time": pa.array([day and day * DAY for _, day in rows], pa.int64()),
            }
        )
        for rows in (before, today)
    )
    return deleted_users(*tables)


@pytest.mark.parametrize("rows", [REGULARS + VISITORS, VISITORS])
@pytest.mark.parametrize("days", [range(1, 31), range(2, 31), range(1, 30), range(9, 31)])
def test_those_who_fall_off_an_end_are_not_deleted(rows, days):
    assert deleted(rows, [(user, day) for user, day in rows if day in days and user != "visitor 15.0"]) == {
        "visitor 15.0"
    }


@pytest.mark.parametrize("day", [0, 15, 99, None])
def test_a_user_is_deleted_wherever_their_rows_lay(day):
    assert deleted([*REGULARS, ("gone", day)], REGULARS) == {"gone"}


def test_a_broken_source_deletes_nobody():
    assert deleted(REGULARS, REGULARS[: len(REGULARS) * 3 // 4]) == set()
    assert deleted(REGULARS, [(f"#{user}", day) for user, day in REGULARS]) == set()


def test_a_cut_that_takes_only_a_few_users_whole_deletes_nobody():
    rows = REGULARS + VISITORS[40:44]
    kept = [rows[place] for place in np.random.default_rng(0).permutation(len(REGULARS))[:2250]]
    assert deleted(rows, kept) == set()
    assert len(deleted(rows, REGULARS)) == 4


def test_a_few_users_with_many_of_the_rows_are_not_deleted_but_one_is():
    heavy = [(f"heavy {user}", 15) for user in range(4) for _ in range(400)]
    assert deleted(REGULARS + heavy, REGULARS) == set()
    assert deleted(REGULARS + heavy[:400], REGULARS) == {"heavy 0"}


def test_a_stray_date_does_not_hide_a_window():
    rows = [*REGULARS, *VISITORS, ("mistyped", -5000)]
    assert deleted(rows, [(user, day) for user, day in rows if day != 1]) == set()


def test_a_deletion_is_seen_where_rows_have_no_times():
    rows = [(user, None) for user, _ in REGULARS]
    assert deleted([*rows, ("gone", None)], rows) == {"gone"}


@given(st.text(min_size=1).map(str.strip).filter(bool), st.sampled_from(["{}", "a,{},5", '{{"user": "{}"}}', "5\t{}"]))
def test_an_id_is_found_in_a_line_whatever_its_characters(user, line):
    assert HashedIds.of([user]).is_named_in(line.format(user))


def test_a_whole_number_is_one_id_with_or_without_its_point():
    assert "17850" in HashedIds.of(["17850.0"]) and "17850.0" in HashedIds.of(["17850"])
    assert "17850.5" not in HashedIds.of(["17850"])
    assert deleted([*REGULARS, ("17850.0", 9)], [*REGULARS, ("17850", 9)]) == set()


def test_a_short_id_costs_a_message_only_its_quotations():
    ids, other = HashedIds.of(["7"]), "Line 7 is malformed: '17,i7'"
    assert (
        ids.without_quotes(f"The file's line 7: 'quoting '7,i1''.\n{other}") == f"The file's line 7: [erased].\n{other}"
    )
