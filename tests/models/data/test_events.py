import pytest

from kgrec.models.data.events import event_verb, event_weight


@pytest.mark.parametrize(
    ("names", "weight", "verb"),
    [
        (["view", "page_view", "ProductViewed", "click", "view_item", "pv"], 1, "viewed"),
        (["cart", "addtocart", "add_to_cart", "Add to basket"], 3, "put in your cart"),
        (["purchase", "transaction", "buy", "Order Completed"], 5, "bought"),
        (["bookmark", "add_to_wishlist", "fav"], 3, "saved"),
        (["review", "rate"], 1, "liked"),
        (["comment created"], 3, "commented on"),
        (["remove_from_cart", "impression", "unlike"], 0, "liked"),
        (["refund", "order_cancelled", "dislike"], -1, "liked"),
        (["newsletter", "7"], None, "liked"),
    ],
)
def test_usual_names_need_no_table(names, weight, verb):
    assert {(event_weight(name, {}), event_verb(name)) for name in names} == {(weight, verb)}


def test_the_users_table_wins_in_any_case():
    assert event_weight("view", {"VIEW": 0.0}) == 0
