import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array
from torch.testing import assert_close

from kgrec.models.baselines.layers.operations import fixed_product, relation_product, tanh


def assert_same_values_and_gradients(found, expected, inputs):
    assert_close(found, expected)
    pull = torch.randn_like(found)
    assert_close(torch.autograd.grad(found, inputs, pull), torch.autograd.grad(expected, inputs, pull))


@given(st.lists(st.integers(0, 120), min_size=1, max_size=4))
def test_each_row_meets_its_own_relations_matrix(counts):
    torch.manual_seed(0)
    relations = torch.repeat_interleave(torch.tensor(counts))[torch.randperm(sum(counts))]
    vectors = torch.randn(len(relations), 3, dtype=torch.float64, requires_grad=True)
    matrices = torch.randn(len(counts), 3, 2, dtype=torch.float64, requires_grad=True)
    expected = torch.einsum("nd,nde->ne", vectors, matrices[relations])
    assert_same_values_and_gradients(relation_product(vectors, relations, matrices), expected, [vectors, matrices])


@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 1), st.booleans())
def test_a_fixed_product_is_the_dense_one(n_rows, n_columns, density, is_symmetric):
    matrix = random_array((n_rows, n_columns), density=density, format="csr", rng=np.random.default_rng(0))
    matrix = (matrix @ matrix.T).tocsr() if is_symmetric else matrix
    vectors = torch.randn(matrix.shape[1], 3, dtype=torch.float64, requires_grad=True)
    expected = torch.from_numpy(matrix.toarray()) @ vectors
    assert_same_values_and_gradients(fixed_product(matrix, vectors, is_symmetric), expected, [vectors])


def test_tanh_is_torchs():
    values = torch.linspace(-100, 100, 2001)
    assert_close(tanh(values), values.tanh())
