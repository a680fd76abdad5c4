import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array

from kgrec.models.baselines.layers.collaborative_graph import CollaborativeGraph, receptive_fields
from kgrec.models.baselines.layers.transr import TransRLoss
from tests.support.graphs import small_graphs

LIKES = csr_array(np.array([[1, 1, 0, 0, 0], [0, 1, 0, 1, 0]], np.float32))


@given(small_graphs())
@torch.no_grad()
def test_attention_follows_the_papers_formula(graph):
    torch.manual_seed(0)
    joined, nodes, transr = CollaborativeGraph(graph, LIKES, torch.device("cpu")), torch.randn(11, 3), TransRLoss(5, 3)
    transr.projections.normal_()
    likes = [(9, 0), (9, 1), (10, 1), (10, 3)]
    expected = np.zeros((11, 11))
    for h, r, t in [*graph.triples, *((u, 3, i) for u, i in likes), *((i, 4, u) for u, i in likes)]:
        matrix = transr.projections[r]
        expected[h, t] += (nodes[t] @ matrix @ (nodes[h] @ matrix + transr.relations.weight[r]).tanh()).exp().item()
    expected /= expected.sum(1, keepdims=True) + 1e-30
    np.testing.assert_allclose(joined.attention(nodes, transr).toarray(), expected, atol=1e-4)


@given(st.sets(st.integers(0, 19), min_size=1), st.integers(1, 3), st.floats(0, 0.3))
def test_a_receptive_field_gives_what_the_whole_graph_gives(wanted, depth, density):
    random, wanted = np.random.default_rng(0), np.array(sorted(wanted))
    weights, whole = random_array((20, 20), density=density, format="csr", rng=random), random.random(20)
    inputs, steps = receptive_fields(weights, wanted, depth)
    part = whole[inputs]
    for step in steps:
        whole, part = whole + weights @ whole, part[: step.shape[0]] + step @ part
    np.testing.assert_allclose(part, whole[wanted])
