"""Users' text, made safe to show."""

import re

CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
"""What a terminal would obey, and what reverses the direction of the text after it. Tabs and line ends stay."""


def printable(text: str) -> str:
    r"""The text with each control character spelt out, as in `\x1b`, so that two ids stay two."""
    return CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), text)
