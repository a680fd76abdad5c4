from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.prkg.links import Links
from kgrec.models.prkg.sampling import Sampler, singletons
from kgrec.models.testing.planted import planted_dataset

DATA = planted_dataset().training
GRAPH = DATA.graph.with_inverses()


def sampler(damping=1.0, seed=0):
    return Sampler(Links(GRAPH, DATA.positives, damping), np.random.default_rng(seed))


def members(sets):
    return np.split(sets.members, sets.offsets[1:-1])


@given(st.integers(1, 40), st.sampled_from([0.0, 0.5, 1.0]), st.integers(0, 100))
def test_a_set_keeps_to_its_size_and_follows_the_one_before(size, damping, seed):
    walker = sampler(damping, seed)
    start, *hops = walker.propagate(walker.user_view(np.arange(5), None, size), 3, size)
    reached = members(start)
    for hop in hops:
        assert np.diff(hop.offsets).max() <= size
        assert (hop.masses > 0).all()
        for nodes, triples in zip(reached, members(hop), strict=True):
            assert set(GRAPH.triples[triples, 0]) <= set(nodes)
        reached = [GRAPH.triples[triples, 2] for triples in members(hop)]


def test_samples_are_unbiased():
    def mean_masses(copies, size):
        last = sampler(0.5).propagate(singletons(np.full(copies, 7)), 3, size)[-1]
        return np.bincount(last.members, last.masses, len(GRAPH.triples)) / copies

    np.testing.assert_allclose(mean_masses(100_000, 4), mean_masses(1, 4096), rtol=0.1)


def test_a_row_sees_neither_its_target_nor_another_edition_of_it():
    users = np.flatnonzero(DATA.positives[:, [118]].toarray())
    assert len(users)
    for user, kept in zip(
        users, members(sampler().user_view(users, singletons(np.full(len(users), 119)), 64)), strict=True
    ):
        assert set(kept) == set(DATA.positives[[user]].indices) - {118, 119}


def test_an_item_has_no_collaborators_for_its_only_rater():
    items = np.flatnonzero(DATA.item_counts == 1)
    raters = DATA.positives.T.tocsr()[items].indices.astype(np.int64)
    assert len(items)
    assert not len(sampler().collaborative_view(items, raters, 8).members)
    assert np.diff(sampler().collaborative_view(items, raters + 1, 8).offsets).all()


def test_a_query_hides_all_its_targets():
    liked = DATA.positives[[0]].indices
    targets = replace(singletons(liked[:2]), offsets=np.array([0, 2]))
    assert sampler().user_view(np.arange(1), targets, 64).members.tolist() == liked[2:].tolist()
