"""The variants of an item's title or an entity's name. Each has a cost, in log odds, for what it leaves out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from kgrec.assets.linking.normalise import key_words, latin_text, literal
from kgrec.assets.linking.packaging import (
    NOISE,
    SERIES_OR_SET,
    SET_IN_TITLE,
    is_packaging,
    is_series_or_set,
    medium_of,
    names_a_volume,
    without_packaging,
)
from kgrec.models.data.titles import article_first

NO_YEAR = 0


class Form(IntEnum):
    WHOLE = 0
    TRIMMED = 1
    """Without a credit ("Bram Stoker's"), a tag line (": The Movie"), or the number before a subtitle."""
    MAIN = 2
    """What stands before the subtitle, which a sequel shares with its original."""
    SUBTITLE = 3
    NUMBERED = 4
    """A main title that ends in its number, and so tells its film from the others: "Speed 2"."""


class TitleVariant(NamedTuple):
    words: list[str]
    literal: str
    form: Form
    cost: float
    year: int = NO_YEAR
    """A year that this variant takes off the end of the title: "Hamlet 1996"."""

    @property
    def key(self) -> str:
        return "".join(self.words)


@dataclass(frozen=True)
class Title:
    variants: list[TitleVariant]
    year: int
    medium: int
    is_series_or_set: bool


OTHER_TITLE_COST = 1.0
BRACKETED_COST, UNDATED_BRACKETED_COST = 3.0, 6.5
"""Brackets hold an original title, but also a studio or a star, so they need a year to back them."""
PACKAGING_COST = 1.5
MOST_BRACKETS = 6

_BRACKETS = re.compile(r"[(\[{]([^()\[\]{}]*)(?:[)\]}]|$)")
_YEAR = r"(18[89]\d|19\d\d|20\d\d)"
_YEAR_IN_BRACKETS = re.compile(rf"(?:^|[,/;] ?){_YEAR}(?:$| ?[,/;]| (?:\w+ )*(?:film|movie|version|remake|tv)\b)")
_YEARS_RUNNING = re.compile(rf"{_YEAR} ?- ?(?:\d\d|\d{{4}})?")
_LAST_YEAR = re.compile(rf"(?<=\S)[\s,:-]+{_YEAR}$")
_ALSO_KNOWN = re.compile(r"\b(?:a\.k\.a\.?|aka\b|also known as\b):? ?")
_INSTALMENT = re.compile(r"(?:(?:part|pt|vol|volume|chapter|episode)\.? ?(?:\d+|[ivx]+|one|two|three|four)|\d)")
_FIRST_INSTALMENT = re.compile(r"(?<!vol)(?<!vol\.)(?<!volume)[\s,:-]+(?:(?:part |pt\.? )?(?:1|i)|part one)$")
_KIND = re.compile(r"(?:\w+ )?(?:film|movie)|animated|documentary|silent|novel|book|album")
_SUBTITLE = re.compile(r"\s*: ?| -+ ?|-+ |--|(?<= \d)-(?=[a-z]{2})|; |,? or,? (?=the |how )")
_SEQUEL_NUMBER = re.compile(r"(?<=\S) (?:part )?(?:[2-9](?:\.0|-?d)?|1\d|ii|iii|iv|vi{0,3}|ix)$")
_CREDIT = re.compile(
    r"(?!(?:mrs?|miss|the|an?|my|our|your|all|i|it)\b)"
    r"(?:(?:[\w.&-]+ ){1,3}[\w.-]+(?:'s|s')|disney'?s?|(?:[\w.']+ ){1,4}presents:?) (?=\w)"
)
_TAG_WORDS = ("movie", "motion picture", "film", "documentary")
_TAG_LINE = re.compile(rf"(?<=\w)[\s:,!-]+the (?:{'|'.join(_TAG_WORDS)})$")


def read_title(title: str) -> Title:
    text = latin_text(title)
    outside, inside, year = _take_brackets(text)
    inside = [part for part in inside if not names_a_volume(part, outside)]
    if any(is_series_or_set(part) or _YEARS_RUNNING.fullmatch(part) for part in inside):
        return Title([], year, medium_of(text), is_series_or_set=True)

    main, *others = _ALSO_KNOWN.split(outside)
    wholes = [(main, 0.0), *((other, OTHER_TITLE_COST) for other in others)]
    if (volume := _volume_title(main)) is not None:
        main = volume
        wholes.append((main, PACKAGING_COST))
    shorter = without_packaging(main.strip())
    bare = shorter[-1] if shorter else main
    is_set = bool(SERIES_OR_SET.search(main) or SET_IN_TITLE.search(bare))
    if not is_set:
        wholes += [(start, PACKAGING_COST + 0.1 * step) for step, start in enumerate(shorter)]
        wholes += _bracketed_titles(text, inside, BRACKETED_COST if year else UNDATED_BRACKETED_COST)
    else:
        wholes += [(start, PACKAGING_COST) for start in shorter if _marks(start) == _marks(main)]

    variants = [variant for whole, cost in wholes for variant in _variants(whole, cost, parts=not is_set)]
    if not is_set and (first := _FIRST_INSTALMENT.search(bare)):
        variants += _variants(bare[: first.start()], 3.0, parts=False)
    if not is_set and year == NO_YEAR and (dated := _LAST_YEAR.search(bare)):
        undated = _variants(bare[: dated.start()], 4.0, parts=False)
        variants += [variant._replace(year=int(dated[1])) for variant in undated]
    return Title(variants, year, medium_of(text), is_set)


def read_name(name: str) -> tuple[list[TitleVariant], int]:
    """The variants of an entity's name, and the year in a name such as "Heat (1995 film)"."""
    text = latin_text(name)
    outside, inside, year = _take_brackets(text)
    wholes = [(outside, 0.0), *_bracketed_titles(text, inside, BRACKETED_COST)]
    if "/" in outside:
        wholes += [(other, BRACKETED_COST) for other in outside.split("/", 2) if " " in other.strip()]
    return [variant for whole, cost in wholes for variant in _variants(whole, cost, parts=True)], year


