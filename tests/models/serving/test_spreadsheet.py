import pytest

from kgrec.models.serving.spreadsheet import as_text


@pytest.mark.parametrize("value", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "  =1+1"])
def test_a_formula_becomes_text(value):
    assert as_text(value) == f"'{value}"


@pytest.mark.parametrize("value", ["", "Heat", "007", "a=b", "-5", "-1.5e-07"])
def test_other_text_is_untouched(value):
    assert as_text(value) == value
