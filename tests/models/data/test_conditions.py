from datetime import UTC, datetime

import pyarrow as pa
import pytest

from kgrec.models.data.conditions import Condition
from kgrec.models.errors import KgrecError

TABLE = pa.record_batch(
    {
        "price": [5.0, 25.0, None],
        "brand": ["Acme", "O'Neil = and", None],
        "on sale": [True, False, None],
        "class": [["a", "b"], ["b"], []],
        "added": [datetime(2024, month, 1, tzinfo=UTC) for month in (1, 2, 3)],
    }
)


def passing(text):
    return [at for at, holds in enumerate(Condition(text).holds(lambda name, _: TABLE[name]).to_pylist()) if holds]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("price < 20 and brand = 'Acme'", [0]),
        ("brand != 'Acme'", [1, 2]),
        ("brand == 'O''Neil = and' OR price IS NULL", [1, 2]),
        ("-1 < price <= 2.5e1", [0, 1]),
        ("not (`on sale` or price > 20)", [2]),
        ("class = 'a'", [0]),
        ("'b' in class", [0, 1]),
        ("class not in ('a', 'z')", [1, 2]),
        ("added >= '2024-02-01'", [1, 2]),
        ("added > '2024-02-01T00:30:00+01:00'", [1, 2]),
    ],
)
def test_conditions(text, rows):
    assert passing(text) == rows


@pytest.mark.parametrize(
    "text",
    ["", "price <", "open('x')", "price < brand", "1 = 1", "price + 1 > 2", "price in ()", "(" * 999, "brand > 3"],
)
def test_what_is_no_condition_is_refused(text):
    with pytest.raises(KgrecError):
        passing(text)