def _take_brackets(text: str) -> tuple[str, list[str], int]:
    """The text outside brackets, the contents of those that give no year, and the year."""
    inside: list[str] = []
    year = NO_YEAR

    def take(match: re.Match[str]) -> str:
        nonlocal year
        content = match[1].strip()
        if _INSTALMENT.fullmatch(content) or (not match.start() and not is_packaging(content)):
            return f" {content} "
        if dated := _YEAR_IN_BRACKETS.search(content):
            year = year or int(dated[1])
        if not dated or SERIES_OR_SET.search(content):
            inside.append(content)
        return " "

    count = int("(" in text or "[" in text or "{" in text)
    while count:
        text, count = _BRACKETS.subn(take, text)
    return " ".join(text.split()), inside, year


def _bracketed_titles(text: str, inside: list[str], cost: float) -> Iterator[tuple[str, float]]:
    for content in inside[:MOST_BRACKETS]:
        if _ALSO_KNOWN.match(content):
            yield from ((other, OTHER_TITLE_COST) for other in _ALSO_KNOWN.split(content))
        elif not is_packaging(content) and not _KIND.fullmatch(content):
            yield content, cost
            # The brackets may belong to the title: "I Love You (I Think)".
            yield _take_brackets(text.replace(f"({content})", f" {content} "))[0], 0.0


def _volume_title(text: str) -> str | None:
    """From "Harbour Lights: Book Two of the Coast Trilogy" to "Harbour Lights"."""
    parts = _SUBTITLE.split(text) if "logy" in text else []
    kept = [part for part in parts if not names_a_volume(part, title=part)]
    return ": ".join(kept) if 0 < len(kept) < len(parts) else None


def _marks(text: str) -> list[str]:
    return SERIES_OR_SET.findall(text) + SET_IN_TITLE.findall(NOISE.sub("", text))


def _variants(text: str, cost: float, parts: bool) -> list[TitleVariant]:
    text = article_first(text.strip())
    forms = [(text, Form.WHOLE)]
    if parts:
        if ("'" in text or "disney" in text or "presents" in text) and (credit := _CREDIT.match(text)):
            forms.append((text[credit.end() :], Form.TRIMMED))
        if text.endswith(_TAG_WORDS) and (tag_line := _TAG_LINE.search(text)):
            forms.append((text[: tag_line.start()], Form.TRIMMED))
        for mark in list(_SUBTITLE.finditer(text))[:3]:
            main, subtitle = text[: mark.start()], article_first(text[mark.end() :])
            forms.append((subtitle, Form.SUBTITLE))
            if number := _SEQUEL_NUMBER.search(main):
                forms += [(main, Form.NUMBERED), (f"{main[: number.start()]} {subtitle}", Form.TRIMMED)]
            else:
                forms.append((main, Form.MAIN))
    return [TitleVariant(key_words(part), literal(part), form, cost) for part, form in forms if part.strip()]
