import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models import Answer, Recommender
from kgrec.models.arrays import sparse_matrix
from kgrec.models.data import Users
from kgrec.models.errors import KgrecError
from kgrec.models.testing.planted import planted_dataset
from tests.support.served import served_bundle
from tests.support.shop import shop_bundle

EDITIONS = {"i118", "i119"}
items = st.sampled_from([f"i{n:03}" for n in (0, 1, 2, 3, 5, 8, 13, 66, 116, 118, 119)])


@pytest.fixture(scope="module")
def recommender():
    return Recommender(served_bundle())


def ids(answer):
    return [place.item for place in answer.items]


def consumed(bundle, user):
    return set(bundle.catalogue.items.names(bundle.history.take(bundle.users.numbers([user])).items))


def test_a_user_is_scored_on_their_whole_history(recommender):
    bundle = recommender.bundle
    history = bundle.history.matrix(120)[[5]]
    assert history.nnz > planted_dataset().training.positives[[5]].nnz, "some of these likes should be held out"
    scores = bundle.model.score_items(Users.from_matrix(np.array([5]), (history > 0).astype(np.float32)))[0]
    scores[history.indices] = -np.inf
    answer = recommender.recommend("u005", k=5)
    assert ids(answer) == bundle.catalogue.items.names(np.argsort(-scores)[:5])
    assert [place.score for place in answer.items] == pytest.approx(np.sort(scores)[::-1][:5])
    assert [place.rank for place in answer.items] == [1, 2, 3, 4, 5]
    assert (answer.basis, answer.unknown, answer.notes) == ("history", (), ())


def test_a_user_past_the_trained_rows_is_a_newcomer_whose_low_rating_is_only_excluded(recommender):
    answer = recommender.recommend("007", k=200)
    assert answer.items == recommender.recommend(liked=["i001", "i007"], exclude="i013", k=200).items
    assert answer.basis == "history"


def test_a_newcomer_gets_the_genre_they_like(recommender):
    answer = recommender.recommend(liked=["Film 2", "film 8", "i014", "i020"], k=5)
    assert answer.basis == "liked"
    assert {int(item[1:]) % 6 for item in ids(answer)} == {2}


@pytest.mark.parametrize(("user", "note"), [("nobody", "is unknown"), (42, "liked nothing"), (None, "popularity")])
def test_no_likes_give_popularity_and_say_so(recommender, user, note):
    answer = recommender.recommend(user, k=3)
    by_popularity = Recommender(served_bundle("popularity")).recommend(user, k=3)
    assert answer.items == by_popularity.items
    assert answer.basis == "popularity"
    assert note in answer.notes[0]
    assert "popularity" in answer.notes[-1]
    assert ("i066" in ids(answer)) == (user != 42), "42 rated this popular item low"


def test_unknown_liked_items_are_reported_with_a_suggestion(recommender):
    answer = recommender.recommend(liked=["i002", "Flim 101", "zzzz", "zzzz"])
    assert answer.unknown == ("Flim 101", "zzzz")
    assert "Did you mean 'Film 101' (id i101)" in answer.notes[0]
    assert answer.items == recommender.recommend(liked="i002").items


def test_unknown_candidates_are_reported_and_the_rest_are_used(recommender):
    answer = recommender.recommend(liked="i002", only=["i008", "i014", "sold out"], exclude=["i014", "Flim 101"])
    assert ids(answer) == ["i008"]
    assert "'sold out'" in answer.notes[0]
    assert "Did you mean 'Film 101'" in answer.notes[1]


@given(
    user=st.sampled_from([None, "u000", "u005", "007", "42"]),
    liked=st.lists(items, max_size=3),
    only=st.none() | st.lists(items),
    exclude=st.lists(items, max_size=3),
    k=st.integers(1, 130),
)
def test_a_list_is_the_best_of_what_is_allowed(recommender, user, liked, only, exclude, k):
    bundle = recommender.bundle
    barred = {*liked, *exclude, *(consumed(bundle, user) if user else ())}
    barred |= EDITIONS if barred & EDITIONS else set()
    allowed = set(bundle.catalogue.items.ids if only is None else only) - barred
    everything = recommender.recommend(user, liked, 1000, only, exclude)
    assert len(everything.items) == len(allowed) - (allowed >= EDITIONS)
    assert set(ids(everything)) <= allowed
    assert not set(ids(everything)) >= EDITIONS
    scores = [place.score for place in everything.items]
    assert scores == sorted(scores, reverse=True)
    assert recommender.recommend(user, liked, k, only, exclude).items == everything.items[:k]


