"""The spelling of titles, as far as look-up and linking treat it alike."""

import html
import re
import unicodedata
from collections.abc import Callable

ENGLISH_ARTICLES = ("the", "a", "an")

_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"\w+")
_MOVED_ARTICLE = re.compile(
    r", (the|an?|l[aeo]s?|l'|el|il|i|gli|une?|un[ao]|da|de[rnt]?|die|das|eine?|het|en|os?|as)(?=\s*(?:$|[:(\[]| - ))"
)


def without_accents(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text))


def plain_text(text: str, simplify: Callable[[str], str] = without_accents) -> str:
    """Lower case with single spaces, and with its punctuation. `simplify` is for text that is not ASCII."""
    if "&" in text:
        text = html.unescape(html.unescape(text))  # Scraped titles are often escaped twice.
    if not text.isascii():
        text = simplify(text)
    return " ".join(text.casefold().replace("_", " ").split())


def words_of(text: str) -> list[str]:
    """An apostrophe does not part words."""
    return _WORD.findall(text.replace("'", "").replace("’", "").replace("`", ""))


def article_first(text: str) -> str:
    """From "matrix, the" to "the matrix", in plain text."""
    moved = _MOVED_ARTICLE.search(text, 1)
    if moved is None or ":" in text[: moved.start()]:
        return text
    return f"{moved[1]} {text[: moved.start()]}{text[moved.end() :]}"


def title_key(title: str) -> str:
    """A title's words, without case, accents, punctuation or its English article. Other scripts stay as they are."""
    words = words_of(
        _MOVED_ARTICLE.sub(lambda moved: " " if moved[1] in ENGLISH_ARTICLES else moved[0], plain_text(title))
    )
    return " ".join(words[1:] if len(words) > 1 and words[0] in ENGLISH_ARTICLES else words)
