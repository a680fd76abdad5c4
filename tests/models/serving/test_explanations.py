import numpy as np
import pytest

from kgrec.models import Recommender
from tests.support.served import served_bundle

USERS = ["u000", "u001", "u002", "u003", "007"]
LONG_HISTORY = [f"i{n:03}" for n in range(100)]


@pytest.fixture(scope="module", params=["ease", "transe-cf"])
def recommender(request):
    return Recommender(served_bundle(request.param))


@pytest.fixture(autouse=True)
def shorter_exhaustive_histories(monkeypatch):
    monkeypatch.setattr("kgrec.models.serving.contributions.EXHAUSTIVE_UP_TO", 50)


def likes_of(bundle, user):
    return bundle.catalogue.items.names(bundle.history.take(bundle.users.numbers([user])).likes().items)


def falls(recommender, liked, item):
    """How far the score falls without each liked item, by asking again."""

    def score(items):
        return recommender.recommend(liked=items, only=item).items[0].score

    return {gone: score(liked) - score([other for other in liked if other != gone]) for gone in liked}


def test_the_cited_items_are_those_whose_removal_costs_most(recommender):
    for user in USERS:
        for place in recommender.recommend(user, k=2, explain=True).items:
            fall = falls(recommender, likes_of(recommender.bundle, user), place.item)
            cited = [reason.contribution for reason in place.reasons]
            assert cited == pytest.approx([fall[reason.liked.item] for reason in place.reasons], abs=1e-5)
            assert cited == pytest.approx(sorted(fall.values(), reverse=True)[: len(cited)], abs=1e-5)
            assert min(cited) > 0


def test_a_long_history_costs_bounded_work_and_still_cites_the_strongest(recommender, monkeypatch):
    model, scored = recommender.bundle.model, []
    fall = falls(recommender, LONG_HISTORY, "i105")
    score_items = model.score_items
    monkeypatch.setattr(model, "score_items", lambda users: scored.append(len(users)) or score_items(users))
    assert recommender.explain(item="i105", liked=LONG_HISTORY).reasons[0].liked.item == max(fall, key=fall.get)
    assert sum(scored) < 40


def test_one_item_is_explained_as_it_is_in_a_list(recommender):
    for request in ({"user": "u004"}, {"liked": LONG_HISTORY}):
        for place in recommender.recommend(**request, k=4, explain=True).items:
            alone = recommender.explain(**request, item=place.title)
            assert [reason.text for reason in alone.reasons] == [reason.text for reason in place.reasons]


def test_every_path_is_in_the_graph_and_runs_from_the_liked_item():
    recommender = Recommender(served_bundle("transe-cf"))
    catalogue = recommender.bundle.catalogue
    ids = catalogue.node_ids
    triples = {(ids[h], catalogue.relations[r], ids[t]) for h, r, t in catalogue.graph.triples}
    answers = list(recommender.recommend_many(recommender.users[:30], explain=True))
    cited = [(place, reason) for answer in answers for place in answer.items for reason in place.reasons if reason.path]
    assert len(cited) > 100
    for place, reason in cited:
        assert {(fact.head, fact.relation, fact.tail) for fact in reason.path} <= triples
        assert (reason.path[0].head, reason.path[-1].head) == (reason.liked.item, place.item)
        assert reason.graph_contribution > 0
        assert ("collaborative" in reason.text) == (reason.kind == "both")
    assert any("which was also directed by Person" in reason.text for _, reason in cited)
    weights = [relation.weight for relation in answers[0].relations]
    assert weights == sorted(weights, reverse=True)
    assert sum(weights) == pytest.approx(1)


def test_a_model_without_the_graph_is_not_credited_with_it():
    recommender = Recommender(served_bundle("ease"))
    answer = recommender.recommend("u001", explain=True)
    reasons = [reason for place in answer.items for reason in place.reasons]
    assert {(reason.kind, reason.path, reason.graph_contribution) for reason in reasons} == {("collaborative", (), 0)}
    assert answer.relations == ()
    likes = [set(likes_of(recommender.bundle, user)) for user in recommender.users]
    both = sum({reasons[0].liked.item, answer.items[0].item} <= liked for liked in likes)
    assert reasons[0].text.endswith(f"{both} people who liked it liked this too (collaborative)")


def test_a_model_s_own_relation_weights_are_reported(monkeypatch):
    recommender = Recommender(served_bundle("ease"))
    assert recommender.bundle.catalogue.relations == ["born_in", "director", "genre", "edition of"]
    monkeypatch.setattr(recommender.bundle.model, "relation_weights", lambda user: np.array([0, 1, 3, 9]))
    relations = recommender.explain("u001", "i007").relations
    assert [(relation.name, relation.weight) for relation in relations] == [("genre", 0.75), ("director", 0.25)]


@pytest.mark.parametrize(("model", "user"), [("popularity", "u001"), ("ease", "nobody")])
def test_popularity_is_called_popularity(model, user):
    (place,) = Recommender(served_bundle(model)).recommend(user, k=1, explain=True).items
    assert [(reason.kind, reason.liked) for reason in place.reasons] == [("popularity", None)]
    assert "people liked it" in place.reasons[0].text
