"""Which columns of a catalogue make good facts, and the separate values in their cells."""

import csv
import html
import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from kgrec.assets.ingestion.cells import LIST_MARK, cell
from kgrec.assets.ingestion.layout import column_name, plain
from kgrec.assets.ingestion.records import parse_literal

MAX_MEAN_WORDS = 6
"""Longer values are free text."""
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_QUOTED_LIST = re.compile(rf"(?:array\(|c)?[\[({{](?:\s*+u?(?:{_QUOTED})\s*+,?)*+\s*[\])}}](?:,\s*dtype=.*\))?")
_LISTS = re.compile(
    r"genres?|cast|starring|stars|listedin|.*(genres|tags|keywords|categories|(act|direct|auth)ors|writers|countries|languages)"
)
_FACTS = re.compile(r"genre|categor|director|actor|starring|cast$|brand|author|artist|studio|publisher|producer|writer")
_NOT_FACTS = {
    "ids": "id|uuid|isbn|asin|sku|ean|upc|gtin|code|key|index|unnamed|slug",
    "addresses": ".*url|uri|link|href|homepage|website|image|img|picture|poster|thumbnail|video|path",
    "free text": "description|overview|summary|plot|synopsis|text|review|comment|note|remark|"
    "tagline|feature|detail|title|tech|fit",
    "numbers or dates": "date|time|timestamp",
    "price or stock": "price|cost|discount|sale|stock|instock|available|availability|inventory|quantity|qty",
    "would leak test rows": "rank|rating|vote|count|popularity|related|also|bought|similar|sold",
}
_NO_VALUE = frozenset(
    {"", "na", "#n/a", "<na>", "(no genres listed)", "n/a", "nan", "null", "none", "unknown", "\\n", "-"}
)
_COMMA = re.compile(r",(?!\s*(?:Jr|Sr|Inc|Ltd|LLC|I{2,3})\b)")


def why_not_by_name(header: str) -> str | None:
    """Judged by name alone. This also keeps out sales ranks and "also bought", which would leak test rows."""
    parent, _, name = column_name(header).rpartition(".")
    if parent.lower() == "details":
        return None if _FACTS.search(name.lower()) else "a detail"
    if re.fullmatch("(country|language|region|colou?r|category|genre|brand)code", plain(name)):
        return None
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", column_name(header))]
    reasons = (why for why, names in _NOT_FACTS.items() for word in words if re.fullmatch(f"({names})s?", word))
    return next(reasons, None if words else "unnamed")


def why_not_facts(values: pd.Series) -> str | None:
    """Judged by a column's separate values."""
    if values.empty:
        return "empty"
    distinct = values.drop_duplicates()
    if distinct.str.contains(r"://|^www\.|\S@\S+\.").mean() > 0.5:
        return "addresses"
    if distinct.str.fullmatch(r"[^a-zA-Z]*\d[^a-zA-Z]*|\d{4}-\d\d-\d\dT.*").mean() > 0.9:
        return "numbers or dates"
    if distinct.str.fullmatch(r"\S*\d{4}\S*").mean() > 0.9 and len(distinct) == len(values):
        return "ids"
    if (values.str.count(r"\s+") + 1).mean() > MAX_MEAN_WORDS:
        return "free text"
    return None


def unescape(text: str) -> str:
    """Only whole HTML entities: "Q&notes" stays as it is."""
    return re.sub(r"&#?\w{1,30};", lambda entity: html.unescape(entity[0]), text) if "&" in text else text


def prose(texts: Iterable[str | None]) -> pa.Array:
    """Titles or descriptions, each on one line."""
    return pa.array([" ".join(unescape(text or "").split()) or None for text in texts], pa.string())


def split_cells(header: str, cells: pd.Series) -> pd.Series:
    """The separate values of each item, from its cells."""
    texts = {text: unescape(text) for text in cells.unique().tolist()}
    commas = bool(_LISTS.fullmatch(plain(header.rpartition(".")[2]))) or _commas_separate(set(texts.values()))
    lists = {}
    for text, unescaped in texts.items():
        values = (" ".join(value.split()) for value in _pieces(header, unescaped, commas))
        lists[text] = [value for value in values if value.lower() not in _NO_VALUE]
    pairs = dict.fromkeys(
        (item, value) for item, text in zip(cells.index.tolist(), cells.tolist(), strict=True) for value in lists[text]
    )
    return pd.Series([value for _, value in pairs], [item for item, _ in pairs], str)


def _commas_separate(texts: set[str]) -> bool:
    """The parts of "France, Italy" also stand alone in other rows. Those of "Hitchcock, Alfred" do not."""
    joined = [parts for parts in map(_COMMA.split, texts) if len(parts) > 1]
    lists = sum(any(part.strip() in texts for part in parts) for parts in joined)
    return lists > max(len(joined) / 4, len(texts) / 100)


def _pieces(header: str, text: str, commas: bool) -> list[str]:
    if _QUOTED_LIST.fullmatch(text):
        # numpy prints no commas, and Python would read such neighbours as one string.
        text = "[" + ",".join(re.findall(_QUOTED, text)) + "]"
    if text.startswith("[") and text.endswith("]"):
        if not re.match(r"""\[\s*["'{\[]""", text):
            return _COMMA.split(text[1:-1])
        try:
            text = cell(parse_literal(text)) or ""
            text.encode()
        except ValueError:
            return _COMMA.split(text.encode(errors="backslashreplace").decode().strip("[]"))
    if text.startswith("{") and text.endswith("}") and ":" not in text:  # PostgreSQL's array.
        return next(csv.reader([text[1:-1].replace("\n", " ")], escapechar="\\", skipinitialspace=True), [])
    if text.startswith(LIST_MARK):
        return text.split(LIST_MARK)
    if header.endswith(":token_seq"):
        return text.split()
    if "|" in text or ";" in text:
        return text.split("|" if "|" in text else ";")
    return _COMMA.split(text) if commas else [text]
