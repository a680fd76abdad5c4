import pytest

from kgrec.assets.linking.links import link_items
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.spark import spark_session
from kgrec.models.errors import KgrecError
from tests.support.stage_outputs import film_graph, new_folder, sorted_rows, store

FILMS = [("1", "Night Ferry", 1950), ("2", "Night Ferry", 2010), ("7", "Tin Sky", 1999)]
PEOPLE = [("1", "director", "Ada Lind"), ("2", "director", "Bo Marsh")]


def no_spark():
    raise AssertionError("Spark is not needed here")


@pytest.fixture
def run(tmp_path):
    graph = film_graph(tmp_path, FILMS, PEOPLE)

    def run(items, given=(), attributes=(), facts=graph, spark=spark_session, earliest_year=None, **settings):
        source, out = store(tmp_path, catalogue=items, given_links=given, attributes=attributes), new_folder(tmp_path)
        summary = link_items(
            spark, source, source, facts, source, LinkingSettings(**settings), None, earliest_year, out
        )
        links = sorted_rows(out, "links")
        assert links.drop(columns=["entity_year", "runner_up_year"]).notna().all(axis=None)
        return summary, links, [tuple(row) for row in links[["item", "entity", "status"]].to_numpy()]

    return run


def test_every_item_gets_a_status_and_the_link_table_wins(run):
    titles = ["Tin Sky", "Tin Sky [VHS]", "Night Ferry", "Night Ferry", "Night Ferry (1950)", "Ada Lind", ""]
    items = [*zip("abcdefg", titles, strict=True), ("7", "Other"), *((item, "Tin Sky") for item in "xyz")]
    summary, links, rows = run(
        items,
        given=[("x", "1"), ("x", "2"), ("y", ""), ("z", "99")],
        attributes=[("d", "directors", "Bo Marsh")],
        earliest_year=1960,
    )
    assert rows == [
        ("7", "", "no match"),
        ("a", "7", "matched"),
        ("b", "7", "matched"),
        ("c", "", "ambiguous"),
        ("d", "2", "matched"),
        ("e", "", "too early"),
        ("f", "", "no match"),
        ("g", "", "no title"),
        ("x", "1", "given"),
        ("x", "2", "given"),
        ("y", "", "given none"),
        ("z", "99", "not in graph"),
    ]
    chosen = links.set_index("item").loc["d"]
    assert chosen[["title", "name", "runner_up", "runner_up_name"]].tolist() == [
        *["Night Ferry"] * 2,
        "1",
        "Night Ferry",
    ]
    assert chosen[["entity_year", "runner_up_year"]].tolist() == [2010, 1950]
    assert chosen["score"] > 0.9 > 0.1 > chosen["runner_up_score"]
    assert (summary.counts["matched"], summary.counts["linked items"]) == (3, 4)
    assert "'99'" in summary.warnings[0]


def test_links_by_id_or_by_table_start_no_spark(run):
    items = [("1", "Tin Sky"), ("2", "Tin Sky"), ("3", "Tin Sky")]
    by_id = run(items, given=[("2", "7")], spark=no_spark, method="same-id")[2]
    assert by_id == [("1", "1", "same id"), ("2", "7", "given"), ("3", "3", "not in graph")]
    by_table = run(items[:2], given=[("2", "7")], spark=no_spark, method="table")[2]
    assert by_table == [("1", "", "not in link table"), ("2", "7", "given")]


def test_without_a_graph_every_item_says_so(run):
    assert run([("a", "Tin Sky")], facts=None, spark=no_spark)[2] == [("a", "", "no graph")]


@pytest.mark.parametrize(
    ("title", "options", "message"),
    [
        ("Unheard Of", {}, r"no title matches a name among film\.film"),
        ("", {}, "the items have no titles"),
        ("Tin Sky", {"earliest_year": 2020}, "earliest_year"),
        ("Tin Sky", {"given": [("a", "m.07")]}, r"such as 'm\.07'"),
    ],
)
def test_no_links_at_all_fails_with_the_cause(run, title, options, message):
    with pytest.raises(KgrecError, match=message):
        run([("a", title)], **options)


def test_a_graph_without_names_asks_for_a_link_table(run, tmp_path):
    with pytest.raises(KgrecError, match=r"no names.*link table"):
        run([("a", "Tin Sky")], facts=store(tmp_path, names=[], years=[], edges=[("1", "r", "2")]), spark=no_spark)


@pytest.mark.parametrize("missing", ["NA", "#N/A", "NaN", "\\N"])
def test_a_missing_value_in_the_link_table_means_none(run, missing):
    links = run([("a", ""), ("b", "")], given=[("a", missing), ("b", "7")], spark=no_spark, method="table")[2]
    assert links == [("a", "", "given none"), ("b", "7", "given")]
