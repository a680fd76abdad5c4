import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from kgrec.models.data import Interactions, Users
from kgrec.models.data.queries import Editions
from kgrec.models.lists.caps import Caps
from kgrec.models.lists.choosing import Rules, choose_lists


def plainly_chosen(scores, events, k, works, repeats, allowed, groups, most, boosts):
    last_weights = dict(events)
    barred = {works[item] for item, weight in last_weights.items() if weight < 0 or not repeats}
    order = [item for item in np.argsort(-scores, kind="stable") if allowed[item] and works[item] not in barred]
    chosen = []
    for item in sorted(order, key=lambda item: (order.index(item) + 1) / boosts[item]):
        if works[item] not in barred and (groups[[*chosen, item]].sum(0) <= most).all():
            chosen.append(item)
            barred.add(works[item])
    return chosen[:k]


@settings(max_examples=200)
@given(
    seed=st.integers(0, 10_000),
    k=st.integers(1, 8) | st.integers(1, 310),
    repeats=st.booleans(),
    n_works=st.sampled_from([2, 8, 300, None]),
    n_groups=st.sampled_from([0, 0, 2, 9]),
    boost=st.sampled_from([1, 1, 0.1, 3, 1000]),
    is_large=st.booleans(),
)
def test_lists_are_those_of_a_plain_loop(seed, k, repeats, n_works, n_groups, boost, is_large):
    random, n_items = np.random.default_rng(seed), 300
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

    groups, most = random.random((n_items, n_groups)) < random.choice([0.3, 0.95]), random.integers(1, 4, n_groups)
    boosts = np.where(random.random(n_items) < random.choice([0.05, 0.95]), boost, 1.0)
    caps = Caps(csr_array(groups), most) if n_groups else None
    rules = Rules(Editions(works), repeats, allowed, caps, None if boost == 1 else boosts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kgrec.models.numerics.index.LARGE_CATALOGUE", 10 if is_large else n_items)
        patch.setattr("kgrec.models.lists.choosing.MOST_BARRED", 3)
        lists = choose_lists(retrieve, users, past, k, rules)
    for user, (listed, values) in enumerate(zip(*lists, strict=True)):
        events = zip(items[owners == user], weights[owners == user], strict=True)
        expected = plainly_chosen(scores[user], events, k, works, repeats, allowed, groups, most, boosts)
        assert listed[listed >= 0].tolist() == expected
        assert values[listed >= 0].tolist() == scores[user, listed[listed >= 0]].tolist()


def test_under_a_cap_a_list_starts_with_every_shorter_one_even_if_barring_items_reorders_the_rest():
    random, n_items = np.random.default_rng(0), 2000
    scores, past = -np.arange(n_items, dtype=np.float32), Interactions.of(np.zeros(1), 1, np.array([0]))
    users, noise = Users(np.arange(1), past, np.zeros(1), n_items), random.random((n_items, n_items), np.float32)

    def retrieve(some, width, allowed):
        return allowed.best((scores + 500 * noise[allowed.barred.nnz % n_items])[None], width)

    caps = Caps(csr_array(np.arange(n_items)[:, None] // 50 == np.arange(40)), np.ones(40, int))
    rules = Rules(Editions(np.arange(n_items)), caps=caps)
    (whole,), (listed_scores,) = choose_lists(retrieve, users, past, 40, rules)
    assert (np.diff(listed_scores) <= 0).all()
    assert sorted(whole // 50) == list(range(40))
    for k in (3, 10, 20, 30):
        assert choose_lists(retrieve, users, past, k, rules).items[0].tolist() == whole[:k].tolist()
