import torch
from torch.testing import assert_close

from kgrec.models.sequence.loss import LogPartition


def test_the_value_and_the_gradients_are_autograds():
    torch.manual_seed(0)
    learned = queries, vectors, gates = [torch.randn(shape, requires_grad=True) for shape in ((7, 4), (9, 4), (7, 2))]
    offsets, features, weights = torch.randn(9), torch.randn(2, 7, 9), torch.randn(7)
    plain = (queries @ vectors.T + offsets + (gates.T[:, :, None] * features).sum(0)).logsumexp(1)
    fast = LogPartition.apply(queries, vectors, gates, offsets, *features)
    assert_close(fast, plain)
    assert_close(torch.autograd.grad(fast, learned, weights), torch.autograd.grad(plain, learned, weights))
