import pytest

from kgrec.models.errors import KgrecError
from tests.support.raw_files import staged

ALBUM = '''@prefix : <http://e/> .
:a a :Album ;
  :name """Harbour
Lights"""@en, "Hafen"@de ;
  :artist :b, [ :name "Ann" ] .
:Album <http://www.w3.org/2000/01/rdf-schema#subClassOf> :Work .
'''


@pytest.mark.parametrize("name", ["g.ttl", "g.txt"])
def test_turtle(name):
    result = staged(ALBUM, name)
    assert {name for (name,) in result.rows("names", "name")} == {"Harbour\nLights", None, "Ann"}
    assert sorted(result.rows("edges", "tail")) == [("_:0.b0",), ("http://e/b",)]
    assert result.rows("subclasses") == [("http://e/Album", "http://e/Work")]


def test_a_list_of_objects_on_one_line_is_turtle_too():
    assert len(staged("@prefix : <http://e/> .\n" + ":a :p :b .\n" * 99 + ":a :p :c, :d .\n").rows("edges")) == 3


def test_a_syntax_error_names_its_line():
    with pytest.raises(KgrecError, match=r"not valid Turtle.*line 5"):
        staged(ALBUM.replace(":b,", "??,"))


def test_a_row_filter_on_a_dump():
    assert staged(ALBUM, where="tail != 'http://e/b'").rows("edges", "tail") == [("_:0.b0",)]


def test_the_values_of_a_sparql_result():
    rows = [
        "?s ?p ?o",
        "wd:Q1 wdt:P279 wd:Q2",
        'wd:Q1 rdfs:label "Kites"@en',
        'wd:Q1 rdfs:label "Drachen"@de',
        'wd:Q1 wdt:P9 "5"^^xsd:int',
    ]
    result = staged("\n".join(rows).replace(" ", "\t"))
    assert set(result.rows("names", "name")) == {("Kites",), (None,)}
    assert (result.rows("edges"), result.rows("subclasses")) == ([("Q1", "P279", "Q2")], [("Q1", "Q2")])
