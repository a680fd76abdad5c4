"""Operations whose plain torch forms are slow."""

from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor

from kgrec.models.embeddings.blocks import BLOCK, block_slots
from kgrec.models.training.tensors import indices, sparse_product


class _FixedProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, vectors: Tensor, matrix: csr_array, is_symmetric: bool) -> Tensor:
        context.matrix, context.is_symmetric = matrix, is_symmetric
        return sparse_product(matrix, vectors.detach())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        transposed = context.matrix if context.is_symmetric else context.matrix.T.tocsr()
        return sparse_product(transposed, gradients[0].contiguous()), None, None


def fixed_product(matrix: csr_array, vectors: Tensor, is_symmetric: bool = False) -> Tensor:
    """`matrix @ vectors`, with a backward pass as cheap as the forward one."""
    return _FixedProduct.apply(vectors, matrix, is_symmetric)


def relation_product(vectors: Tensor, relations: Tensor, matrices: Tensor) -> Tensor:
    """[n, out]: `vectors[j] @ matrices[relations[j]]`, from [n, dim] vectors and [n_relations, dim, out]."""
    slots, block_relations = (indices(each, vectors.device) for each in block_slots(relations.numpy(force=True)))
    dim = vectors.shape[1]
    packed = vectors.new_zeros(len(block_relations) * BLOCK, dim).index_copy(0, slots, vectors)
    products = torch.bmm(packed.view(-1, BLOCK, dim), matrices.index_select(0, block_relations))
    return products.flatten(0, 1).index_select(0, slots)


def tanh(values: Tensor) -> Tensor:
    """torch's own is several times slower on the CPU."""
    return 2 * torch.sigmoid(2 * values) - 1
