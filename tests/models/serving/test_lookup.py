from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.errors import KgrecError
from kgrec.models.serving.lookup import ItemLookup, as_id
from tests.support.served import served_bundle, with_titles

TITLES = {
    0: "Matrix, The (1999)",
    1: "Amélie (Fabuleux destin d'Amélie Poulain, Le) (2001)",
    2: "Titanic (1953)",
    3: "Titanic (1997)",
    4: "i005",
    6: "千と千尋の神隠し",
    7: "Star Wars: Episode IV - A New Hope (1977)",
    8: "?",
    118: "Heat [VHS]",
    119: "Heat [DVD]",
}


@pytest.fixture(scope="module")
def lookup():
    return ItemLookup(with_titles(served_bundle(), TITLES).catalogue, popularity=np.arange(120))


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("the matrix", 0),
        ("The Matrix (1999)", 0),
        ("AMELIE", 1),
        ("Amelie (2001)", 1),
        ("titanic 1997", 3),
        ("i005", 5),
        ("千と千尋の神隠し", 6),
        ("?", 8),
        ("Heat [VHS]", 118),
        ("Heat", 119),
    ],
)
def test_an_item_is_found_as_people_write_it(lookup, name, number):
    assert lookup.require(name) == number


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Titanic", r"2 items are called 'Titanic'.*1997\)' \(id i003\) or .*\(id i002\)"),
        ("The Matirx", r"Did you mean 'Matrix, The \(1999\)'"),
        ("star wars", "Did you mean 'Star Wars: Episode IV"),
        ("", "No item has the id or title ''.$"),
    ],
)
def test_nothing_is_guessed(lookup, name, message):
    with pytest.raises(KgrecError, match=message):
        lookup.require(name)


@given(st.text() | st.just("(" * 100_000))
def test_any_text_is_found_or_refused_briefly(lookup, name):
    assert len(" ".join(lookup.find_all(name, "liked").notes)) < 1000


def test_an_unknown_numeric_id_is_not_taken_for_a_title():
    catalogue = with_titles(served_bundle(), {5: "300 (2006)"}).catalogue
    ids = [str(number) for number in range(120)]
    numbered = ItemLookup(replace(catalogue, items=Vocabulary(ids), node_ids=ids), np.zeros(120))
    assert numbered.find_all(300, "liked").notes == (
        "No item has the id or title '300'. Did you mean '300 (2006)' (id 5)?",
    )
    assert ItemLookup(catalogue, np.zeros(120)).require("300") == 5


def test_many_misses_are_counted(lookup):
    found = lookup.find_all(["i001", *(f"gone {n}" for n in range(1200))], "liked")
    assert (found.numbers.tolist(), len(found.unknown), len(found.notes)) == ([1], 1200, 6)
    assert found.notes[-1] == "In all, 1,200 liked items were not found."


def test_whole_numbers_stand_for_their_digits():
    values = ["007", 7, np.int64(7), 7.0, 2**63 + 1]
    assert list(map(as_id, values)) == ["007", "7", "7", "7", "9223372036854775809"]


@pytest.mark.parametrize("value", [True, 1.5, float("nan"), float("inf"), 2.0**60, None, b"7", ["7"]])
def test_other_values_are_not_ids(value):
    with pytest.raises(KgrecError, match="not an id"):
        as_id(value)
