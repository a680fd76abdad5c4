import io
from datetime import datetime

import numpy as np
import openpyxl
import pytest

from kgrec.models.errors import KgrecError
from tests.support.raw_files import items, ratings


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def test_a_workbook_with_a_title_typed_cells_and_a_total():
    rows = [[], ["Orders"], ["user", "item", "quantity", "date"], [17850, "007", 351, datetime(2024, 2, 1, 6)]]
    rows += [[2, 'a,"b"\nc', 13.883, None], [3, None, 1, None], [None, "Total", 365.883, None]]
    result = ratings(workbook(Orders=rows), "r.xlsx")
    expected = [("17850", "007", 351, 1706767200000), ("2", 'a,"b" c', 13.883, None)]
    assert result.rows("ratings", "user", "item", "quantity", "time") == expected
    assert result.rows("rejects", "source", "line") == [("r.xlsx, sheet Orders", 6)]


def test_several_sheets_need_a_choice():
    content = workbook(y1=[["item"], [1]], y2=[["item"], [2]])
    for sheet, message in [(None, "sheets y1, y2"), ("y3", "unknown sheet")]:
        with pytest.raises(KgrecError, match=message):
            items(content, "i.xlsx", sheet=sheet)
    assert items(content, "i.xlsx", sheet="y2").rows("items", "item") == [("2",)]
    assert items(content, "i.xlsx", sheet="y*").rows("items", "item") == [("1",), ("2",)]
    with pytest.raises(KgrecError, match="not a readable workbook"):
        items(content[:-99], "i.xlsx")


def test_one_user_a_line():
    content = "0 1 2 3\n1 2 4 \n\n2\n"
    with pytest.raises(KgrecError, match='format = "lists"'):
        ratings(content)
    result = ratings(content, format="lists")
    assert result.rows("ratings", "user", "item") == [("0", "1"), ("0", "2"), ("0", "3"), ("1", "2"), ("1", "4")]
    assert result.summary.dropped == {"user with no items": 1}


def test_gowalla_is_a_ready_made_split(real_data):
    paths = {part: str(real_data / f"gowalla/{part}.txt.gz") for part in ("train", "test")}
    parts = ratings({}, **paths).tables["ratings"]["part"].to_pandas().value_counts().to_dict()
    assert parts == {"train": 810_128, "test": 217_242}


def test_blocks_by_item_are_refused_by_name():
    with pytest.raises(KgrecError, match="'ITEM:' line"):
        ratings("1:\n101,3,2005-01-06\n2:\n")


def test_a_numpy_matrix_is_read_and_a_pickle_is_not():
    def read(matrix):
        np.save(buffer := io.BytesIO(), matrix)
        return ratings(buffer.getvalue(), "r.npy", columns=["user", "item", "label"])

    assert read(np.array([[0, 5, 1], [0, 7, 0]])).rows("ratings", "user", "item", "label") == [
        ("0", "5", 1),
        ("0", "7", 0),
    ]
    with pytest.raises(KgrecError, match="matrix of numbers"):
        read(np.array([[0, 5, 1]], object))
