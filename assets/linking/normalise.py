"""The key under which titles are matched: in Latin letters, with numbers as digits, and short forms of words."""

import re

from anyascii import anyascii

from kgrec.models.data.titles import article_first, plain_text, words_of

LONGEST_TITLE = 400
"""Characters of a title or name that are read."""

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")

NUMBER_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
MULTIPLIERS = {"hundred": 100, "thousand": 1000, "million": 10**6}
ROMAN_NUMERALS = {"x" * (n // 10) + _ROMAN_UNITS[n % 10]: str(n) for n in range(1, 30)}
ORDINALS = {word: f"{n}{ {1: 'st', 2: 'nd', 3: 'rd'}.get(n, 'th') }" for n, word in enumerate(_ORDINALS.split(), 1)}
SYNONYMS = ORDINALS | {
    "doctor": "dr",
    "mister": "mr",
    "saint": "st",
    "street": "st",
    "versus": "vs",
    "brothers": "bros",
    "junior": "jr",
    "captain": "capt",
    "sergeant": "sgt",
    "mount": "mt",
    "okay": "ok",
    "till": "til",
    "until": "til",
    "xmas": "christmas",
    "dollars": "dollar",
    "degrees": "deg",
}
COUNTING_WORDS = frozenset({"part", "pt", "vol", "volume", "episode", "chapter", "no", "number"})
"""Dropped before a number: "Part II" is "2"."""
LINKING_WORDS = frozenset({"the", "and", "n", "plus"})

_SYMBOLS = {
    re.compile(r"\$ ?(\d[\d,.]*)"): r"\1 dollar ",
    re.compile(r"(?<=[a-z])\$|\$(?=[a-z])"): "s",
    re.compile(r"(?<=\d) ?%"): " percent ",
    re.compile(r" @ "): " at ",
    re.compile(r" (?:and|&) a half\b"): " 1/2",
    re.compile(r"\bx-mas\b"): "xmas",
}
_ANY_SYMBOL = re.compile(r"[$%@]|a half|x-mas")
_INITIALS = re.compile(r"\b[a-z](?:\.[a-z]\b)+")
_LEADING_ARTICLE = re.compile(r"\W*an? (?=\W*\w)")


def latin_text(text: str) -> str:
    """Plain text in ASCII, with other scripts transliterated."""
    return plain_text(text[:LONGEST_TITLE], _transliterated)[:LONGEST_TITLE]


def literal(text: str) -> str:
    """The letters and digits of plain text, as they stand."""
    return "".join(words_of(text.replace("&", "and"))) or text


def key_words(text: str) -> list[str]:
    """The words of plain text, with numbers as digits, and without articles or "and"."""
    if article := _LEADING_ARTICLE.match(text):
        text = text[article.end() :]
    if _ANY_SYMBOL.search(text):
        for symbol, spelling in _SYMBOLS.items():
            text = symbol.sub(spelling, text)
    if "." in text:
        text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), text)
    words = words_of(text)
    result: list[str] = []
    spelt = 0  # The number that the words just before spell.
    for position, word in enumerate(words):
        if spelt and _continues(spelt, word):
            spelt = spelt * MULTIPLIERS[word] if word in MULTIPLIERS else spelt + NUMBER_WORDS[word]
            result[-1] = str(spelt)
            continue
        if word == "and" and spelt >= 100:
            continue
        if word in ORDINALS and spelt >= 20 and spelt % 10 == 0 and len(ORDINALS[word]) == 3:
            result[-1], spelt = f"{spelt // 10}{ORDINALS[word]}", 0
            continue
        spelt = NUMBER_WORDS.get(word) or MULTIPLIERS.get(word, 0)
        if word in MULTIPLIERS and result and (result[-1] == "a" or result[-1].isdigit()):
            count = result.pop()
            spelt *= 1 if count == "a" else int(count)
        if spelt or word == "zero":
            word = str(spelt)
        elif word in ROMAN_NUMERALS and _is_numeral(words, position):
            word = ROMAN_NUMERALS[word]
        elif word in LINKING_WORDS:
            continue
        if word.isdigit() and result and result[-1] in COUNTING_WORDS:
            result.pop()
        result.append(SYNONYMS.get(word, word))
    return result or words or text.split()


def match_key(text: str) -> str:
    """Equal for titles that differ only in case, accents, punctuation, articles or the spelling of numbers."""
    return "".join(key_words(article_first(latin_text(text))))


def _transliterated(text: str) -> str:
    return anyascii(re.sub(r"(?=[¼-¾⅐-⅞²³])", " ", re.sub("[®™©]", "", text).replace("—", " - ")))


def _continues(number: int, word: str) -> bool:
    if word in MULTIPLIERS:
        return number < MULTIPLIERS[word]
    value = NUMBER_WORDS.get(word, 0)
    return value > 0 and (number % 100 == 0 or (number % 10 == 0 and number % 100 >= 20 and value < 10))


def _is_numeral(words: list[str], position: int) -> bool:
    """The letters of "I, Robot" and "X-Men" are no numerals."""
    if len(words[position]) > 1:
        return True
    if position == 0 or words[position - 1] == "the":
        return False
    return words[position] != "i" or position == len(words) - 1 or words[position - 1] in COUNTING_WORDS
