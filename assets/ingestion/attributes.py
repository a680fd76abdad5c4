"""Which columns of a catalogue make good facts, and the separate values in their cells."""

import csv
import html
import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.cells import LIST_MARK, cell
from kgrec.assets.ingestion.layout import column_name, plain
from kgrec.assets.ingestion.records import parse_literal
from kgrec.assets.ingestion.values import NO_VALUE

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
_NO_VALUE = pa.array([None, *NO_VALUE, "(no genres listed)", "unknown"])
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


def prose(texts: pa.Array) -> pa.Array:
    """Each on one line, with single spaces, or null if it is empty."""
    escaped = pc.match_substring(texts, "&").fill_null(False)
    texts = pc.replace_with_mask(
        texts, escaped, pa.array(map(unescape, texts.filter(escaped).to_pylist()), pa.string())
    )
    return _single_spaced(texts)


def _single_spaced(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    uneven = pc.or_(pc.invert(pc.ascii_is_printable(texts)), pc.match_substring(texts, "  ")).fill_null(False)
    evened = pa.array([" ".join(text.split()) for text in texts.filter(uneven).to_pylist()], pa.string())
    texts = pc.replace_with_mask(texts, uneven, evened)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def split_cells(header: str, cells: pd.Series) -> pd.Series:
    """The separate values of each item, from its cells."""
    codes, distinct = cells.factorize()
    texts = [unescape(str(text)) for text in distinct.tolist()]
    commas = bool(_LISTS.fullmatch(plain(header.rpartition(".")[2]))) or _commas_separate(set(texts))
    lists = pa.array([_pieces(header, text, commas) for text in texts], pa.list_(pa.string())).take(codes)
    values = _single_spaced(lists.flatten())
    pairs = pa.table({"row": pc.list_parent_indices(lists), "value": values})
    found = pairs.filter(pc.invert(pc.is_in(pc.ascii_lower(values), _NO_VALUE))).to_pandas()
    found = found.assign(item=cells.index[found["row"]]).drop_duplicates(["item", "value"])
    return found.set_index("item")["value"]


def _commas_separate(texts: set[str]) -> bool:
    """The parts of "France, Italy" also stand alone in other rows. Those of "Hitchcock, Alfred" do not."""
    joined = [parts for parts in (_COMMA.split(text) for text in texts if "," in text) if len(parts) > 1]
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
