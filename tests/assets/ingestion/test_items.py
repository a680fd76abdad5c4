import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgrec.models.errors import KgrecError
from tests.support.raw_files import items

TOY_STORY = [("1", "Toy Story (1995)", None)]
GENRES = [("1", "genres", "Animation"), ("1", "genres", "Comedy")]


@pytest.mark.parametrize(
    "content",
    [
        "movieId,title,genres\n1,Toy Story (1995),Animation|Comedy\n",
        "1::Toy Story (1995)::Animation|Comedy\n",
        "1|Toy Story (1995)|01-Jan-1995||http://example.org/1|0|0|0|1|0|1" + "|0" * 13 + "\n",
        "item_id:token\tmovie_title:token_seq\tgenres:token_seq\n1\tToy Story (1995)\tAnimation Comedy\n",
        'id,Title,Genres\n1,Toy Story (1995),"Animation, Comedy"\n',
        'id,title,genres\n1,Toy Story (1995),"[Animation, Comedy]"\n',
        """id,title,genres\n1,Toy Story (1995),"[{'id': 3, 'name': 'Animation'}, {'name': 'Comedy'}]"\n""",
        '{"id": 1, "title": "Toy Story (1995)", "genres": ["Animation", "Comedy", "Comedy"]}\n',
    ],
)
def test_each_form_gives_the_same_tables(content):
    result = items(content)
    assert (result.rows("items"), result.rows("attributes")) == (TOY_STORY, GENRES)


def test_parquet_lists(tmp_path):
    table = pa.table({"item": [1], "title": ["Toy Story (1995)"], "genres": [["Animation", "Comedy"]]})
    pq.write_table(table, tmp_path / "items.parquet")
    assert items(tmp_path / "items.parquet").rows("attributes") == GENRES


def test_amazon_in_each_year():
    of_2014 = {
        "asin": "01",
        "salesRank": {"Movies": 3},
        "categories": [["Movies", "Drama"]],
        "related": {"also_bought": ["02"]},
    }
    result = items(f"{of_2014}\n{ {'asin': '02', 'title': 'Tom &amp; Jerry', 'brand': 'Acme, Inc.'} }\n")
    assert result.rows("items") == [("01", None, None), ("02", "Tom & Jerry", None)]
    assert result.rows("attributes", "value") == [("Movies",), ("Drama",), ("Acme, Inc.",)]

    details = {"Directors": "Ann Lee, Bo Day, Jr.", "Run time": "2 hours"}
    of_2023 = {"parent_asin": "B1", "title": None, "average_rating": 4.5, "details": details, "images": [{"a": "b"}]}
    assert items(json.dumps(of_2023)).rows("attributes") == [
        ("B1", "directors", "Ann Lee"),
        ("B1", "directors", "Bo Day, Jr."),
    ]


def test_only_the_works_year_is_a_year():
    books = '"ISBN";"Book-Title";"Year-Of-Publication"\n"01";"The \\"Best\\"";"2002"\n"02";"B";"0"\n'
    assert items(books).rows("items") == [("01", 'The "Best"', 2002), ("02", "B", None)]
    assert items("asin,title,release_date\nB1,Heat,2014-06-24\n").rows("items") == [("B1", "Heat", None)]


def test_which_columns_become_attributes():
    content = (
        "item,title,brand,imdbId,page,weight,about,colour\n"
        "1,A,Acme,tt01,http://example.org/1,3.5,a long story of many words that goes on and on,N/A\n"
    )
    assert items(content).rows("attributes") == [("1", "brand", "Acme")]
    assert items(content, attributes=["Weight"]).rows("attributes") == [("1", "weight", "3.5")]
    assert items(content, attributes=[]).rows("attributes") == []
    with pytest.raises(KgrecError, match=r"unknown column 'brnad'\. Did you mean 'brand'"):
        items(content, attributes=["brnad"])


def test_the_last_row_of_a_repeated_item_wins():
    result = items("item,title,brand\n1,Old,X\n1,New,Y\n")
    assert (result.rows("items", "title"), result.rows("attributes", "value")) == ([("New",)], [("Y",)])


def test_records_are_never_run_and_their_nesting_is_limited(tmp_path):
    marker = tmp_path / "ran"
    lines = [
        "{'asin': '1', 'title': '" + "[" * 99 + "'}",
        f"{{'asin': '2', 'title': open({str(marker)!r}, 'w')}}",
        '{"asin": "3", "title": ' + "[" * 50_000 + "]" * 50_000 + "}",
        '{"asin": "4", "title": "\\ud83d"}',
    ]
    result = items("\n".join(lines), max_reject_share=1)
    assert not marker.exists()
    reasons = [(2, "not valid JSON"), (3, "nested more than 32 deep"), (4, "half of a Unicode surrogate pair")]
    assert result.rows("rejects", "line", "reason") == reasons


