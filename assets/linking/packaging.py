"""The words that shops add to a title: formats, editions, and the marks of a series or a set.

Everything here reads plain text, as `normalise.latin_text` gives it.
"""

import re

_FORMATS = (
    r"dvds?|vhs|blu[- ]?rays?|hd[- ]?dvd|umd|laser ?disc|4k|uhd|dts|thx|ntsc|wide ?screen|full ?screen|full frame|"
    r"letterbox(?:ed)?|ultraviolet|digital (?:copy|hd)|steel ?book|digibook|superbit|region \w|reg\. ?\d"
)
_EDITIONS = (
    r"edition|ed\.|versions?|unrated|uncut|uncensored|remastered|restored|colou?rized|subtitled|subtitles|dubbed|"
    r"import|(?:director'?s'?|extended|theatrical|final|ultimate|unrated) cut|criterion(?: collection)?|"
    r"anniversary|(?:\d+|two|three|four|single)[- ]dis[ck]s?|combo pack|"
    r"(?:collector'?s|signature|platinum|masterpiece|classics?) (?:series|collection)"
)
_FILLERS = (
    r"the|an?|and|with|in|for|on|of|new|all|special|limited|deluxe|ultimate|extended|theatrical|original|"
    r"collector'?s?'?|director'?s?'?|platinum|diamond|gold|premium|definitive|exclusive|expanded|standard|"
    r"digital|digitally|ultra|hd|3-?d|2-?d|imax|pal|psp|uk|us|usa|english|spanish|french|international|rated|r|"
    r"combo|pack|set|dis[ck]|\d+(?:st|nd|rd|th)|commemorative|signature|anamorphic|release|cut|color|b&w|bonus"
)
_COUNT = r"(?:\d+|[ivx]+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve)"
_NTH = r"(?:\d+(?:st|nd|rd|th)|first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf)th|final)"

NOISE = re.compile(rf"\b(?:{_FORMATS}|{_EDITIONS})(?!\w)")
_LAST_NOISE = re.compile(rf"[\s:,/+&-]+(?:({_FORMATS}|{_EDITIONS}|3-?d|imax)|{_FILLERS})[\s.!]*$")
_NAMED_EDITION = re.compile(r"(?::| -|,) (?:[^\s:,]+ ){1,4}(?:edition|version|cut)$")
_ONLY_FILLERS = re.compile(rf"(?:\W*\b(?:{_FILLERS})\b)*+\W*")

SERIES_OR_SET = re.compile(
    rf"\b(?:(?:seasons?|series|set|ssn|staffel|saison|temporada) ?#?{_COUNT}|s\d\d(?:e\d\d)?|{_NTH} (?:season|series)|"
    rf"(?:complete|entire) (?:\w+ ){{0,3}}(?:seasons?|series|collection|saga)|"
    r"(?:tv|television|animated|mini)[- ]?series|gift ?set|\d+pk|"
    r"(?:tri|quadri|tetra|duo|antho|penta)logy|box(?:ed)?[- ]?set|(?:double|triple|quadruple)[- ](?:feature|pack|bill)|"
    rf"{_COUNT}[- ](?:films?|movies?|pack|pk)|(?:films?|movies?|picture) collection|"
    rf"(?:parts|vols|volumes|episodes)\.? {_COUNT})\b"
)
"""Marks that hold inside brackets too."""
SET_IN_TITLE = re.compile(
    rf"\b(?:collection|complete|best of)\b|\b(?:series|pack)$|\w / \w|\w \w+/\w+ \w|"
    rf" {_COUNT} ?(?:-|&|and|/|,) ?{_COUNT}$"
)
"""Marks that hold outside brackets only: "(The Criterion Collection)" is one film."""

_CYCLE = re.compile(r"\b(?:tri|quadri|tetra|duo|penta)logy\b|\bseries(?=,? ?(?:#|book\b))")
_VOLUME_NUMBER = re.compile(
    rf"(?:#|\b(?:book|bk|vol|volume|part|no)\.? ?|(?<=logy),? ){_COUNT}\b|\b{_NTH} (?:book|novel|volume|part)\b"
)
_SEVERAL = re.compile(rf"\b{_COUNT} ?(?:-|&|and|to|,) ?#?{_COUNT}\b|\b(?:complete|entire|books|tv|prequel|sequel)\b")

MEDIA = (
    re.compile(r"\bvhs\b|\blaser ?disc"),
    re.compile(r"\bblu[- ]?ray|\bultraviolet|\bdigital (?:copy|hd)|\b4k\b"),
    re.compile(r"\bwide ?screen|\bfull ?screen|\bunrated"),
)
"""Packaging that hints at a period. The first is tape."""
LAST_YEAR_ON_TAPE = 2006
MOST_PEELED = 12


def is_packaging(text: str) -> bool:
    """For the contents of brackets."""
    return bool(NOISE.search(text) or _ONLY_FILLERS.fullmatch(text))


def is_series_or_set(bracketed: str) -> bool:
    return bool(SERIES_OR_SET.search(bracketed) or (bracketed.count("/") > 1 and not is_packaging(bracketed)))


def names_a_volume(note: str, title: str) -> bool:
    """Whether a note beside a title places one work in its series: "The Coast Trilogy, #2"."""
    rest = _CYCLE.sub("", note)
    if (rest == note and "#" not in note) or _SEVERAL.search(note) or SERIES_OR_SET.search(rest):
        return False
    if _VOLUME_NUMBER.search(note):
        return True
    # With no number, the series must have a name of its own.
    return rest != note and not is_packaging(rest) and not any(len(word) > 3 and word in title for word in rest.split())


def medium_of(text: str) -> int:
    """The place in `MEDIA` of the title's packaging, or the place after the last."""
    return next((number for number, pattern in enumerate(MEDIA) if pattern.search(text)), len(MEDIA))


def without_packaging(text: str) -> list[str]:
    """Ever shorter starts of a title that ends in packaging. Any could be the name: "The Final Cut DVD"."""
    starts = _peel(text)
    for start in [text, *starts]:
        if named := _NAMED_EDITION.search(start):
            starts += [start[: named.start()], *_peel(start[: named.start()])]
    return sorted(set(starts), key=len, reverse=True)


def _peel(text: str) -> list[str]:
    """Words such as "special" count as packaging only before one that always is, such as "edition"."""
    starts: list[str] = []
    while len(starts) < MOST_PEELED and (match := _LAST_NOISE.search(text)) and match.start():
        text = text[: match.start()]
        if starts or match[1]:
            starts.append(text)
    return starts
