from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.sparse import csr_array

from kgrec.models.contract import Run
from kgrec.models.data import Pairs, TrainingData, Users
from kgrec.models.training.batches import Batch
from kgrec.models.zoo import new_model
from tests.support.graphs import graph_of, small_graphs

LIKES = csr_array(np.array([[1, 1, 0, 0, 0], [0, 1, 0, 1, 1]], np.float32))


def untrained(name, graph, **chosen):
    data = TrainingData.from_matrix(graph, LIKES, Pairs(*np.empty((3, 0), int)))
    model = new_model(name, {"dim": 4, "item_bias": False, **chosen})
    model.start(data, Run(device="cpu"))
    with torch.no_grad():
        model.network.settle(np.random.default_rng(0))
    return model, data.users(np.arange(2))


def by_recursion(network, user, node, depth):
    if not depth:
        return network.nodes.weight[node]
    relations, tails = network.edges[:, node]
    weights = (network.relations[relations] @ user).softmax(0)
    around = weights @ torch.stack([by_recursion(network, user, tail, depth - 1) for tail in tails])
    mixed = network.layers[depth - 1](by_recursion(network, user, node, depth - 1) + around)
    return mixed.tanh() if depth == len(network.layers) else mixed.relu()


@settings(max_examples=15)
@given(small_graphs(), st.integers(1, 3))
def test_lists_and_pairs_follow_the_papers_recursion(graph, hops):
    model, users = untrained("kgcn", graph, hops=hops, neighbours=2)
    with torch.no_grad():
        network = model.network
        expected = np.array(
            [[u @ by_recursion(network, u, item, hops) for item in range(5)] for u in network.users.weight]
        )
    np.testing.assert_allclose(model.score_items(users), expected, atol=1e-4)
    crowd = Users.from_matrix(users.rows.repeat(20), users.history[users.rows.repeat(20)])
    np.testing.assert_allclose(model.score_items(crowd), expected.repeat(20, 0), atol=1e-4)
    np.testing.assert_allclose(model.score_pairs(users, *np.divmod(np.arange(10), 5)), expected.ravel(), atol=1e-4)


@given(small_graphs(), st.integers(1, 6))
def test_neighbours_are_real_and_repeat_only_once_all_are_taken(graph, size):
    model, _ = untrained("kgcn", graph, neighbours=size, inverse_edges=False)
    for item, sample in enumerate(model.network.edges.permute(1, 2, 0).tolist()):
        real = [(r, t) for h, r, t in graph.triples.tolist() if h == item] or [(graph.n_relations, item)]
        taken = Counter(map(tuple, sample))
        assert set(taken) <= set(real)
        assert np.ptp([taken[edge] for edge in real]) <= 1


def test_lists_follow_the_weights_from_one_validation_to_the_next():
    model, users = untrained("kgcn", graph_of([(0, 0, 5), (0, 1, 6)], 5, 7, 2))
    before = model.score_items(users)
    with torch.no_grad():
        model.network.nodes.weight.neg_()
        model.network.settle(np.random.default_rng(0))
    np.testing.assert_allclose(model.score_items(users), -before, atol=1e-4)


def test_a_tree_too_large_for_memory_is_refused():
    with pytest.raises(ValidationError, match="Lower one of them"):
        new_model("kgcn", {"hops": 4, "neighbours": 64})


def test_labels_spread_to_an_item_whose_own_label_is_hidden():
    # Items 0 and 1 share entity 5, items 2 and 3 share entity 6, and item 4 has no facts. User 0 likes 0 and 1.
    graph = graph_of([(0, 0, 5), (1, 0, 5), (2, 0, 6), (3, 0, 6)], 5, 7, 1)
    model, _ = untrained("kgnn-ls", graph, hops=2, neighbours=2)
    no_items = torch.empty(0, dtype=torch.int64)
    batch = Batch(
        torch.tensor([0]), torch.tensor([[0, 2, 4]]), no_items, torch.ones(1), torch.ones(1, 2), torch.arange(1)
    )
    model.network(batch)
    assert model.network.propagated_labels(batch)[0].tolist() == pytest.approx([0.75, 0.25, 0.5])
