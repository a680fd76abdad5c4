import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from torch.testing import assert_close

from kgrec.models.baselines.layers.fold_in import FoldIn, pooled
from kgrec.models.data import Users


def histories(n_users, seed=0):
    liked = np.random.default_rng(seed).random((n_users, 30)) < 0.2
    liked[:, 0] |= ~liked.any(1)
    return csr_array(liked.astype(np.float32))


@given(st.integers(1, 20), st.integers(0, 99), st.sampled_from([0.0, 1.0]))
def test_the_training_history_gives_the_learned_vector_back(n_users, seed, item_scale):
    torch.manual_seed(seed)
    positives, learned, fold_in = histories(n_users, seed), torch.randn(n_users, 4), FoldIn()
    fold_in.fit(positives, learned, item_scale * torch.randn(30, 4))
    assert_close(fold_in(Users.from_matrix(np.arange(n_users), positives)), learned, atol=1e-4, rtol=0)


def test_a_newcomer_gets_the_vector_that_their_history_implies():
    torch.manual_seed(0)
    items, mixing, positives, new = torch.randn(30, 4), torch.randn(4, 4), histories(300), histories(50, seed=1)
    fold_in = FoldIn()
    fold_in.fit(positives, pooled(positives, items) @ mixing + 5, items)
    expected = pooled(new, items) @ mixing + 5
    error = fold_in(Users.from_matrix(np.full(50, -1), new)) - expected
    assert error.square().mean() < 0.05 * expected.var(0).mean()
