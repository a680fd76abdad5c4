import csv
import io
from contextlib import suppress
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from kgrec.assets.ingestion import text
from kgrec.models.errors import KgrecError
from tests.support.raw_files import items, links, ratings

IDS = st.text("ab07é,;|\t\"'\\ \n", min_size=1, max_size=6).map(lambda middle: f"x{middle}y")
NOISE = st.lists(st.sampled_from([*"ab1.,;|\t\"'\\ \n\r{}[]:\0", "::", "user", "item", "title", "entity", "é"]))


@given(
    st.lists(st.tuples(IDS, IDS), min_size=1, max_size=12),
    st.sampled_from(",;"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(60, 200),
)
def test_whatever_csv_writes_is_read_back_wherever_the_blocks_end(pairs, separator, quoting, line_end, block_bytes):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator=line_end).writerows(
        [("user", "item"), *pairs]
    )
    with patch.object(text, "BLOCK_BYTES", block_bytes):
        assert ratings(buffer.getvalue()).rows("ratings", "user", "item") == pairs


@given(st.sampled_from(["", "user,item,title,entity,rating,time\n", '{"user": 1, "item": 2, "entity": 3}\n']), NOISE)
def test_noise_is_accounted_for_or_refused(start, pieces):
    for read in (ratings, items, links):
        with suppress(KgrecError):
            result = read(start + "".join(pieces), max_reject_share=1)
            assert len(result.rows("rejects")) == result.summary.counts["rejected"]


def test_quotes_in_a_tab_separated_file_may_be_text():
    content = 'id\tname\n1\t"Weird Al" Yankovic\n2\t"open\n3\t12" single"\n4\t"said ""so"""\n'
    assert items(content).rows("items", "title") == [
        ('"Weird Al" Yankovic',),
        ('"open',),
        ('12" single"',),
        ('said "so"',),
    ]


def test_lines_are_numbered_through_blank_lines_and_long_records():
    content = 'Title\nuser,item,note\n\n1,2,"a\nb\nc"\n\n3,,x\n'
    assert ratings(content).rows("rejects", "line", "text") == [(8, "3,,x")]
