import json
import logging
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.system import progress
from kgrec.models.system.text import printable
from kgrec.pipelines.cli.options import Format
from kgrec.pipelines.cli.printing import print_rows

HOSTILE = "[red]A\x1b]0;x\x07\x9b2J\x7f\r:smile:\u202eé"


def has_controls(text):
    return "\u202e" in text or any(unicodedata.category(c) == "Cc" for c in text.replace("\r\n", "") if c not in "\t\n")


@given(st.text(st.characters(max_codepoint=0x100) | st.just("\u202e")))
def test_no_control_character_survives_and_other_text_stays(text):
    assert not has_controls(printable(text))
    assert has_controls(text) or printable(text) == text


def test_a_remark_is_neither_markup_nor_a_command(capsys):
    progress.remark(HOSTILE)
    assert capsys.readouterr().err == "[red]A\\x1b]0;x\\x07\\x9b2J\\x7f\\r:smile:\\u202eé\n"


@pytest.mark.parametrize("form", [Format.TABLE, Format.JSON])
def test_printed_rows_hold_no_command(capsys, form):
    print_rows(pa.table({HOSTILE: [HOSTILE]}), form, title=HOSTILE)
    printed = capsys.readouterr().out
    assert "[red]A" in printed and not has_controls(printed)
    assert form != Format.JSON or json.loads(printed) == [{HOSTILE: HOSTILE}]


def test_progress_reaches_the_log(caplog, monkeypatch):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    with caplog.at_level(logging.INFO, "kgrec"), progress.progress_bar("a\x1b.csv", 4) as show:
        show(1)
    assert caplog.messages == ["a\\x1b.csv: started", "a\\x1b.csv: 25% done"]
