import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from torch.testing import assert_close

from kgrec.models.baselines.layers.ripples import Memories, Ripples
from kgrec.models.training.tensors import table
from tests.support.graphs import small_graphs

HISTORY = csr_array(np.array([[1, 0, 1, 0, 0], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1], [0, 0, 0, 0, 1]], np.float32))


@given(small_graphs(), st.integers(1, 40), st.floats(0, 1, exclude_max=True))
def test_each_set_leads_on_from_the_one_before(graph, size, luck):
    sets = Ripples(graph, 3, size).spread(HISTORY, luck)
    for user in range(4):
        sources = HISTORY[[user]].indices
        for found in sets[:, user]:
            on_offer = np.flatnonzero(np.isin(graph.triples[:, 0], sources))
            assert set(found) <= (set(on_offer) or {-1})
            sources = graph.triples[found[found >= 0], 2]
        first = np.flatnonzero(np.isin(graph.triples[:, 0], HISTORY[[user]].indices))
        assert len(set(sets[0, user]) - {-1}) == min(size, len(first))


@given(small_graphs(), st.integers(1, 3))
@torch.no_grad()
def test_lists_and_pairs_follow_the_papers_formula(graph, hops):
    torch.manual_seed(0)
    ripples, nodes, matrices = Ripples(graph, hops, 4), table(9, 3, std=1), torch.randn(3, 3, 3)
    sets, items = ripples.spread(HISTORY, 0.5), nodes.weight[:5]
    expected = torch.zeros(4, 5)
    for user in range(4):
        response = items
        for found in sets[:, user][sets[:, user, 0] >= 0]:
            heads, relations, tails = graph.triples[found].T
            keys = torch.einsum("nd,nde->ne", nodes.weight[heads], matrices[relations])
            response = (response @ keys.T).softmax(1) @ nodes.weight[tails]
            expected[user] += (response * items).sum(1)
    memories = Memories.look_up(ripples, sets, nodes, matrices)
    assert_close(memories.all_scores(items), expected, atol=1e-4, rtol=1e-4)
    assert_close(memories.scores(items.expand(4, -1, -1)), expected, atol=1e-4, rtol=1e-4)
