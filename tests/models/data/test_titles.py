import pytest

from kgrec.models.data.titles import article_first, title_key


@pytest.mark.parametrize(
    ("title", "key"),
    [
        ("Lighthouse, The (1999)", "lighthouse 1999"),
        ("A Quiet Street: Nightfall", "quiet street nightfall"),
        ("Quiet Street, A: Nightfall", "quiet street nightfall"),
        ("L’Été &amp; la Straße", "lete la strasse"),
        ("Pluie, La", "pluie la"),
        ("The", "the"),
        ("海と山", "海と山"),
        ("?", ""),
    ],
)
def test_a_key_drops_only_what_look_up_calls_optional(title, key):
    assert title_key(title) == key


def test_an_article_moves_back_to_the_front_of_the_main_title():
    assert article_first("salt, the sea and the sky, the: dawn") == "the salt, the sea and the sky: dawn"
    assert article_first("dawn: sky, the") == "dawn: sky, the"
