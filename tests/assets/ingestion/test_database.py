import sqlite3
from contextlib import closing

import pytest
import sqlalchemy
from pydantic import ValidationError

from kgrec.assets.ingestion import database
from kgrec.assets.ingestion.settings import RatingsSource
from kgrec.assets.ingestion.sources import source_state
from kgrec.models.errors import KgrecError
from tests.support.raw_files import items, ratings
from tests.support.stores import postgres_server

TABLES = """
create table orders (customer_id bigint, sku text, quantity numeric, ordered_at timestamptz, order_id uuid);
insert into orders values
  (null, '007', 351, null, null),
  (9007199254740993, 'A%', 13.883, '2024-02-01 07:00+01', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11');
create table products as select '007' sku, 'Pen' title, 1.50 price, false in_stock, array['a, b', 'c'] tags;
"""


@pytest.fixture(scope="module")
def engine():
    with postgres_server() as url:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")
        run(engine, TABLES)
        yield engine


@pytest.fixture
def shop(engine, monkeypatch):
    monkeypatch.setenv("SHOP_PW", engine.url.password)
    return f"postgresql://kgrec:${{SHOP_PW}}@127.0.0.1:{engine.url.port}/shop"


def run(engine, statements):
    with engine.connect() as connection:
        connection.execution_options(no_parameters=True).exec_driver_sql(statements)


def test_typed_rows_in_batches(shop, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 1)
    result = ratings({}, database=shop, query="select * from orders where sku like '%' and '1:x' <> ''")
    assert result.rows("ratings", "user", "item", "quantity", "time", "session") == [
        (None, "007", 351, None, None),
        ("9007199254740993", "A%", 13.883, 1706767200000, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ]
    result = items({}, database=shop, query="select * from products;")
    assert result.rows("item_columns", "available", "price", "tags") == [(False, 1.5, ["a, b", "c"])]


def test_a_change_shows_and_a_query_changes_nothing(engine, shop, tmp_path):
    source = RatingsSource(database=shop, query="select * from products")
    state = source_state(source, tmp_path)
    with pytest.raises(KgrecError):
        ratings({}, database=shop, query="delete from products returning *")
    assert source_state(source, tmp_path) == state
    run(engine, "update products set title = 'Nib'")
    assert source_state(source, tmp_path) != state


@pytest.mark.parametrize("form", ["{}", "{}?no_such_option=1", "x{}", "{}/absent"])
@pytest.mark.parametrize("whole", [False, True])
def test_no_failure_shows_the_password(shop, monkeypatch, form, whole):
    url = form.format(shop)
    monkeypatch.setenv("SHOP_PW", "wr0ng@pass/word")
    monkeypatch.setenv("SHOP", url.replace("${SHOP_PW}", "wr0ng-password"))
    with pytest.raises(KgrecError, match="the query: reading failed") as failure:
        ratings({}, database="${SHOP}" if whole else url, query="select 1")
    assert "wr0ng" not in str(failure.value)
    assert failure.value.__context__ is None


def test_mistakes_are_named(shop):
    for url, query, cause in [
        (shop, "select * from odrers", '"odrers" does not exist'),
        (shop, "select * from orders where false", "no rows"),
        (shop, "select 1 sku, 2 sku, 3 user_id", "both 'sku' and 'sku'"),
        ("${NOT_SET}", "select 1", "NOT_SET is not set"),
    ]:
        with pytest.raises(KgrecError, match=cause):
            ratings({}, database=url, query=query)


@pytest.mark.parametrize("url", ["postgresql://me:pw@127.0.0.1/shop", "postgresql://127.0.0.1/shop?password=pw"])
def test_a_password_in_the_settings_is_refused(url):
    with pytest.raises(ValidationError, match="Put it in the environment"):
        RatingsSource(database=url, query="select 1")


def test_sqlite_is_read_only(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my shop.db")) as connection:
        connection.executescript("create table log (user, item); insert into log values (1, 'a'), ('u', 2.0)")
    url = f"sqlite:///{tmp_path}/my shop.db"
    assert ratings({}, database=url, query="select * from log").rows("ratings", "user", "item") == [
        ("1", "a"),
        ("u", "2"),
    ]
    for other, query in [(url, "drop table log"), (url + "x", "select 1")]:
        with pytest.raises(KgrecError, match=r"readonly|unable to open"):
            ratings({}, database=other, query=query)
