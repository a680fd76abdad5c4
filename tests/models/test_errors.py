import sqlite3

import pytest

from kgrec.models.errors import redacted, user_message


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at http://ada:s3cret@host:5000/api failed", "at http://host:5000/api failed"),
        ("postgresql://ada:s3/c@ret@host/db", "postgresql://host/db"),
        ("postgresql://host/db?user=ada&password=s3cret", "postgresql://host/db?user=ada&password="),
        ("https://token@host", "https://host"),
        ("http://host:5000/models/shop@champion", "http://host:5000/models/shop@champion"),
    ],
)
def test_a_uri_loses_its_password_and_nothing_else(text, shown):
    assert redacted(text) == shown


def test_a_damaged_database_is_the_users_to_mend(tmp_path):
    (tmp_path / "runs.db").write_text("not a database" * 100)
    with pytest.raises(sqlite3.DatabaseError) as raised:
        sqlite3.connect(tmp_path / "runs.db").execute("select * from runs")
    assert "is damaged" in user_message(raised.value)