def test_many_users_get_the_lists_that_each_gets_alone(recommender, monkeypatch):
    monkeypatch.setattr("kgrec.models.data.queries.SCORES_PER_BATCH", 2 * 120)
    users = ["nobody", *recommender.users[-30:], None]
    together = list(recommender.recommend_many(users, k=7))
    assert list(map(ids, together)) == [ids(recommender.recommend(user, k=7)) for user in users]


def test_pairs_get_calibrated_probabilities_in_the_order_given(recommender):
    bundle = recommender.bundle
    scores = recommender.score([("u009", "i003"), ("007", "Film 19"), ("u009", "i004"), ("nobody", "i003")])
    newcomer = Users.from_matrix(np.array([-1]), sparse_matrix(np.zeros(2), np.array([1, 7]), (1, 120)))
    raw = bundle.model.score_pairs(newcomer, np.array([0]), np.array([19]))
    assert scores[1].probability == pytest.approx(bundle.calibrator.probabilities(raw)[0])
    assert [score.item for score in scores] == ["i003", "i019", "i004", "i003"]
    assert [score.known_user for score in scores] == [True, True, True, False]
    assert scores[2] == recommender.score([("u009", "i004")])[0]
    assert recommender.score([]) == []


@pytest.mark.parametrize("model", ["ease", "popularity"])
def test_similar_items_share_the_genre_and_are_no_edition_of_the_item(model):
    recommender = Recommender(served_bundle(model))
    assert {int(item[1:]) % 6 for item in ids(recommender.similar("Film 3", k=4))} == {3}
    assert not EDITIONS & set(ids(recommender.similar("i118", k=200)))


def test_similarity_is_symmetric_and_explained_by_the_rarest_shared_fact(recommender):
    (place,) = recommender.similar("i003", only="i027", explain=True).items
    assert 0 < place.score == pytest.approx(recommender.similar("i027", only="i003").items[0].score)
    assert place.reasons[0].text.startswith("it is like Film 3, which was also directed by Person 3")


def test_an_item_that_nobody_rated_is_placed_by_its_facts(recommender):
    history = recommender.bundle.history.where(~np.isin(recommender.bundle.history.items, [3, 116]))
    unrated = Recommender(replace(recommender.bundle, history=history))
    assert set(ids(unrated.similar("i003", k=4))) == {"i027", "i051", "i075", "i099"}
    assert unrated.similar("i116") == Answer(
        (), "liked", notes=("No candidate shares a liker or a fact with Film 116.",)
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.recommend("u000", k=0), "k is 0"),
        (lambda r: r.recommend("u000", k=2.5), "k is 2.5"),
        (lambda r: r.recommend(1.5), "not an id"),
        (lambda r: r.recommend(liked=[None]), "not an id"),
        (lambda r: r.similar("zzzz"), "No item has the id or title 'zzzz'"),
        (lambda r: r.score([("u000", "zzzz")]), "No item"),
        (lambda r: r.explain("u000"), "Name the item"),
        (lambda r: r.load("no/such/folder"), "holds no saved model"),
    ],
)
def test_mistakes_name_their_cause(recommender, ask, message):
    with pytest.raises(KgrecError, match=message):
        ask(recommender)


def test_a_saved_bundle_answers_alike_and_answers_are_json(recommender, tmp_path):
    recommender.bundle.save(tmp_path)
    answer = Recommender.load(tmp_path).recommend("u003", explain=True)
    assert answer == recommender.recommend("u003", explain=True)
    assert json.loads(json.dumps(asdict(answer)))["items"][0]["reasons"][0]["text"].startswith("you liked")


def test_light_modules_import_nothing_heavy():
    script = "import sys, kgrec.models.errors, kgrec.models.registry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numpy", "mlflow", "torch"} & set(loaded.stdout.split())


def test_a_large_catalogue_gives_the_same_reasons_and_similar_items(monkeypatch):
    def answers():
        shop = Recommender(shop_bundle("item-knn"))
        found = shop.recommend("u002", k=3, explain=True), shop.similar("i002", k=3, explain=True)
        return [(place.item, [reason.text for reason in place.reasons]) for answer in found for place in answer.items]

    monkeypatch.setattr("kgrec.models.serving.contributions.EXHAUSTIVE_UP_TO", 1)
    expected = answers()
    monkeypatch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 10)
    assert answers() == expected
    monkeypatch.setattr("kgrec.models.serving.similarity.MOST_TERMS", 0)
    assert answers() == expected
