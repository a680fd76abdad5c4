import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kgrec.assets.reporting.table import CHANGE, FIGURE, Column, Table, metric_name
from kgrec.models.system.text import printable

titles = st.text(st.sampled_from(list("ab 1=+-@,\"'|\\<>&*_`[]()!#$%{}~^\n\r\té\x01\x1b\x9b")), max_size=12)


def titled(title):
    return Table("t", "T", [Column("title", "Title"), Column("x", "X", CHANGE)], [{"title": title, "x": -0.5}])


@given(titles)
def test_a_title_stays_one_cell_of_text_in_csv(title):
    _, (cell, number) = csv.reader(io.StringIO(titled(title).csv(), newline=""))
    assert cell in (printable(title), f"'{printable(title)}")
    assert not cell.lstrip().startswith(("=", "+", "@"))
    assert number == "-0.5"


@given(titles)
def test_a_title_stays_one_cell_of_text_in_markdown(title):
    cells = [token for token in MarkdownIt().enable("table").parse(titled(title).markdown()) if token.type == "inline"]
    assert {child.type for cell in cells for child in cell.children} == {"text"}
    texts = ["".join(child.content for child in cell.children) for cell in cells]
    assert texts == ["Title", "X", " ".join(printable(title).split()), "-0.5000"]


@given(titles)
def test_a_title_brings_no_command_into_latex(title):
    cell, number = titled(title).latex().splitlines()[4].rsplit(" & ", 1)
    escapes = r"\\[#$%&_{}]|\\(textbackslash|textasciitilde|\^|textbar)\{\}|\\ensuremath\{[<>]\}|\{[\[*]\}"
    assert not set(re.sub(escapes, "", cell)) & set("\\#$%&_{}~^[*")
    assert number.strip() == r"-0.5000 \\"


@pytest.mark.parametrize("title", ["www.example.org", "http://example.org", "a@example.org"])
def test_an_address_is_no_link_in_markdown(title):
    assert title not in titled(title).markdown() and title in titled(title).markdown().replace("\\", "")


def test_margins_gaps_and_the_best_figure():
    rows = [{"auc": 0.8, "sd": 0.01}, {"auc": float("nan")}, {"auc": 0.9, "sd": None}]
    table = Table("t", "T", [Column("auc", "AUC", FIGURE, "sd", marks_best=True)], rows)
    assert [(str(cell), cell.is_best) for (cell,) in table.cells()] == [
        ("0.8000 ± 0.0100", False),
        ("", False),
        ("0.9000", True),
    ]
    assert table.csv().split() == ["auc,sd", "0.8,0.01", ",", "0.9,"]
    assert r"0.8000 $\pm$ 0.0100" in table.latex()
    assert Table.from_json(table.to_json()).files == table.files


@pytest.mark.parametrize(("key", "name"), [("ndcg_at_20", "NDCG@20"), ("recall_at_5", "Recall@5"), ("auc", "AUC")])
def test_metric_names(key, name):
    assert metric_name(key) == name
