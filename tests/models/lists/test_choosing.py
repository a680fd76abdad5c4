import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.data import Interactions, Users
from kgrec.models.data.queries import Editions
from kgrec.models.lists.choosing import Rules, choose_lists


def plainly_chosen(scores, events, k, works, repeats, allowed):
    last_weights = dict(events)
    barred = {works[item] for item, weight in last_weights.items() if weight < 0 or not repeats}
    chosen = []
    for item in np.argsort(-scores, kind="stable"):
        if allowed[item] and works[item] not in barred:
            chosen.append(item)
            barred.add(works[item])
    return chosen[:k]


@given(st.integers(0, 10_000), st.integers(1, 45), st.booleans(), st.sampled_from([2, 8, 40, None]))
def test_lists_are_those_of_a_plain_loop(seed, k, repeats, n_works):
    random, n_items = np.random.default_rng(seed), 40
    groups = random.integers(n_works, size=n_items) if n_works else np.arange(n_items)
    works = np.array([np.flatnonzero(groups == group)[0] for group in groups])
    scores, allowed = random.integers(6, size=(4, n_items)).astype(np.float32), random.random(n_items) < 0.8
    owners, items, weights = (
        np.sort(random.integers(4, size=16)),
        random.integers(9, size=16),
        random.choice([1, -1], 16),
    )
    past = Interactions.of(owners, 4, items, weights=weights)
    users = Users(np.arange(4), past.likes(), np.zeros(4), n_items)

    def retrieve(some, width, allowed):
        return allowed.best(scores[some.rows], width)

    lists = choose_lists(retrieve, users, past, k, Rules(Editions(works), repeats, allowed))
    for user, (listed, values) in enumerate(zip(*lists, strict=True)):
        events = zip(items[owners == user], weights[owners == user], strict=True)
        assert listed[listed >= 0].tolist() == plainly_chosen(scores[user], events, k, works, repeats, allowed)
        assert values[listed >= 0].tolist() == scores[user, listed[listed >= 0]].tolist()
