from collections import Counter
from dataclasses import replace

import pytest

from kgrec.models import Recommender
from kgrec.models.errors import KgrecError
from kgrec.models.serving.settings import RuleSettings
from tests.support.served import served_bundle, with_titles
from tests.support.shop import ids, shop_bundle, shop_items

ITEMS = shop_items()


@pytest.fixture(scope="module")
def shop():
    return Recommender(shop_bundle())


def test_what_is_out_of_stock_is_in_no_list_and_still_counts_as_history(shop):
    answers = shop.recommend("u003", k=200), shop.recommend(k=200), shop.similar("i003", k=200)
    assert {stock for answer in answers for stock in ITEMS["in_stock"][ids(answer)]} == {"yes"}
    assert shop.recommend(only="i009").notes[-1] == "No available item meets the rules."
    assert shop.recommend(liked="i009", k=1, explain=True).items[0].reasons[0].liked.item == "i009"


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("price < 20 and brand != 'Acme'", (ITEMS["price"] < 20) & (ITEMS["brand"] != "Acme")),
        ("'gift' in tags and added >= '2021-06-01'", ITEMS["tags"].str.contains("gift") & (ITEMS["added"] > "2021-06")),
        (["Brand = 'Elm' or price > 30", "item < 'i040'"], ((ITEMS["brand"] == "Elm") | (ITEMS["price"] > 30))[:40]),
        ("year is null and not year > 5", ITEMS["price"] > 0),
    ],
)
def test_a_filter_keeps_the_models_order(shop, where, passes):
    for ask, who in ((shop.recommend, "u003"), (shop.recommend, "nobody"), (shop.similar, "i003")):
        expected = [item for item in ids(ask(who, k=200)) if passes.get(item)][:5]
        assert ids(ask(who, k=5, where=where)) == expected != []


@pytest.mark.parametrize("caps", [{"brand": 2}, "brand=2", ["brand = 2"], '{"brand": 2}', "brand=2,price=9"])
def test_a_cap_may_be_written_in_any_usual_shape(shop, caps):
    assert max(Counter(ITEMS["brand"][ids(shop.recommend("u003"))]).values()) > 2
    assert set(Counter(ITEMS["brand"][ids(shop.recommend("u003", k=20, max_per=caps))]).values()) == {2}


def test_a_cap_counts_each_value_of_a_list_and_no_empty_cell(shop):
    assert len(shop.recommend("u003", max_per="tags=3").items) == 3, "every item has the tag home"
    assert shop.recommend("u003", max_per="year=1") == shop.recommend("u003")


def test_a_boost_divides_an_items_place(shop):
    plain = ids(shop.recommend("u003", k=40))
    assert ids(shop.recommend("u003", boost={f"item = '{plain[31]}'": 10})).index(plain[31]) == 3
    assert ids(shop.recommend("u003", boost=f"item = '{plain[0]}': 0.3")).index(plain[0]) == 2


def test_pages_join_up_under_any_rules(shop):
    rules = {"max_per": "brand=4", "boost": "price > 30", "where": "price > 3"}
    pages = [shop.recommend("u003", k=7, offset=offset, **rules).items for offset in (0, 7, 14, 21, 28)]
    assert sum(pages, ()) == shop.recommend("u003", k=35, **rules).items


def test_a_request_decides_on_repeats_but_a_liked_item_never_comes_back():
    shop = Recommender(shop_bundle("buy-again", repeats=True))
    had = {event.item for event in shop.history("u003")}
    assert ids(shop.recommend("u003"))[0] in had
    assert not had & set(ids(shop.recommend("u003", repeats=False)))
    assert "i002" not in ids(shop.recommend(liked="i002", k=200))


def test_answers_carry_chosen_attributes_as_json_values(shop):
    (place,) = shop.recommend(only="i020", attributes=["price", "tags", "added"]).items
    assert place.attributes == {"price": 21.5, "tags": ["home", "gift", "sale"], "added": "2021-09-15T00:00:00+00:00"}


def test_a_request_adds_to_the_saved_standing_rules_and_cannot_lift_them(shop):
    banned = shop.recommend("u003", k=1, where="price < 30").items[0]
    rules = RuleSettings(where="price < 30", max_per={"brand": 2}, exclude=[banned.title])
    standing = Recommender(replace(shop_bundle(), info={"kgrec.rules": rules.model_dump_json(exclude_defaults=True)}))
    asked = standing.recommend("u003", where="price > 5 or true = available", max_per="brand=9")
    assert asked == shop.recommend("u003", where="price < 30", max_per="brand=2", exclude=banned.item)


def test_an_excluded_title_excludes_every_item_that_it_could_mean():
    titles = {1: "Gladiator (1992)", 2: "Gladiator (2000)", 3: "Gladiator", 4: "Gladiator II"}
    answer = Recommender(with_titles(served_bundle(), titles)).recommend(k=200, exclude="gladiator")
    assert ({"i001", "i002", "i003", "i004"} & set(ids(answer)), answer.notes[1:]) == ({"i004"}, ())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "prise < 3"}, "unknown column 'prise'. Did you mean 'price'"),
        ({"where": "price < 'cheap'"}, "column 'price' holds"),
        ({"where": "len(title) > 3"}, "cannot be read"),
        ({"max_per": "brands=2"}, "Did you mean 'brand'"),
        ({"max_per": {"brand": 0}}, "max_per.brand"),
        ({"boost": {"price > 3": -1}}, "boost"),
        ({"attributes": "colour"}, "unknown column 'colour'"),
        ({"offset": -1}, "offset"),
        ({"were": "price < 3"}, "Did you mean 'where'"),
        ({"session": [{"item": "i001", "event": "wink"}]}, "'wink' is unknown"),
    ],
)
def test_a_bad_rule_names_its_cause(shop, options, message):
    with pytest.raises(KgrecError, match=message):
        shop.recommend("u003", **options)
