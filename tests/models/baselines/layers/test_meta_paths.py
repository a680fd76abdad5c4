import numpy as np

from kgrec.models.arrays import sparse_matrix
from kgrec.models.baselines.layers.meta_paths import diffusion_factors, find_meta_paths
from kgrec.models.testing.planted import planted_catalogue
from tests.support.graphs import graph_of


def test_paths_that_join_items_are_found():
    catalogue = planted_catalogue()
    paths = find_meta_paths(catalogue.graph, False, np.ones(120), most=3)
    names = {tuple(catalogue.relations[relation] for relation in path.relations) for path in paths}
    assert names == {("genre",), ("director",), ("director", "born_in")}


def test_a_relation_whose_values_are_all_different_is_no_path():
    graph = graph_of([(item, 0, 4 + item) for item in range(4)], 4, 8, 1)
    assert find_meta_paths(graph, True, np.ones(4), most=5) == []


def test_two_steps_through_a_hub_are_never_walked():
    n = 2000
    graph = graph_of([(i, 0, n) for i in range(n)] + [(n, 1, n + 1 + i) for i in range(n)], n, 2 * n + 1, 2)
    assert [path.relations for path in find_meta_paths(graph, True, np.ones(n), most=5)] == [(0,)]


def test_the_factors_reproduce_likes_that_have_spread():
    random = np.random.default_rng(0)
    walks = sparse_matrix(np.arange(30), np.arange(30) % 3, (30, 3))
    positives = sparse_matrix(np.arange(40), random.integers(30, size=40), (40, 30))
    mapping, items = diffusion_factors(positives, walks, 6, random)
    spread = (positives @ walks @ walks.T).toarray()
    assert items.min() >= 0
    assert np.corrcoef((positives @ mapping @ items.T).ravel(), spread.ravel())[0, 1] > 0.99
