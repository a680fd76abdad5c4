import pytest

from kgrec.models.errors import KgrecError
from tests.support.raw_files import ratings

LOG = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country,Event Type
C9,A,damaged,-1,2024-01-01,9,7.0,France,Return
2,A,Mug,2,2024-01-03,"$1,299.00",,Italy, PURCHASE
1,A,Mug,1,2024-01-02,,8.0,France,
3,A,Mug,1,2024-01-04,5,8.0,France,view
"""


def test_a_shops_log_needs_no_settings():
    result = ratings(LOG)
    assert result.rows("ratings", "user", "event", "quantity", "session") == [
        ("7", "return", -1, "C9"),
        (None, "purchase", 2, "2"),
        ("8", None, 1, "1"),
        ("8", "view", 1, "3"),
    ]
    assert result.rows("item_columns") == [("A", "Mug", 1299)]
    assert (result.summary.counts["anonymous"], result.summary.counts["unused columns"]) == (1, ["Country"])
    assert "user (CustomerID)" in result.summary.notes[0]
    assert not result.summary.warnings


def test_a_reviews_title_is_not_the_items():
    result = ratings("user,item,title\n1,A,Great\n2,A,Awful\n")
    assert (result.tables["item_columns"].column_names, result.summary.counts["unused columns"]) == (
        ["item"],
        ["title"],
    )


def test_null_is_anonymous_only_among_numbers():
    result = ratings("user,item\nNA,1\nNULL,1\n17,2\n")
    assert result.rows("ratings", "user") == [(None,), (None,), ("17",)]
    assert "anonymous" in result.summary.warnings[0]
    assert ratings("user,item\nNA,1.0\nbo,1.5\n").rows("ratings", "user", "item") == [("NA", "1.0"), ("bo", "1.5")]


def test_rows_need_a_user_or_a_session():
    assert ratings("session_id,item\ns,1\n").rows("ratings", "user", "session") == [(None, "s")]
    with pytest.raises(KgrecError, match="no row has a user or a session"):
        ratings("user,item\n,1\n")


def test_a_total_is_no_item_but_a_band_may_be_called_so():
    for total in (",Total,9", "TOTAL:,,9"):
        assert ratings(f"user,item,plays\nu,Total,4\nu,Blur,5\n{total}\n").rows("ratings", "item") == [
            ("Total",),
            ("Blur",),
        ]


def test_an_id_that_a_spreadsheet_rounded_is_rejected():
    assert ratings("user,item\nu,9.78E+12\nu,1\n").rows("ratings", "item") == [("1",)]


@pytest.mark.parametrize("columns", [{"time": "when"}, ["user", "item", "time"]])
def test_a_named_column_must_yield_something(columns):
    with pytest.raises(KgrecError, match=r"time column .* is empty in every row"):
        ratings("user,item,when\n1,2,\n1,3,NULL\n", columns=columns)


@pytest.mark.parametrize(
    ("where", "lines"),
    [
        ("country = 'France' and Quantity > 0", ["1", "3"]),
        ("time >= '2024-01-03' and user is not null", ["3"]),
        ("unit_price > 100 or `Event Type` = 'Return'", ["C9", "2"]),
    ],
)
def test_a_row_filter(where, lines):
    assert ratings(LOG, where=where).rows("ratings", "session") == [(line,) for line in lines]


@pytest.mark.parametrize(
    ("where", "message"), [("contry = 'x'", "Did you mean 'Country'"), ("item = 'B'", "no row passes")]
)
def test_a_mistaken_row_filter(where, message):
    with pytest.raises(KgrecError, match=message):
        ratings(LOG, where=where)


@pytest.mark.parametrize(
    ("name", "rows", "anonymous", "role"),
    [("online-retail", 541_909, 135_080, "quantity"), ("deskdrop", 72_312, 0, "event")],
)
def test_real_logs(real_data, name, rows, anonymous, role):
    summary = ratings(real_data / name / "events.csv.gz").summary
    assert (summary.rows_out, summary.counts["anonymous"], summary.warnings) == (rows, anonymous, [])
    assert summary.counts["columns"].keys() >= {"time", "session", role}


def test_quantities_follow_the_files_decimal_mark_and_an_accountants_signs():
    content = "user;item;price;qty\n" + "".join(f"u;i;2,55;{cell}\n" for cell in ("1.200", "(2)", "3-", "−4"))
    assert ratings(content).rows("ratings", "quantity") == [(1200,), (-2,), (-3,), (-4,)]
