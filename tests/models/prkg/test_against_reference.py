"""The fast path gives the plain reference's outputs and gradients."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from kgrec.models.contract import Run
from kgrec.models.data import Pairs, TrainingData
from kgrec.models.graph import Graph
from kgrec.models.prkg import network as network_module
from kgrec.models.prkg import prediction
from kgrec.models.prkg.model import PAPER_SETTINGS, PrkgDi, PrkgDiSettings
from tests.support.prkg_di_reference import Reference, sampled_inputs, whole_inputs

LIKED = np.array(
    [  # Item 4 has one rater, and 6 none. Items 0 and 1 are editions of a film. User 3 has one item.
        [1, 1, 1, 0, 0, 0, 0],
        [1, 0, 1, 1, 1, 0, 0],
        [0, 1, 0, 1, 0, 1, 0],
        [0, 0, 1, 0, 0, 0, 0],
        [1, 0, 0, 0, 0, 1, 0],
    ],
    np.float32,
)
TRIPLES = np.array(  # Item 5 and node 11 have no edge.
    [
        *[(0, 0, 7), (0, 0, 8), (0, 1, 9), (1, 0, 7), (1, 1, 9), (2, 2, 3), (2, 0, 8), (3, 1, 10), (4, 2, 7)],
        *[(4, 1, 9), (6, 0, 8), (6, 2, 10), (7, 1, 9), (7, 2, 10), (9, 0, 8), (9, 2, 2), (10, 1, 7)],
    ]
)
GRAPH = Graph(7, 12, 3, TRIPLES, TRIPLES[:, 0], np.array([0, 0, 2, 3, 4, 5, 6])).with_triples(TRIPLES, TRIPLES[:, 0])
STORED = Pairs(np.array([0, 1, 3, 4]), np.array([4, 6, 0, 2]), np.zeros(4))
DATA = TrainingData.from_matrix(GRAPH, csr_array(LIKED), STORED)

WHOLE = {"dim": 5, "start_length": 1.5, "dropout": 0.0, "user_set_size": 4096, "item_set_size": 4096, "loss": "softmax"}
WHOLE |= {"embedding": "random"}
VIEWS = {
    "paper": {"personalise_collaborative_view": True},
    "default": {},
    "item": {"collaborative_view": False},
    "collaborative": {"item_view": False, "personalise_collaborative_view": True},
    "impersonal": {"personalised_score": False},
}
AGGREGATORS = ("concat", "sum", "pool")
CASES = {
    **{
        f"{aggregator}-{hops}-{view}": {"aggregator": aggregator, "hops": hops, **VIEWS[view]}
        for aggregator, hops, view in product(AGGREGATORS, range(4), VIEWS)
    },
    **{f"{name}-layer": {"aggregator": name, "hops": 2, "aggregator_layer": True} for name in AGGREGATORS},
    "longer-than-a-register": {"dim": 37, "attention_dim": 19, "hops": 2, **VIEWS["paper"]},
    "as-published": PAPER_SETTINGS | {"hops": 3},
    "own-negatives": {"loss": "bpr", "n_negatives": 3, "hops": 2, "hub_damping": 0.5, "history_power": 0.5},
}


def started(**settings):
    """A network in double precision, its reference, and a batch of all the rows."""
    model = PrkgDi(PrkgDiSettings(**WHOLE | settings))
    batches, random = model.start(DATA, Run()).batches, np.random.default_rng(0)
    network = model.network.double()
    network.begin_epoch(random)
    return network, Reference(network), batches.batch(np.arange(len(batches.users)), random)


def assert_equal_with_gradients(network, scores, reference, expected):
    torch.testing.assert_close(scores.reshape(-1), expected, rtol=1e-5, atol=1e-6)
    direction = torch.randn_like(expected)
    (scores.reshape(-1) @ direction).backward()
    (expected @ direction).backward()
    for name, ours in network.named_parameters():
        theirs = reference.weights[name.replace(".", "/")]
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad.to_dense() for each in (ours, theirs)]
        torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-5, msg=name)


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_training_on_whole_sets(settings):
    network, reference, batch = started(**settings)
    # A shared item that the user likes is no negative, and its score goes unused.
    used = torch.cat([batch.weights.new_ones(len(batch.users), 1), batch.weights], 1) > 0
    rows = used.nonzero()[:, 0]
    pairs = (batch.users[rows].tolist(), batch.candidates[used].tolist(), batch.items[rows, 0].tolist())
    expected = reference(*whole_inputs(network.settings, DATA, *pairs))
    assert_equal_with_gradients(network, network(*network.readied([batch]))[used], reference, expected)


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
@torch.no_grad()
def test_scoring(settings, monkeypatch):
    monkeypatch.setattr(prediction, "NUMBERS_PER_CHUNK", 60)
    monkeypatch.setattr(network_module, "PAIRS_PER_CHUNK", 8)
    network, reference, _ = started(**settings)
    network.settle(np.random.default_rng(0))
    users, items = np.nonzero(LIKED == 0)
    everyone = DATA.users(np.arange(len(LIKED)))
    expected = reference(*whole_inputs(network.settings, DATA, users, items))
    torch.testing.assert_close(network.score_items(everyone)[users, items], expected, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(network.score_pairs(everyone, users, items), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("aggregator", AGGREGATORS)
@pytest.mark.parametrize("portable", [False, True], ids=["compiled", "as on a GPU"])
def test_training_on_sampled_sets(aggregator, portable, monkeypatch):
    if portable:
        monkeypatch.setattr(network_module, "COMPILED_DEVICE", None)
    network, reference, batch = started(
        aggregator=aggregator, hops=3, user_set_size=2, item_set_size=3, **VIEWS["paper"]
    )
    sets = network.draw(batch)
    expected = reference(*sampled_inputs(network, batch, sets))
    assert_equal_with_gradients(network, network(network.with_sets(batch, sets)), reference, expected)
