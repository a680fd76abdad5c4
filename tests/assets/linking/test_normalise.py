import html

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.assets.linking.normalise import LONGEST_TITLE, match_key
from kgrec.assets.linking.variants import read_name, read_title

WORDS = st.lists(st.text("bcdfgklmrs", min_size=2, max_size=8), min_size=1, max_size=6).map(" ".join)
SCRAPS = ["(", ")", "[", "]", ": ", " - ", ", the", " dvd", " edition", " aka ", "1999", " ii", "&amp;", "/", "é", "千"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Lighthouse, The", "The Lighthouse"),
        ("Quiet Street, A: Nightfall", "A Quiet Street - Nightfall"),
        ("Été, L'", "L’ete"),
        ("Salt &amp;amp; Stone", "Salt and Stone"),
        ("Salt 'n' Stone", "Salt + Stone"),
        ("Harbour Part II", "Harbour 2"),
        ("Harbour: Vol. Five", "Harbour V"),
        ("Twenty-One Nights", "21 Nights"),
        ("One Hundred and Two Cats", "102 Cats"),
        ("The Thirteenth Tide", "13th Tide"),
        ("Doctor Fog versus L.A.", "Dr. Fog vs. LA"),
        ("X-Ray Bay", "Xray Bay"),
        ("9½ Tides™", "9 1/2 Tides"),
        ("Eight and a Half Tides", "8½ Tides"),
        ("A Thousand Tides", "1,000 Tides"),
        ("Half of a Million Tides", "Half of 1 Million Tides"),
        ("The Twenty-First Tide", "21st Tide"),
        ("$5 a Tide", "Five Dollars a Tide"),
        ("100% Salt @ Sea", "One Hundred Per Cent Salt at Sea"),
        ("Ca$h Tide", "Cash Tide"),
    ],
)
def test_spellings_of_one_title_share_a_key(one, other):
    assert match_key(one) == match_key(other)


@pytest.mark.parametrize(
    ("one", "other"), [("Harbour", "Harbour II"), ("Harbour IV", "Harbour VI"), ("The", "A"), ("?", "$"), ("海", "山")]
)
def test_other_titles_have_other_keys(one, other):
    assert match_key(one) != match_key(other)


@given(WORDS, st.sampled_from([str.upper, html.escape, "The {}".format, "{}, The".format, "  {}!".format]))
def test_keys_ignore_case_articles_and_punctuation(title, change):
    assert match_key(change(title)) == match_key(title)


@given(WORDS, st.lists(st.sampled_from([" [VHS]", " (Two-Disc Edition)", " Blu-ray", " - Director's Cut"]), max_size=3))
def test_packaging_leaves_the_title_and_its_year(title, packaging):
    read = read_title(f"{title} (1987){''.join(packaging)}")
    assert read.year == 1987
    assert match_key(title) in [variant.key for variant in read.variants]


@given(st.text() | st.lists(st.sampled_from(SCRAPS) | WORDS, max_size=60).map("".join))
def test_any_text_has_a_bounded_number_of_bounded_variants(text):
    variants = read_title(text).variants + read_name(text)[0]
    assert len(variants) < 1000
    assert all(0 < len(variant.key) <= 2 * LONGEST_TITLE for variant in variants)
