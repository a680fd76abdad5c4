from dataclasses import replace

import numpy as np
import pytest

from kgrec.models import Recommender
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.traits import LogTraits
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.errors import KgrecError
from kgrec.models.serving.events import Event, EventTypes
from kgrec.models.serving.histories import Histories
from tests.support.served import served_bundle
from tests.support.shop import ids, shop_bundle, shop_items


class Posted(dict):
    def of(self, user):
        return self.get(user, [])

    def users(self):
        return list(self)

    def is_forgotten(self, user):
        return False


def reasons(recommender, **request):
    return [reason for place in recommender.recommend(**request, explain=True).items for reason in place.reasons]


def test_a_session_answers_as_the_same_events_do_when_posted():
    bundle = shop_bundle("buy-again", repeats=True)
    events = [Event("i002", "view", bundle.end + 5), Event("i008", "purchase", bundle.end + 9, None, 2)]
    live = Recommender(bundle, posted=Posted(u003=events, new=events))
    for user in ("u003", "new"):
        told = Recommender(bundle).recommend(user, session=[event._asdict() for event in events])
        assert live.recommend(user).items == told.items != Recommender(bundle).recommend(user).items
    assert live.tables(["u003", "new"], 1).read_all()["item"].to_pylist() == [*ids(live.recommend("u003", k=1)), "i008"]
    assert (live.users[-1], live.score([("new", "i001")])[0].known_user) == ("new", True)


def test_the_moment_of_asking_follows_the_data_and_not_the_clock():
    bundle = shop_bundle()
    posted = Posted(u001=[Event("i002", "view", bundle.end - 999)], u002=[Event("i002", "view", bundle.end + 999)])
    histories = Histories(Recommender(bundle).indexes, EventTypes(bundle.traits), posted)
    assert [histories.profile(user).moment - bundle.end for user in (None, "u001", "u002")] == [0, 0, 1000]
    profile = histories.profile(None, session=["i005", "i001", "i003"])
    assert profile.likes.items.tolist() == [5, 1, 3]
    assert (np.diff([*profile.likes.times, profile.moment]) > 0).all()


def test_a_posted_event_that_training_has_met_counts_once():
    bundle = shop_bundle("buy-again", repeats=True)
    past, names = bundle.history.take(bundle.users.numbers(["u003"])), list(bundle.traits.events)
    again = [
        Event(f"i{n:03}", names[e], t) for n, e, t in zip(past.items, past.events, past.times.tolist(), strict=True)
    ]
    assert Recommender(bundle, posted=Posted(u003=again[-3:])).history("u003") == Recommender(bundle).history("u003")
    by_another_clock = Posted(u003=[event._replace(time=event.time + 2000) for event in again])
    assert len(Recommender(bundle, posted=by_another_clock).history("u003")) == len(again)


def test_an_id_that_a_spreadsheet_wrote_as_a_decimal_is_the_whole_number():
    bundle = served_bundle()
    numbered = replace(
        bundle, users=Vocabulary(map(str, range(202))), catalogue=Catalogue.numbered(bundle.catalogue.graph)
    )
    assert Recommender(numbered).recommend("7.0", "3.0", exclude="9.0") == Recommender(numbered).recommend(
        7, 3, exclude=9
    )


@pytest.mark.parametrize(
    ("later", "is_liked"),
    [
        ({"event": "refund"}, False),
        ({"quantity": -3}, False),
        ({"quantity": -1}, True),
        ({"event": "impression"}, True),
        ({"event": "view", "quantity": -3}, True),
        ({"rating": 1}, False),
    ],
)
def test_a_whole_return_or_a_low_rating_undoes_a_like(later, is_liked):
    bundle = shop_bundle("buy-again", repeats=True)
    shop = Recommender(bundle, types=EventTypes(bundle.traits, threshold=3.5))
    session = ["i002", {"item": "i002", "quantity": 3}, {"item": "i002", **later}]
    assert ("i002" in ids(shop.recommend(session=session, k=200))) == is_liked


@pytest.mark.parametrize(
    ("event", "start", "crowd"),
    [
        ("purchase", "you bought Cobalt rug 2, and ", "who bought it bought this too"),
        ("view", "you viewed Cobalt rug 2, and ", "who viewed it viewed this too"),
        ("add_to_cart", "you put Cobalt rug 2 in your cart, and ", "who chose it chose this too"),
    ],
)
def test_reasons_use_the_events_verb(event, start, crowd):
    found = reasons(Recommender(shop_bundle()), session=[{"item": "i002", "event": event}], k=3)
    assert all(reason.text.startswith(start) for reason in found)
    assert any(crowd in reason.text for reason in found)


def test_a_repeat_is_explained_as_one():
    session = [{"item": "i002", "event": name} for name in ("view", "purchase", "purchase")]
    (reason,) = reasons(Recommender(shop_bundle("buy-again", repeats=True)), session=session, k=1)
    assert (reason.kind, reason.text) == ("repeat", "you bought it twice")


def test_anyone_unknown_gets_what_is_trending_and_is_told_so():
    shop = Recommender(shop_bundle())
    answer = shop.recommend("nobody", k=3, explain=True)
    by_trend = shop_items().assign(trend=shop.bundle.trend).query("in_stock == 'yes'").nlargest(3, "trend")
    assert (ids(answer), answer.basis) == (list(by_trend.index), "popularity")
    assert "trending" in answer.notes[-1]
    assert answer.items[0].reasons[0].text.endswith("days (trending)")


def test_a_history_of_unrated_items_gets_their_neighbours_or_else_popularity():
    bundle = served_bundle()
    films = Recommender(replace(bundle, readable=~np.isin(np.arange(120), [3, 116])))
    answer = films.recommend(liked="i003", k=4, explain=True)
    assert (set(ids(answer)), answer.basis) == ({"i027", "i051", "i075", "i099"}, "liked")
    assert answer.notes == ("The model has no ratings of 'Film 3', so this answer rests on shared facts and words.",)
    assert answer.items[0].reasons[0].text == "you liked Film 3, which was also directed by Person 3"
    lonely = films.recommend(liked="i116", k=4)
    assert (ids(lonely), lonely.basis) == (ids(films.recommend(k=4, exclude="i116")), "popularity")


def test_a_rating_beyond_the_stars_is_refused():
    stars = EventTypes(LogTraits(top_rating=5))
    assert stars.typed(Event("i", rating=4.3)).rating == 4.3
    assert EventTypes(LogTraits()).typed(Event("i", rating=80)).rating == 80
    with pytest.raises(KgrecError, match="highest is 5"):
        stars.typed(Event("i", rating=10))


def test_a_view_undoes_no_dislike_but_a_purchase_does():
    shop = Recommender(shop_bundle("buy-again", repeats=True))
    session = [{"item": "i002", "event": name} for name in ("dislike", "view", "purchase", "view")]
    listed = ["i002" in ids(shop.recommend("u003", k=200, session=session[:length])) for length in (1, 2, 3, 4)]
    assert listed == [False, False, True, True]
