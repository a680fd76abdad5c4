"""Keeping users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

from kgrec.models.system.text import printable

FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
NUMBER = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?")


def as_text(value: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would evaluate. A negative number stays as it is."""
    value = printable(value)
    return f"'{value}" if FORMULA.match(value) and not NUMBER.fullmatch(value) else value
