from copy import copy
from dataclasses import replace

import pandas as pd
import pytest

from kgrec.models import Recommender
from kgrec.models.contract import Model
from kgrec.models.serving.current_catalogue import current_catalogue
from tests.support.shop import ids, item_tables, shop_bundle, shop_items

NEW = {
    "twin": {"title": "Cobalt rug 2, second series", "brand": "Cobalt", "tags": "home"},
    "worded": {"title": "Large Elm lamp"},
    "odd": {"title": "Zyx", "brand": "Nobody's"},
}


def updated(bundle, items, previous=None):
    tables = item_tables(items)
    catalogue = current_catalogue(bundle.catalogue, tables.columns, tables.attributes)
    return Recommender(bundle, catalogue=catalogue, previous=previous)


def with_new(bundle):
    return updated(bundle, pd.concat([shop_items(), pd.DataFrame(NEW).T.rename_axis("item")]))


@pytest.fixture(scope="module")
def shop():
    return with_new(shop_bundle())


def test_trained_items_keep_their_scores_and_new_ones_join_them(shop):
    before, after = Recommender(shop_bundle()).recommend("u002", k=200), shop.recommend("u002", k=200)
    assert [(p.item, p.score) for p in after.items if p.item not in NEW] == [(p.item, p.score) for p in before.items]
    assert set(ids(after)) - set(ids(before)) == set(NEW)


@pytest.mark.parametrize(("item", "brand"), [("twin", 2), ("worded", 4)])
def test_a_new_item_goes_to_the_users_of_its_neighbours(shop, item, brand):
    places = pd.Series({n: ids(shop.recommend(f"u{n:03}", k=200)).index(item) for n in range(90)})
    assert places.groupby(places.index % 6).mean().idxmin() == brand
    assert shop.score([(f"u{brand:03}", item)])[0].probability > shop.score([("u001", item)])[0].probability


def test_a_new_item_has_similar_items_and_counts_in_a_history(shop):
    assert "twin" in ids(shop.similar("i002", k=30))
    assert ids(shop.similar("Cobalt rug 2, second series", k=1)) == ["i002"]
    (alone,) = shop.recommend(liked="twin", k=1, explain=True).items
    assert alone.reasons[0].text.startswith("you liked Cobalt rug 2, second series, which shares the brand Cobalt")
    assert shop.recommend("u001", "twin").items == shop.recommend("u001", "i002", exclude="twin").items
    assert shop.recommend("u001", "odd").items == shop.recommend("u001", exclude="odd").items
    assert shop.explain(item="worded", liked=["i004", "i010"]).reasons[0].text.endswith("described in similar words")


@pytest.mark.parametrize("few", [0, 64])
def test_retrieval_gives_the_lists_of_the_dense_scores(shop, monkeypatch, few):
    class Dense(type(shop_bundle().model)):
        retrieve = Model.retrieve

    monkeypatch.setattr("kgrec.models.serving.new_items.FEW_NEW", few)
    model = copy(shop_bundle().model)
    model.__class__ = Dense
    dense = with_new(replace(shop_bundle(), model=model))
    for rules in ({"k": 200}, {"k": 3, "where": "brand = 'Cobalt'"}, {"only": ["odd", "twin"]}, {"only": "i001"}):
        assert dense.tables(**rules).read_all() == shop.tables(**rules).read_all()


def test_stock_prices_and_withdrawals_apply_without_new_indexes():
    before, items = Recommender(shop_bundle()), shop_items()
    first, second, third = ids(before.recommend("u002", k=3))
    items.loc[first, "in_stock"], items.loc[third, "price"] = "no", 99
    after = updated(shop_bundle(), items.drop(second), before)
    assert after.recommend("u002", k=1, attributes="price").items[0].attributes == {"price": 99}
    assert after.indexes is before.indexes
    assert after.find_item(second) == before.find_item(second)
