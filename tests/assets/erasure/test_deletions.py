import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.assets.erasure.deletions import deleted_users, spans
from kgrec.assets.erasure.hashed import HashedIds

REGULARS = [(f"regular {user}", day) for user in range(100) for day in range(1, 31)]
VISITORS = [(f"visitor {day}.{n}", day) for day in range(1, 31) for n in range(4)]


def deleted(before, today):
    tables = (
        pa.table(pd.DataFrame(rows, columns=["user", "time"]).astype({"time": "Int64"})) for rows in (before, today)
    )
    return deleted_users(*map(spans, tables))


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