@pytest.mark.parametrize(
    ("path", "count", "attributes"),
    [
        ("amazon-movies/products.csv", 7333, {"actors", "directors", "binding"}),
        ("ml-latest-small/movies.csv", 9125, {"genres"}),
        ("lastfm/artists.dat.gz", 17_632, set()),
    ],
)
def test_real_catalogues(real_data, path, count, attributes):
    summary = items(real_data / path).summary
    assert (summary.counts["with a title"], set(summary.counts["attributes"])) == (count, attributes)


@pytest.mark.parametrize(
    "cell",
    [
        "['Drama' 'War']",
        "('Drama', 'War')",
        "{Drama,War}",
        "{'Drama', 'War'}",
        'c("Drama", "War")',
        "[u'Drama', u'War']",
    ],
)
def test_list_spellings(cell):
    assert items(f"item\tgenres\n1\t{cell}\n2\tNA\n").rows("attributes", "value") == [("Drama",), ("War",)]


def test_commas_separate_where_the_parts_also_stand_alone():
    content = "item;country;director\n1;France, Italy;Lee, Ann\n2;France;Day, Bo\n"
    assert items(content).rows("item_columns", "country", "director") == [
        (["France", "Italy"], "Lee, Ann"),
        (["France"], "Day, Bo"),
    ]


def test_a_row_for_each_genre():
    result = items('?item\t?itemLabel\t?genre\n1\t"Heat"@en\tdrama\n2\tUp\t\n1\t"Heat"@en\tcrime\n')
    assert result.rows("item_columns", "title", "genre") == [("Up", []), ("Heat", ["drama", "crime"])]
    assert items({"1.csv": "item,brand\n1,X\n", "2.csv": "item,brand\n1,Y\n"}).rows("attributes", "value") == [("Y",)]


def test_columns_keep_their_names_and_types():
    content = (
        "sku,Price,stock,zip,isbn13,on sale,added,country_code,description\n"
        'a,"$1,299.00",3,00501,9780000000019,yes,2024-02-01,FR,Red; round\n'
        "b,$5,0,10001,,no,,IT,\nTotal,$1304,3,,,,,,\n"
    )
    result = items(content)
    first, second = result.tables["item_columns"].to_pylist()
    assert first.pop("added").isoformat() == "2024-02-01T00:00:00+00:00"
    assert first == {
        **{"item": "a", "available": True, "title": None, "year": None, "description": "Red; round", "Price": 1299},
        **{"stock": 3, "zip": "00501", "isbn13": 9780000000019, "on sale": True, "country_code": "FR"},
    }
    assert (second["available"], second["isbn13"]) == (False, None)
    assert result.summary.counts["attributes"] == {"country_code": 2}


@pytest.mark.parametrize(
    ("header", "yes", "no"),
    [("in_stock", "Y", "FALSE"), ("availability", "", "https://schema.org/OutOfStock"), ("sold_out", "0", "1")],
)
def test_availability(header, yes, no):
    result = items(f"item,{header}\n1,{yes}\n2,{no}\n")
    assert (result.rows("item_columns", "available"), result.rows("attributes")) == ([(True,), (False,)], [])


def test_an_isbn_written_as_a_formula():
    result = items('ISBN,Title\n"=""0000000019""",A\n"=""""",B\n"=""""",C\n')
    assert (result.rows("items", "item"), result.rows("rejects", "reason")) == ([("0000000019",)], [("no item",)] * 2)


def test_a_last_title_may_hold_the_separator():
    content = "1,1999,Up\n2,2004,Kites, Paper\n3,2005,Heat\n"
    assert items(content, columns=["item", "year", "title"]).rows("items", "title")[1] == ("Kites, Paper",)
    assert items(content, columns=["item", "note", "title"]).rows("rejects", "line") == [(2,)]


@pytest.mark.parametrize("settings", [{"attributes": ["brand"]}, {"columns": {"year": "made"}}])
def test_a_named_column_must_yield_something(settings):
    with pytest.raises(KgrecError, match=r"no values|no year"):
        items("item,brand,made\n1,N/A,long ago\n", **settings)


def test_a_written_date_is_a_time_and_no_fact_unless_it_is_ambiguous():
    result = items("item,added,made\n1,25 Mar 2024,01/02/2024\n")
    ((added, made),) = result.rows("item_columns", "added", "made")
    assert (added.date().isoformat(), made, result.rows("attributes")) == ("2024-03-25", "01/02/2024", [])
    assert "`day_first`" in result.summary.warnings[0]
